"""Opens a file through the compression that its name ends in."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import IO, Any

import pyarrow as pa

from propray.paths import AnyPath

_READERS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".tgz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: io.BufferedReader(pa.CompressedInputStream(file, "zstd")),
}


def uncompressed_name(name: str) -> str:
    """Return the file name in lower case and without its compression suffix."""
    path = PurePath(name.lower().replace(".tgz", ".tar.gz"))
    return path.stem if path.suffix in _READERS else path.name


def decompressed(file: IO[bytes], name: str) -> IO[bytes]:
    reader = _READERS.get(PurePath(name).suffix.lower())
    return reader(file) if reader else file


@contextmanager
def opened(path: AnyPath) -> Iterator[IO[bytes]]:
    """Open the file for reading bytes, and decompress it if its suffix names a compression."""
    with path.open("rb") as raw, decompressed(raw, path.name) as file:
        yield file
