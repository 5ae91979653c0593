"""Keeps hold of the folder that a model was loaded from, and carries it to other processes."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from propray import paths
from propray.errors import ConfigError
from propray.models.folder import model_files
from propray.paths import AnyPath
from propray.store.files import atomic_write, digest


@dataclass(frozen=True)
class LoadedFolder:
    """A model folder, with the versions that its files had when the model was loaded."""

    path: AnyPath
    version: str

    @classmethod
    def of(cls, path: AnyPath) -> "LoadedFolder":
        return cls(path, digest(model_files(path)))

    @property
    def is_unchanged(self) -> bool:
        return self == LoadedFolder.of(self.path)

    def checked(self) -> AnyPath:
        """Return the folder, or raise `ConfigError` if it no longer holds the model that was loaded."""
        if not self.is_unchanged:
            raise ConfigError(f"{self.path} has changed since the model was loaded from it. Load it again.")
        return self.path


class PackedFolder(NamedTuple):
    """A model folder with the bytes of its files, for a machine that cannot see the folder itself."""

    origin: LoadedFolder
    files: dict[str, bytes]

    @classmethod
    def of(cls, folder: LoadedFolder) -> "PackedFolder":
        with paths.local_copy(folder.checked()) as local:
            entries = paths.listing(local)
            return cls(
                folder, {str(paths.relative(one.path, local)): one.path.read_bytes() for one in entries}
            )

    def unpack(self) -> AnyPath:
        """Return the original folder if this machine has it, and otherwise a copy in the user's cache."""
        if isinstance(self.origin.path, Path) and self.origin.is_unchanged:
            return self.origin.path
        copy = paths.cache_folder() / self.origin.version
        for name, content in self.files.items():
            if not (copy / name).is_file():
                with atomic_write(copy / name, first_wins=True) as draft:
                    draft.write_bytes(content)
        return copy
