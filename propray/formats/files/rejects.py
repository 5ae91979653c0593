"""Writes the file in which bad rows are set aside."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from propray.paths import AnyPath
from propray.store.files import atomic_write


@contextmanager
def rejects_file(path: AnyPath) -> Iterator[IO[str]]:
    """Yield a temporary file that becomes `path` if the block succeeds and wrote anything."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as rejects:
        yield rejects
        if rejects.tell():
            rejects.seek(0)
            with atomic_write(path) as draft, draft.open("w", encoding="utf-8") as file:
                shutil.copyfileobj(rejects, file)
