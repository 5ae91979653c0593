"""Tells a file's content from another's with the same name, size and time.

Reproducible archives and container layers give all files one time, and `cp -p` copies it. In S3 an object's
version is already a digest of its content.
"""

import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from propray.paths import AnyPath, entry
from propray.store.files import digest, read_json, write_json

_BLOCK_BYTES = 2**13
_BLOCKS = 8


def sample(file: AnyPath) -> str:
    """Return a digest of a small file, or of eight blocks spread over a large one from end to end."""
    if not isinstance(file, Path) or not file.is_file():
        return ""
    size, hasher = file.stat().st_size, hashlib.sha256()
    with file.open("rb", buffering=0) as opened:
        if size <= _BLOCKS * _BLOCK_BYTES:
            hasher.update(opened.read())
        else:
            for block in range(_BLOCKS):
                opened.seek((size - _BLOCK_BYTES) * block // (_BLOCKS - 1))
                hasher.update(opened.read(_BLOCK_BYTES))
    return hasher.hexdigest()[:12]


def whole(file: AnyPath) -> str:
    """Return a digest of all the file's bytes."""
    if not isinstance(file, Path):
        return _cached_digest(file, entry(file).version)
    status = file.stat()
    return _cached_digest(file, status.st_ino, status.st_size, status.st_ctime_ns)


@functools.lru_cache(256)
def _cached_digest(file: AnyPath, *status: int | str) -> str:
    """Hash a file once for as long as its status stays. No program can set the time of its last change."""
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()[:20]  # type: ignore[call-overload]


class Sighting(NamedTuple):
    """Some files' `listing`, a digest of their names, sizes and times, beside one of their `content`.

    A store remembers the first content that it saw under each listing, and keys that content by the listing
    alone. So work that was stored before contents were compared stays valid.
    """

    listing: str
    content: str

    @classmethod
    def of(cls, listing: str, digests: Iterable[str]) -> "Sighting":
        return cls(listing, digest(list(digests)))

    def key(self, store: AnyPath) -> str:
        """Return the digest that stands for these files in the store's keys."""
        file = self._file(store)
        is_first = not file.is_file() or read_json(file) == self.content
        return self.listing if is_first else digest(self)

    def remember(self, store: AnyPath) -> None:
        """Record the content if the listing is new. Call this before any work is stored under `key`."""
        if not self._file(store).is_file():
            write_json(self._file(store), self.content, first_wins=True)

    def _file(self, store: AnyPath) -> AnyPath:
        return store / "contents" / f"{self.listing}.json"
