"""Provides atomic writes, which a kill cannot leave half done, and the hashes that name things."""

import hashlib
import json
import os
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from propray.errors import failed_write
from propray.paths import AnyPath, S3Path

S = TypeVar("S")
T = TypeVar("T")
_THREADS = 16


@contextmanager
def atomic_write(path: AnyPath, *, first_wins: bool = False) -> Iterator[Path]:
    """Yield a hidden path to write to, which becomes `path` in one step if the block succeeds.

    If `first_wins` is set and `path` already exists, it is left as it is.
    """
    if isinstance(path, S3Path):
        with tempfile.TemporaryDirectory(prefix="propray-") as scratch:
            yield Path(scratch, "draft")
            path.upload(Path(scratch, "draft"), first_wins=first_wins)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if first_wins:
            _put_unless_there(draft, path)
        else:
            draft.replace(path)
    except Exception as error:
        if message := failed_write(error, path):
            raise message from error
        raise
    finally:
        draft.unlink(missing_ok=True)


def _put_unless_there(draft: Path, path: Path) -> None:
    try:
        path.hardlink_to(draft)
    except FileExistsError:
        pass
    except OSError:
        # The disk has no hard links. Of two writers in the same instant the later then wins, but whole.
        if not path.exists():
            draft.replace(path)


def for_each(action: Callable[[S], T], items: Iterable[S]) -> list[T]:
    """Do something to many files. In S3 each takes a request, so several are under way at once."""
    with ThreadPoolExecutor(_THREADS) as threads:
        return list(threads.map(action, items))


def write_json(path: AnyPath, value: Any, *, first_wins: bool = False) -> None:
    with atomic_write(path, first_wins=first_wins) as draft:
        draft.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: AnyPath) -> Any:
    return json.loads(path.read_bytes())


def digest(*parts: Any) -> str:
    """Return a short, stable hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


def files_digest(folder: Path, files: Iterable[Path]) -> str:
    """Return a hash of the files' bytes and their paths within `folder`, wherever that folder lies."""
    hashes = []
    for path in sorted(files):
        with path.open("rb") as file:
            hashes.append((path.relative_to(folder), hashlib.file_digest(file, "sha256").hexdigest()))
    return digest(hashes)
