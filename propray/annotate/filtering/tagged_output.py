"""Opens a finished output of `tag`: the rows that it shows, and those on both sides of its cut."""

import tempfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from propray import paths
from propray.annotate.filtering.kept import Filtered
from propray.annotate.filtering.stored_rows import StoredRows
from propray.annotate.filtering.view import View
from propray.annotate.plan import InputFiles, Plan
from propray.backends.local import LocalBackend
from propray.errors import ConfigError, DataError
from propray.formats.files import discovery
from propray.inference.shards import StoredShard
from propray.outputs import upgrade
from propray.outputs.manifest import Kind, hidden_folder
from propray.outputs.output import Output
from propray.outputs.reading import require_finished
from propray.outputs.shards import check_unchanged
from propray.paths import AnyPath
from propray.store.files import digest

_TAG_AGAIN = "Run its `propray tag` command again."


def scores_folder(output: AnyPath) -> AnyPath:
    """Return the folder for the predictions of all the rows that a filtered output was chosen from."""
    return hidden_folder(output) / "scores"


class TaggedOutput:
    def __init__(self, path: AnyPath) -> None:
        """Raise `ConfigError` unless `path` is such an output, with all its files as they were written."""
        self.path, self._output = path, Output(path, is_file=path.is_file())
        output, manifest = self._output, self._output.manifest
        if not output.is_file:
            require_finished(path)
        is_whole = output.is_intact(path.name) if output.is_file else paths.names(path) >= output.files.keys()
        if not (manifest and manifest.kind in (Kind.TAGGED, Kind.KEPT) and output.is_finished and is_whole):
            raise ConfigError(f"{path} is not a whole and unedited output of `propray tag`.")
        self._job = job = Filtered.of(manifest.job)
        if not job.predictions:
            raise ConfigError(f"{path} does not say what its model predicts. {_TAG_AGAIN}")
        self.inputs, self.summary, self.threshold = manifest.inputs, job.summary, job.threshold
        self.model, self.models, self.predictions = job.model, job.models, job.predictions
        self.view = View.of(job.predictions, **job.options) if job.options else View(job.predictions)
        self._scratch = tempfile.TemporaryDirectory(prefix="propray-")

    @classmethod
    def at(cls, path: AnyPath) -> "TaggedOutput | None":
        """Return the output at `path`, or None if that is anything else."""
        try:
            return cls(path)
        except ConfigError:
            return None

    @property
    def has_dropped_rows(self) -> bool:
        return self.view.drops_rows or bool(upgrade.all_rows_folder(self.path, self._output.is_file))

    @property
    def rows_fingerprint(self) -> str:
        """A digest of the model and of the rows on both sides of the cut."""
        return self._job.chosen_from if self.view.drops_rows else digest(self.model, self._output.files)

    @property
    def fingerprint(self) -> str:
        return digest(self.rows_fingerprint, self.view.key)

    def shown(self) -> StoredRows:
        """Return the rows that the output holds."""
        if self._output.is_file:
            version = digest(self._output.files)
            return StoredRows.of_file(self.path, version, self.predictions, Path(self._scratch.name))
        return self._rows_in(self._output)

    def scores(self) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """Yield the predictions on both sides of the cut, with whether each row is kept. No text is read."""
        shards = self._all_rows(needs_input=False).shards
        for shard, threshold in zip(shards, self.view.thresholds(shards, LocalBackend()), strict=True):
            table = shard.read(self.predictions)
            yield table, self.view.passes(table, threshold)

    def rows(self, positions: Sequence[int] | None = None) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """Yield whole rows in the order of `scores`: all of them, or those at these sorted positions."""
        rows, places, start = self._all_rows(needs_input=True), np.asarray(positions), 0
        thresholds = iter(self.view.thresholds(rows.shards, LocalBackend()))
        for group in rows.groups:
            own, picks = list(islice(thresholds, len(group.shards))), dict[int, np.ndarray]()
            for index, shard in enumerate(group.shards):
                stop = start + len(shard.read(list(self.predictions)[:1]))
                inside = (
                    np.arange(start, stop)
                    if positions is None
                    else places[(start <= places) & (places < stop)]
                )
                picks |= {index: inside - start} if len(inside) else {}
                start = stop
            for index, table in group.rows(picks):
                yield table.take(picks[index]), self.view.passes(table, own[index])[picks[index]]

    def _all_rows(self, needs_input: bool) -> StoredRows:
        job, lacking = self._job, f"The rows that {self.path} has dropped cannot be read"
        if old := upgrade.all_rows_folder(self.path, self._output.is_file):
            return self._rows_in(Output(old))
        if not self.view.drops_rows:
            return self.shown()
        scores = Output(scores_folder(self.path))
        if job.source:
            # Its scratch folder must last as long as this object.
            self._source = TaggedOutput.at(paths.to_path(job.source))
            rows = self._source and self._source.shown()
        elif scores.is_finished and scores.manifest and (plan := Plan.of(scores.manifest.job)).reading:
            try:
                files = InputFiles(discovery.parts(plan.reading.source)) if needs_input else None
            except DataError as error:
                raise DataError(f"{lacking}: {error}") from None
            if files and not all(map(files.hold, plan.ranges)):
                raise DataError(f"{lacking}, as {plan.reading.source} has changed. {_TAG_AGAIN}")
            rows = StoredRows.of_scores(plan, scores.path, files)
        else:
            rows = None
        if not rows or rows.key != job.chosen_from:
            raise DataError(f"{lacking}, as {job.source or scores.path} has changed or gone. {_TAG_AGAIN}")
        return rows

    def _rows_in(self, folder: Output) -> StoredRows:
        shards = [StoredShard(name, folder.path / name, self.predictions) for name in folder.files]
        check_unchanged(shard.file for shard in shards)
        return StoredRows.of_shards(shards)
