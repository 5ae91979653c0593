"""Opens a file through the compression that its first bytes show, and the encoding that the user names."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import IO, Any

import pyarrow as pa
from isal import igzip, isal_zlib

from propray.paths import AnyPath

_ISAL_ERROR: Any = isal_zlib.error
DAMAGE = (EOFError, OSError, zlib.error, _ISAL_ERROR, lzma.LZMAError, pa.ArrowException)
"""The errors that reading a damaged file raises."""
_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_GZIP = rb"\x1f\x8b"
_READERS: dict[bytes, Callable[[Any], Any]] = {
    _GZIP: gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ|\]\x00\x00": lzma.open,
    rb"\(\xb5/\xfd|[P-_]\*M\x18": lambda file: io.BufferedReader(pa.CompressedInputStream(file, "zstd")),
}
HEAD_BYTES = 16_000


def uncompressed_name(name: str) -> str:
    """Return the file name in lower case and without its compression suffix."""
    path = PurePath(name.lower().replace(".tgz", ".tar.gz"))
    return path.stem if path.suffix in _SUFFIXES else path.name


def peek(file: IO[bytes]) -> bytes:
    """Return the next few thousand bytes of an open file, and leave them unread."""
    return file.peek(HEAD_BYTES)[:HEAD_BYTES]  # type: ignore[attr-defined]


def decompressed(file: IO[bytes]) -> IO[bytes]:
    start = peek(file)
    return next((reader(file) for magic, reader in _READERS.items() if re.match(magic, start)), file)


def as_utf8(file: IO[bytes], encoding: str | None) -> IO[bytes]:
    """Return a file of the same text in UTF-8. Bytes that `encoding` lacks stay invalid."""
    return io.BufferedReader(_Recoded(file, encoding), HEAD_BYTES) if encoding else file


class _Recoded(io.RawIOBase):
    def __init__(self, file: Any, encoding: str) -> None:
        self._texts = codecs.iterdecode(
            iter(lambda: file.read1(HEAD_BYTES), b""), encoding, "surrogateescape"
        )
        self._rest = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._rest or next(self._texts, "").encode(errors="surrogatepass")
        size = min(len(data), len(buffer))
        buffer[:size], self._rest = data[:size], data[size:]
        return size


@contextmanager
def opened(path: AnyPath, encoding: str | None = None) -> Iterator[IO[bytes]]:
    """Open the file for reading bytes, which are decompressed, and turned from `encoding` into UTF-8."""
    with path.open("rb") as raw, decompressed(raw) as file:
        yield as_utf8(file, encoding)


@contextmanager
def opened_for_speed(path: AnyPath) -> Iterator[IO[bytes]]:
    """Open the file as `opened` does, with a faster gzip that reads too far ahead to measure a sample by."""
    with path.open("rb") as raw, igzip.open(raw) if re.match(_GZIP, peek(raw)) else decompressed(raw) as file:
        yield file


def head(path: AnyPath, size: int = HEAD_BYTES, encoding: str | None = None) -> bytes:
    """Return the start of the file's content, or nothing if it is damaged, which its reader will report."""
    try:
        with opened(path, encoding) as file:
            return file.read(size)
    except (*DAMAGE, UnicodeError):
        return b""
