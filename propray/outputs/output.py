"""An output that is being written: files are staged, and then committed together with the manifest."""

import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, Self

from propray import paths
from propray.errors import ConfigError
from propray.outputs import upgrade
from propray.outputs.lock import sole_writer
from propray.outputs.manifest import ANY_CONTENT, SHARD, STAGING, Kind, Manifest, State, hidden_folder
from propray.outputs.reading import manifest_of
from propray.paths import AnyPath, S3Path
from propray.store import contents
from propray.store.files import for_each

_COMPLETION_MARKERS = ("propray.json", "result.json")
"""Such a file says that its folder is whole, so it is absent while anything else in that folder changes."""
STAGED_SUFFIX = ".new"
"""The suffix that hides a staged shard from a pattern such as **/*.parquet."""


class Output:
    """A folder, or a single file whose manifest lies in a hidden folder beside it.

    Files are named by their paths within the folder. Anyone may check an output, but only the holder of its
    lock may change it.
    """

    def __init__(self, path: AnyPath, *, is_file: bool = False) -> None:
        self.path, self.is_file = path, is_file
        self.folder, self.home = (path.parent, hidden_folder(path)) if is_file else (path, path)
        """The folder that holds the files, and the one that holds the manifest."""
        self.staging = self.home / STAGING
        self.manifest = manifest_of(path, is_file=is_file)

    @classmethod
    @contextmanager
    def open(cls, path: AnyPath, job: str, *, is_file: bool = False) -> Iterator[Self]:
        """Hold the output's lock, and first complete a commit that was killed.

        `job` is a digest of what the command does. The same job is waited for, and any other is refused.
        """
        with sole_writer(hidden_folder(path) if is_file else path, job, path):
            output = cls(path, is_file=is_file)
            if output.manifest and output.manifest.state == State.MOVING:
                output._move_in(output.manifest)
            yield output

    @property
    def files(self) -> dict[str, str]:
        return self.manifest.files if self.manifest else {}

    @property
    def is_finished(self) -> bool:
        return bool(self.manifest and self.manifest.state == State.FINISHED)

    def is_intact(self, name: str) -> bool:
        """Return whether the file exists, and is as propray wrote it."""
        path, digest = self.folder / name, self.files.get(name)
        return bool(digest) and path.is_file() and (digest == ANY_CONTENT or contents.whole(path) == digest)

    def check_replaceable(self, names: Iterable[str]) -> None:
        """Raise `ConfigError` if one of these files exists, and is not as propray wrote it."""
        # The files of a commit that was killed have been checked already, and are of either version.
        checked = {*self.manifest.arriving, *self.manifest.leaving} if self.manifest else set()
        for name in sorted(set(names) - checked):
            path = self.folder / name
            if name not in self.files and path.exists():
                raise ConfigError(
                    f"{path} was not written by propray and would be replaced. Name another output."
                )
            if path.is_file() and not self.is_intact(name):
                raise ConfigError(
                    f"{path} has been changed since propray wrote it, and would be replaced. "
                    "Move it away, or name another output."
                )

    def staged(self, name: str) -> AnyPath:
        """Return the path at which to write a file that `commit` is to move in."""
        return self.staging / (name + STAGED_SUFFIX if SHARD.fullmatch(name) else name)

    def staged_shards(self) -> set[str]:
        return set(
            filter(SHARD.fullmatch, (n.removesuffix(STAGED_SUFFIX) for n in paths.names(self.staging)))
        )

    def save(self, manifest: Manifest) -> None:
        manifest.save(self.home)
        self.manifest = manifest

    def commit(self, manifest: Manifest, arriving: Collection[str], leaving: Collection[str]) -> None:
        """Remove the files `leaving`, move in the staged ones `arriving`, and finish with this manifest."""
        manifest = replace(manifest, state=State.MOVING, arriving=list(arriving), leaving=list(leaving))
        if arriving or leaving:
            self.save(manifest)
        self._move_in(manifest)

    @contextmanager
    def replacing(self, earlier: Collection[str] = (), **description: Any) -> Iterator[AnyPath]:
        """Yield an empty folder, whose files are committed if the block succeeds.

        The files `earlier` go if the block wrote no successor. `description` sets fields of the manifest.
        """
        draft = self.staging
        paths.remove_tree(draft)
        try:
            yield draft
            files = {str(paths.relative(entry.path, draft)): entry.path for entry in paths.listing(draft)}
            digests = {name: contents.whole(file) for name, file in files.items()}
            arriving = {name for name in files if not self._has_content(name, digests[name])}
            leaving = set(earlier) - set(files)
            self.check_replaceable(arriving | leaving)
        except BaseException:
            paths.remove_tree(draft)
            raise
        markers = _markers_over(arriving | leaving, {*files, *leaving})
        kept = {name: digest for name, digest in self.files.items() if name not in leaving}
        manifest = replace(self._manifest_or_new(), files=kept | digests, **description)
        self.commit(
            manifest,
            [*sorted(arriving - set(markers)), *(name for name in reversed(markers) if name in files)],
            [*markers, *sorted(leaving - set(markers))],
        )

    @contextmanager
    def rewriting(self, names: Collection[str]) -> Iterator[None]:
        """Let the block replace or remove these files in place, each in one step."""
        self.check_replaceable(names)
        self.save(replace(self._manifest_or_new(), files=self.files | dict.fromkeys(names, ANY_CONTENT)))
        try:
            yield
        finally:
            self.record(names)

    def record(self, names: Collection[str]) -> None:
        """Take those of these files that exist for propray's own as they are now, and forget the others."""
        files = {name: digest for name, digest in self.files.items() if name not in names}
        files |= {
            name: contents.whole(self.folder / name) for name in names if (self.folder / name).is_file()
        }
        self.save(replace(self._manifest_or_new(), files=files))

    def _manifest_or_new(self) -> Manifest:
        return self.manifest or Manifest(Kind.FILES, State.FINISHED)

    def _has_content(self, name: str, digest: str) -> bool:
        return (self.folder / name).is_file() and contents.whole(self.folder / name) == digest

    def _move_in(self, manifest: Manifest) -> None:
        """Carry out a commit. It may be repeated from the start after a kill at any point."""
        folder = self.folder
        if manifest.kind == Kind.FILES:
            # The staged files stay whole meanwhile, so that a model can always be loaded from there.
            for name in manifest.leaving:
                (folder / name).unlink(missing_ok=True)
            for name in manifest.arriving:
                _copy(self.staged(name), folder / name)
        else:
            for_each(lambda name: (folder / name).unlink(missing_ok=True), manifest.leaving)
            waiting = [name for name in manifest.arriving if self.staged(name).is_file()]
            for_each(lambda name: paths.move(self.staged(name), folder / name), waiting)
        emptied = {parent for name in manifest.leaving for parent in PurePosixPath(name).parents[:-1]}
        for parent in sorted(emptied, reverse=True):
            paths.remove_if_empty(folder / str(parent))
        self.save(replace(manifest, state=State.FINISHED, arriving=[], leaving=[]))
        paths.remove_tree(self.staging)
        upgrade.remove_leftovers(self.home, manifest.kind, self.is_file)


def _markers_over(changed: Collection[str], names: Iterable[str]) -> list[str]:
    """Return the completion markers among `names` whose folders hold a changed file, the outermost first."""
    parents = {parent for name in changed for parent in PurePosixPath(name).parents}
    markers = (path for path in map(PurePosixPath, names) if path.name in _COMPLETION_MARKERS)
    return [str(path) for path in sorted(markers, key=lambda path: len(path.parts)) if path.parent in parents]


def _copy(source: AnyPath, target: AnyPath) -> None:
    """Copy a file within one disk or bucket, so that `target` is replaced in one step."""
    if isinstance(source, S3Path) and isinstance(target, S3Path):
        original = {"Bucket": source.bucket, "Key": source.key}
        target.request(lambda s3: s3.copy(original, target.bucket, target.key))
        return
    draft = Path(str(source.with_name(f".{source.name}.tmp")))
    draft.unlink(missing_ok=True)
    try:
        draft.hardlink_to(str(source))
    except OSError:
        shutil.copyfile(str(source), draft)
    paths.move(draft, target)
