"""The two kinds of output that `tag` writes, a folder and a file, and the tagged rows behind them.

A plain folder holds the tagged shards themselves. A file, or a folder of filtered or reshaped rows, is a
view of shards that are kept with it, so that another cut needs no model.
"""

from typing import Any, NamedTuple

from propray import paths, progress
from propray.annotate.dispatch import JOURNAL
from propray.annotate.filtering.view import View
from propray.annotate.job import shard_names
from propray.annotate.request import work_folder
from propray.annotate.shard_folder import ShardFolder, check_unchanged, for_each
from propray.annotate.writing import write_file, write_shards
from propray.backends.base import Backend
from propray.errors import ConfigError
from propray.formats.finished import MARKER
from propray.formats.prob_columns import Prediction, Predictions
from propray.paths import AnyPath
from propray.results.output_rules import books_beside
from propray.store.files import read_json, write_json
from propray.store.written import WrittenFiles

_ALL_ROWS = "_tagged"
"""The folder inside a filtered output that holds all its tagged rows."""
_FILE_STATE = "_view.json"


class Tagged(NamedTuple):
    """All the tagged rows behind a finished output of `tag`."""

    marker: dict[str, Any]
    shards: list[AnyPath]

    @classmethod
    def of(cls, folder: ShardFolder) -> "Tagged":
        return cls(folder.marker, [folder.path / name for name in shard_names(folder.marker)])

    @classmethod
    def behind(cls, output: AnyPath) -> "Tagged | None":
        """Return the rows from which `output` was written, or None if they are not all there."""
        is_folder = output.is_dir()
        state_file = output / MARKER if is_folder else books_beside(output) / _FILE_STATE
        if not (output.exists() and state_file.is_file()):
            return None
        if read_json(state_file).get("source"):
            # It was cut from another output, which has the rows.
            return None
        if not is_folder and not WrittenFiles(output.parent, books_beside(output)).is_intact(output.name):
            # The user's edits are not in the shards.
            return None
        for path in (output / _ALL_ROWS, output) if is_folder else (books_beside(output),):
            folder = ShardFolder(path)
            if folder.is_finished and folder.shards and folder.shards == set(shard_names(folder.marker)):
                return cls.of(folder)
        return None

    @property
    def predictions(self) -> Predictions | None:
        stored = self.marker.get("predictions")
        return stored and {name: Prediction(**fields) for name, fields in stored.items()}


def open_target(output: AnyPath) -> "FolderTarget | FileTarget":
    return FolderTarget(output) if work_folder(output) == output else FileTarget(output)


class FolderTarget:
    """An output folder. Its marker lists `bundles` if it is plain, and names a `view` if it is not."""

    def __init__(self, path: AnyPath) -> None:
        self._path, self._folder = path, ShardFolder(path)
        self._folder.check_is_ours()

    @property
    def state(self) -> dict[str, Any]:
        return self._folder.marker

    @property
    def holds_rows(self) -> bool:
        return bool(self._folder.shards)

    def all_rows(self, view: View) -> ShardFolder:
        """Return the folder in which to tag. Shards that are in the output itself stay there for now."""
        inner = ShardFolder(self._path / _ALL_ROWS)
        if inner.marker and "bundles" in self.state:
            return self._move_shards_inside()
        is_view = inner.marker or "view" in self.state or not (view.is_plain or self.state)
        return inner if is_view else self._folder

    def check_replaceable(self) -> None:
        if "view" in self.state:
            check_unchanged(self._path / name for name in self._folder.shards)

    def write(
        self, tagged: Tagged, view: View, backend: Backend, source: str | None = None
    ) -> dict[str, Any]:
        """Write the view unless it is there, and return its summary. It may be cut from a `source`."""
        folder, key = self._folder, view.key(tagged.shards, tagged.marker["columns"])
        is_plain = "bundles" in self.state
        if is_plain and view.is_plain:
            return _summary(self._path, tagged, view, {})
        is_whole = folder.is_finished and self.state.get("shards") == len(folder.shards)
        if not (is_whole and self.state["view"] == key):
            check_unchanged({*tagged.shards, *(folder.path / name for name in folder.shards)})
            names, counts = write_shards(view, tagged.shards, key, folder, backend)
            if is_plain:
                ShardFolder(self._path / _ALL_ROWS).save_marker(self.state)
                tagged = Tagged.of(self._move_shards_inside())
            marker = {**_origin(tagged, source), "view": key, "shards": len(names)}
            folder.switch_to(marker, names)
            folder.finish(counts)
        return _summary(self._path, tagged, view, self.state["summary"])

    def _move_shards_inside(self) -> ShardFolder:
        """Move the shards to the inner folder, which has their marker. A killed move is taken up again."""
        folder, inner = self._folder, self._path / _ALL_ROWS
        folder.save_marker({key: value for key, value in self.state.items() if key != "summary"})
        for_each(lambda name: paths.move(folder.path / name, inner / name), folder.shards)
        folder.shards = set()
        (folder.path / JOURNAL).unlink(missing_ok=True)
        folder.save_marker({"model": self.state["model"], "input": self.state["input"], "view": None})
        return ShardFolder(inner)


class FileTarget:
    """An output file, whose shards and books lie in a hidden folder beside it."""

    def __init__(self, path: AnyPath) -> None:
        self._path, self._books = path, books_beside(path)
        self._state_file = self._books / _FILE_STATE
        self.state: dict[str, Any] = read_json(self._state_file) if self._state_file.is_file() else {}
        self.holds_rows = path.is_file()
        self._written = WrittenFiles(path.parent, self._books)
        marker = self._books / MARKER
        if self.holds_rows and not self._written.names:
            if not marker.is_file() or "predictions" in read_json(marker):
                raise ConfigError(f"{path} exists and was not written by `propray tag`. Name another output.")
            # Release 700684b kept no record of the file, but saved its marker after writing it.
            if paths.age(marker) - paths.age(path) < 1:
                self._written.record(path.name)

    def all_rows(self, view: View) -> ShardFolder:
        return ShardFolder(self._books)

    def check_replaceable(self) -> None:
        self._written.check_replaceable([self._path.name])

    def write(
        self, tagged: Tagged, view: View, backend: Backend, source: str | None = None
    ) -> dict[str, Any]:
        key, name = view.key(tagged.shards, tagged.marker["columns"]), self._path.name
        if self.state.get("view") != key or not self.holds_rows:
            self.check_replaceable()
            check_unchanged(tagged.shards)
            with self._written.publishing() as staging:
                counts = write_file(view, tagged.shards, staging / name, backend)
                write_json(self._state_file, {**_origin(tagged, source), "view": None})
            self.state = {**_origin(tagged, source), "view": key, "summary": counts}
            write_json(self._state_file, self.state)
        elif not self._written.is_intact(name):
            progress.warn(f"{self._path} has been changed since propray wrote it, and is left as it is.")
        return _summary(self._path, tagged, view, self.state["summary"])


def _origin(tagged: Tagged, source: str | None) -> dict[str, Any]:
    """Return what a view records of its rows, so that it is protected even if they are deleted."""
    return {"model": tagged.marker["model"], "input": tagged.marker["input"], "source": source}


def _summary(output: AnyPath, tagged: Tagged, view: View, counts: dict[str, Any]) -> dict[str, Any]:
    totals = tagged.marker["summary"]
    kept = counts.get("kept", totals["rows"])
    return totals | {
        "output": str(output),
        "kept": kept,
        "dropped": totals["rows"] - kept,
        "threshold": counts.get("threshold"),
        "distribution": view.distribution(tagged.shards),
    }
