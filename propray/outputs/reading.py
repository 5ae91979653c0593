"""Reads manifests, and keeps an unfinished output from being read as a whole one."""

from collections import Counter
from collections.abc import Iterable

from propray import paths, progress
from propray.errors import ConfigError, DataError
from propray.outputs import upgrade
from propray.outputs.manifest import (
    FORMAT,
    INSIDE_NEW_FOLDER,
    MANIFEST,
    SHARD,
    STAGING,
    Kind,
    Manifest,
    State,
    hidden_folder,
)
from propray.paths import AnyPath, Entry
from propray.store.files import read_json


def manifest_of(output: AnyPath, *, is_file: bool = False) -> Manifest | None:
    """Return the manifest of a folder or a file, whichever release wrote it, or None if it has none."""
    file = (hidden_folder(output) if is_file else output) / MANIFEST
    stored = read_json(file) if file.is_file() else {}
    if stored.get("format", 0) > FORMAT:
        raise ConfigError(
            f"{output} has format {stored['format']}, and this propray reads up to {FORMAT}. Upgrade it."
        )
    if stored.get("format") == FORMAT:
        return Manifest(**stored)
    return upgrade.file_manifest(output, stored) if is_file else upgrade.folder_manifest(output, stored)


def require_finished(folder: AnyPath) -> Manifest | None:
    """Raise `DataError` if the folder is an unfinished output. Return its manifest, if it has one."""
    manifest = manifest_of(folder)
    if manifest and manifest.state != State.FINISHED:
        command = "command" if manifest.kind == Kind.FILES else "`propray tag` command"
        raise DataError(f"{folder} is unfinished. Run the same {command} again to finish it.")
    return manifest


def require_finished_shards(files: Iterable[AnyPath]) -> None:
    """Require that of each folder from which shards are read, and warn if only some of its shards are."""
    for folder, count in Counter(file.parent for file in files if SHARD.fullmatch(file.name)).items():
        if (manifest := require_finished(folder)) and count < (shards := len(manifest.files)):
            progress.warn(f"Only {count:,} of the {shards:,} shards that `tag` wrote to {folder} are read.")


def require_all_arrived(listed: Iterable[Entry]) -> None:
    """Raise `DataError` if a listing shows a new folder of which only some files have been moved in."""
    for file in (entry.path for entry in listed):
        if file.parent.name == INSIDE_NEW_FOLDER and file.suffix == ".json":
            raise DataError(f"{file.parent.parent} is unfinished. Run the command that was writing it again.")


def staged_version(folder: AnyPath) -> AnyPath | None:
    """Return the whole new version of an output's subfolder, if its writer was killed while replacing it."""
    folder = paths.resolved(folder)
    output = folder.parent
    manifest = manifest_of(output) if (output / STAGING / folder.name).is_dir() else None
    return output / STAGING / folder.name if manifest and manifest.state == State.MOVING else None
