"""An output that is being written: files are staged, and then committed together with the manifest."""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, Self

from propray import paths
from propray.errors import ConfigError
from propray.outputs import upgrade
from propray.outputs.lock import sole_writer
from propray.outputs.manifest import ANY_CONTENT, STAGED_SUFFIX, STAGING, Kind, Manifest, State, hidden_folder
from propray.outputs.reading import manifest_of
from propray.paths import AnyPath
from propray.store import contents
from propray.store.files import for_each

_MODEL_MARKER = "propray.json"
_COMPLETION_MARKERS = (_MODEL_MARKER, "result.json")
"""Such a file says that its folder is whole, so it is absent while anything else in that folder changes."""


class Output:
    """A folder, or a single file whose manifest lies in a hidden folder beside it.

    Files are named by their paths within the folder. Anyone may check an output, but only the holder of its
    lock may change it.
    """

    def __init__(self, path: AnyPath, *, is_file: bool = False) -> None:
        self.path, self.is_file = path, is_file
        self.folder, self.home = (path.parent, hidden_folder(path)) if is_file else (path, path)
        """The folder that holds the files, and the one that holds the manifest."""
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

    def staging(self, kind: Kind = Kind.FILES) -> AnyPath:
        """Return the folder in which to write the files that `commit` is to move in.

        Kept rows wait outside, since they may be just those that the output's present cut has dropped.
        """
        return (hidden_folder(self.path) if kind == Kind.KEPT else self.home) / STAGING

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
        draft = self.staging()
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
        folder, staging = self.folder, self.staging(manifest.kind)
        if manifest.kind == Kind.FILES:
            _copy_in(staging, folder, manifest.leaving, manifest.arriving)
        else:
            for_each(lambda name: (folder / name).unlink(missing_ok=True), manifest.leaving)
            suffix = "" if self.is_file else STAGED_SUFFIX
            waiting = [name for name in manifest.arriving if (staging / (name + suffix)).is_file()]
            for_each(lambda name: paths.move(staging / (name + suffix), folder / name), waiting)
        emptied = {parent for name in manifest.leaving for parent in PurePosixPath(name).parents[:-1]}
        for parent in sorted(emptied, reverse=True):
            paths.remove_if_empty(folder / str(parent))
        if staging != self.staging():
            # A command that was killed before the folder was filtered may have staged any rows there.
            paths.remove_tree(self.staging())
        self.save(replace(manifest, state=State.FINISHED, arriving=[], leaving=[]))
        paths.remove_tree(staging)
        paths.remove_if_empty(staging.parent)
        upgrade.remove_leftovers(self.home, manifest.kind, self.is_file)


def _markers_over(changed: Collection[str], names: Iterable[str]) -> list[str]:
    """Return the completion markers among `names` whose folders hold a changed file, the outermost first."""
    parents = {parent for name in changed for parent in PurePosixPath(name).parents}
    markers = (path for path in map(PurePosixPath, names) if path.name in _COMPLETION_MARKERS)
    return [str(path) for path in sorted(markers, key=lambda path: len(path.parts)) if path.parent in parents]


def _copy_in(staging: AnyPath, folder: AnyPath, leaving: Sequence[str], arriving: Sequence[str]) -> None:
    """Replace files in this order, but each model's folder in one step if the disk can do that.

    The staged files stay whole meanwhile, so that on other disks and in S3 a model can be loaded from there.
    """
    models = {name.partition("/")[0] for name in arriving if name.partition("/")[2] == _MODEL_MARKER}
    for name in leaving:
        if name.partition("/")[0] not in models:
            (folder / name).unlink(missing_ok=True)
    for model in sorted(models):
        own = [[name for name in names if name.startswith(f"{model}/")] for names in (leaving, arriving)]
        if not _exchanged(staging, folder / model, *own):
            _replace(staging, folder, *own)
    _replace(staging, folder, [], [name for name in arriving if name.partition("/")[0] not in models])


def _exchanged(staging: AnyPath, model: AnyPath, leaving: Sequence[str], arriving: Sequence[str]) -> bool:
    """Try to swap a model's folder with a twin in which these files are replaced, and the user's are kept."""
    paths.remove_tree(twin := staging / ".twin" / model.name)
    if isinstance(model, Path) and isinstance(twin, Path) and not model.is_symlink():
        with suppress(OSError):
            shutil.copytree(model, twin, symlinks=True, copy_function=os.link)
            _replace(staging, twin.parent, leaving, arriving)
            return paths.exchange(twin, model)
    return False


def _replace(staging: AnyPath, folder: AnyPath, leaving: Sequence[str], arriving: Sequence[str]) -> None:
    for name in leaving:
        (folder / name).unlink(missing_ok=True)
    for name in arriving:
        _copy(staging / name, folder / name)


def _copy(source: AnyPath, target: AnyPath) -> None:
    """Copy a staged file, by a hard link if possible. A kill leaves no draft outside the staging folder."""
    if not isinstance(source, Path):
        return paths.copy(source, target)
    draft = source.with_name(f".{source.name}.tmp")
    draft.unlink(missing_ok=True)
    try:
        draft.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, draft)
    paths.move(draft, target)
