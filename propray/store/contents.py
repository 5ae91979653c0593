"""Tells a file's content from another's with the same name, size and time.

Reproducible archives and container layers give all files one time, and `cp -p` copies it. In S3 an object's
version is already a digest of its content.
"""

import functools
import hashlib
from pathlib import Path

from propray.paths import AnyPath, entry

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
