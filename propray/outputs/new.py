"""Writes an output that must not exist yet, which appears whole or not at all and keeps no manifest."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from propray import paths
from propray.errors import ConfigError
from propray.outputs.lock import sole_writer
from propray.outputs.manifest import (
    INSIDE_NEW_FOLDER,
    MANIFEST,
    STAGING,
    Kind,
    Manifest,
    State,
    hidden_folder,
)
from propray.paths import AnyPath
from propray.store.files import digest, read_json

_NEW = {"is_new": True}


def check_output_is_new(output: AnyPath) -> None:
    """Refuse an output that is an existing file or a folder with files in it."""
    files = (entry.path for entry in paths.listing(output))
    if output.is_file() or any(not paths.relative(file, output / INSIDE_NEW_FOLDER) for file in files):
        raise ConfigError(f"{output} exists. Name another output, or remove this one.")


@contextmanager
def new_output(output: AnyPath) -> Iterator[AnyPath]:
    """Yield a path at which to write a file or a folder, which becomes `output` if the block succeeds.

    An output that exists or cannot be written is refused before the block starts. The path has the output's
    name, and files that the block writes beside it end up beside the output.
    """
    output = paths.resolved(output)
    # An empty folder may be a mount point, into which nothing can be moved from outside.
    is_folder = isinstance(output, Path) and output.is_dir()
    home = output / INSIDE_NEW_FOLDER if is_folder else hidden_folder(output)
    staging = home / f"{STAGING}-new"
    if not _killed_commits(output):
        check_output_is_new(output)
    # A random job is never the same as another writer's, so that one is refused and not waited for.
    with sole_writer(home, digest(os.urandom(8)), output):
        for file, arriving in _killed_commits(output).items():
            for name in arriving:
                (output.parent / name).unlink(missing_ok=True)
            file.unlink()
        paths.remove_tree(staging)
        try:
            yield staging / output.name
            _commit(staging, output)
        finally:
            paths.remove_tree(staging)
    paths.remove_if_empty(home)


def _killed_commits(output: AnyPath) -> dict[AnyPath, list[str]]:
    """Return the manifest that a killed command has left, with the files that it was moving in."""
    files = (home / MANIFEST for home in (hidden_folder(output), output / INSIDE_NEW_FOLDER))
    stored = {file: read_json(file) for file in files if file.is_file()}
    return {file: manifest["arriving"] for file, manifest in stored.items() if manifest.get("job") == _NEW}


def _commit(staging: AnyPath, output: AnyPath) -> None:
    # Deepest first, so that where a folder cannot move at once, a model's description comes last.
    files = sorted((entry.path for entry in paths.listing(staging)), key=lambda file: -str(file).count("/"))
    names = [str(paths.relative(file, staging)) for file in files]
    tops = sorted({name.partition("/")[0] for name in names}, key=lambda top: top == output.name)
    for top in tops:
        check_output_is_new(output.with_name(top))
    moves_at_once = isinstance(output, Path) and not output.is_dir()
    # A folder holds its own manifest, so that whoever reads the folder sees it.
    home = staging.parent if output.name in names else output / INSIDE_NEW_FOLDER
    if not moves_at_once:
        Manifest(Kind.FILES, State.MOVING, job=_NEW, arriving=names).save(home)
    for name in tops if moves_at_once else names:
        paths.move(staging / name, output.parent / name)
    if not moves_at_once:
        (home / MANIFEST).unlink()
