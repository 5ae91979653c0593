"""Names the files of an input folder that are not read."""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from propray import paths, progress
from propray.errors import counted, first_few
from propray.paths import AnyPath, Entry


def warn_of_unread(folder: AnyPath, files: Sequence[AnyPath], reason: str) -> None:
    if files:
        names = first_few([paths.relative(file, folder) or str(file) for file in files])
        count = counted(len(files), "file is", "files are")
        progress.warn(f"{progress.short_path(str(folder))}: {count} not read: {names}. {reason}")


def unreachable(folder: AnyPath, listed: Collection[Entry]) -> Iterator[Path]:
    """Yield what a listing leaves out: broken links, special files, and folders that may not be opened."""
    if not isinstance(folder, Path):
        return
    known = {str(file.path) for file in listed}
    closed: list[OSError] = []
    seen = {str(parent) for parent in folder.resolve().parents}
    for parent, subfolders, names in os.walk(folder, onerror=closed.append, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        yield from (Path(parent, name) for name in sorted(names) if f"{parent}/{name}" not in known)
    yield from (Path(error.filename) for error in closed)
