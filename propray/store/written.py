"""Records which files in a folder propray wrote, and replaces only those, while they are unchanged."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from propray import paths
from propray.errors import ConfigError
from propray.paths import AnyPath
from propray.store import contents
from propray.store.files import read_json, write_json

RECORD = "_written.json"
STAGING = "_staging"
_ANY_CONTENT = "*"


class WrittenFiles:
    """The files that propray wrote below `folder`, by their relative paths.

    The record lists the digests that each may have. It is saved before a file changes and again afterwards,
    so a kill leaves no file that is wrongly taken for the user's. Only the sole writer may change it.
    """

    def __init__(self, folder: AnyPath, books: AnyPath | None = None, unrecorded: Iterable[str] = ()) -> None:
        """Read the record, which is kept in the folder `books` or else in `folder` itself.

        If there is none, the files `unrecorded` count as propray's, as a release that kept none wrote them.
        """
        self._folder, self._record = folder, (books or folder) / RECORD
        self.staging = (books or folder) / STAGING
        """A folder in which to write the files that `publish` is to put in place."""
        self._digests: dict[str, list[str]] = (
            read_json(self._record)
            if self._record.is_file()
            else {name: [_ANY_CONTENT] for name in unrecorded}
        )

    @property
    def names(self) -> set[str]:
        return set(self._digests)

    def check_replaceable(self, names: Iterable[str]) -> None:
        """Raise `ConfigError` if one of these files exists, and is not as propray wrote it."""
        for name in sorted(names):
            path = self._folder / name
            if name not in self._digests and path.exists():
                raise ConfigError(
                    f"{path} was not written by propray and would be replaced. Name another output."
                )
            if path.is_file() and not self.is_intact(name):
                raise ConfigError(
                    f"{path} has been changed since propray wrote it, and would be replaced. "
                    "Move it away, or name another output."
                )

    def is_intact(self, name: str) -> bool:
        """Return whether the file exists, and is as propray wrote it."""
        path, digests = self._folder / name, self._digests.get(name, ())
        return path.is_file() and (_ANY_CONTENT in digests or contents.whole(path) in digests)

    def record(self, name: str) -> None:
        """Take a file for propray's own as it is now."""
        self._save({name: [contents.whole(self._folder / name)]})

    @contextmanager
    def rewriting(self, names: Collection[str]) -> Iterator[None]:
        """Let the block replace or remove these files, each in one step."""
        self.check_replaceable(names)
        self._save({name: [_ANY_CONTENT] for name in names})
        try:
            yield
        finally:
            present = [name for name in names if (self._folder / name).is_file()]
            self._save({name: [contents.whole(self._folder / name)] for name in present}, names)

    @contextmanager
    def publishing(self, replaces: Collection[str] = (), seals: Collection[str] = ()) -> Iterator[AnyPath]:
        """Yield an empty folder. If the block succeeds, its files go to the same paths in the real one.

        The files `replaces` go if the block wrote no successor. A file whose own name is among `seals` says
        that its folder is whole, so it is absent while anything else in that folder changes.
        """
        paths.remove_tree(self.staging)
        try:
            yield self.staging
            files = (entry.path for entry in paths.listing(self.staging))
            staged = {str(paths.relative(file, self.staging)): contents.whole(file) for file in files}
            self._publish(staged, set(replaces) - set(staged), seals)
        finally:
            paths.remove_tree(self.staging)

    def _publish(self, staged: dict[str, str], obsolete: set[str], seals: Collection[str]) -> None:
        folder = self._folder
        changed = {
            name
            for name, content in staged.items()
            if not (folder / name).is_file() or contents.whole(folder / name) != content
        }
        self.check_replaceable(changed | obsolete)
        broken_seals = [
            seal
            for seal in map(PurePosixPath, {*staged, *obsolete})
            if seal.name in seals
            and any(seal.parent in PurePosixPath(name).parents for name in changed | obsolete)
        ]
        outermost_first = [str(seal) for seal in sorted(broken_seals, key=lambda seal: len(seal.parts))]
        self._save({name: [*self._digests.get(name, ()), content] for name, content in staged.items()})
        for name in [*outermost_first, *sorted(obsolete)]:
            (folder / name).unlink(missing_ok=True)
        for name in [*sorted(changed - set(outermost_first)), *reversed(outermost_first)]:
            if name in staged:
                paths.move(self.staging / name, folder / name)
        emptied = {parent for name in obsolete for parent in PurePosixPath(name).parents[:-1]}
        for parent in sorted(emptied, reverse=True):
            paths.remove_if_empty(folder / str(parent))
        self._save({name: [content] for name, content in staged.items()}, obsolete)

    def _save(self, digests: dict[str, list[str]], forget: Collection[str] = ()) -> None:
        self._digests = {name: known for name, known in self._digests.items() if name not in forget} | digests
        write_json(self._record, self._digests)
