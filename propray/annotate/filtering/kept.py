"""Writes the rows that a filter keeps, as a folder of shards or as one file."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from propray import progress
from propray.annotate.filtering.stored_rows import Group, StoredRows
from propray.annotate.filtering.top_share import Threshold
from propray.annotate.filtering.view import View
from propray.annotate.forms import Form, KeptWriter
from propray.annotate.plan import Job
from propray.backends.base import SHARDS_FOR_ONE_PROCESS, Backend, map_unless_small
from propray.backends.local import LocalBackend
from propray.formats.annotations.prob_columns import spread
from propray.formats.files import parquet
from propray.formats.files.writing import format_for, save
from propray.inference.shards import StoredShard, Totals, read_totals
from propray.outputs.shards import ShardWriter
from propray.paths import AnyPath
from propray.records import SHARD_ROWS, Record, from_table
from propray.store.files import atomic_write, digest

_JOINED_SHARD_BYTES = 2**24


@dataclass
class Filtered(Job):
    """The job in the manifest of kept rows."""

    source: str | None = None
    """The output that the rows were chosen from, or None if their predictions lie beside this one."""
    options: dict[str, Any] = field(default_factory=dict)
    """The filter, as `View.of` takes it."""
    chosen_from: str = ""
    """The digest of the shards that the rows were chosen from."""
    key: str = ""
    """The digest of the kept rows and their form."""
    threshold: float | None = None


def write_kept(
    rows: StoredRows, view: View, folder: ShardWriter, job: Filtered, backend: Backend
) -> Filtered:
    """Make the output hold the rows that `view` keeps, and return `job` with what has come of it.

    The job's `summary` is that of all the rows.
    """
    output, shards = folder.output, rows.shards
    job.options, job.chosen_from = view.options, rows.key
    # Small shards are joined, unless those of an input that has grown are to be used again.
    writer = KeptWriter(view, folder.place, job.chosen_from if view.top_share or job.source else "")
    job.key = digest(job.chosen_from, view.key, writer.form.key(rows.columns))
    is_whole = output.is_finished and (output.path.is_file() or folder.in_place == set(output.files))
    if is_whole and output.manifest and output.manifest.job.get("key") == job.key:
        if output.is_file and not output.is_intact(output.path.name):
            progress.warn(f"{output.path} has been changed since propray wrote it, and is left as it is.")
        output.commit(output.manifest, (), ())
        return Filtered.of(output.manifest.job)
    folder.check_replaceable()
    folder.begin(job.stored())

    is_small = rows.is_local or len(shards) <= SHARDS_FOR_ONE_PROCESS
    backend = LocalBackend() if is_small else backend
    thresholds = view.thresholds(shards, backend)
    folder.add(folder.place.shards())
    # A shard that was joined from several does not show which.
    written = {} if writer.ranked_among else {name: folder.file(name) for name in folder.shards}
    each, tasks = iter(thresholds), []
    for group in rows.groups:
        files = [written.get(writer.name(shard.name, rows.columns)) for shard in group.shards]
        tasks.append(_Task(group, list(islice(each, len(files))), files))
    results = dict(map_unless_small(backend, _GroupFilter(writer, rows.columns), tasks, is_small))
    kept = [totals for index in range(len(tasks)) for totals in results[index]]
    if not kept:
        # Readers still need one file, to learn the columns from.
        _, example = next(next(group for group in rows.groups if group.shards).rows([0]))
        kept = [writer.write(example.slice(0, 0), shards[0].name, rows.columns)]
    names = [totals.shard for totals in kept]
    folder.add(set(names) - folder.in_place)

    job.summary = job.summary | Totals.sum(kept).summary() | {"rejected": 0}
    job.threshold = first.score if (first := thresholds[0]) and math.isfinite(first.score) else None
    if output.is_file:
        staged = [StoredShard(name, folder.file(name), view.predictions) for name in names]
        _join(staged, view, folder.staging / output.path.name)
        folder.commit_file(job.stored())
    else:
        folder.commit(job.stored(), names)
    return job


class _Task(NamedTuple):
    group: Group
    thresholds: Sequence[Threshold | None]
    written: Sequence[AnyPath | None]
    """The file that holds each shard's kept rows already, if there is one."""


@dataclass(frozen=True)
class _GroupFilter:
    """A task that writes the kept rows of a group, and returns the totals of their shards in order."""

    writer: KeptWriter
    columns: Sequence[pa.Field]

    def __call__(self, task: _Task) -> list[Totals]:
        view, shards = self.writer.view, task.group.shards
        totals, wanted = {}, set()
        for index, shard in enumerate(shards):
            count = view.passes(shard.read(view.columns or view.predictions), task.thresholds[index]).sum()
            if (file := task.written[index]) and (written := read_totals(file)).rows == count > 0:
                totals[index] = written
            elif count:
                wanted.add(index)
        waiting: dict[int, pa.Table] = {}
        for index, table in task.group.rows(wanted) if wanted else ():
            waiting[index] = table.filter(view.passes(table, task.thresholds[index]))
            is_full = sum(kept.nbytes for kept in waiting.values()) >= _JOINED_SHARD_BYTES
            if is_full or index == max(wanted) or not self.writer.ranked_among:
                joined = pa.concat_tables(
                    Form(view.predictions).of(kept, self.columns) for kept in waiting.values()
                )
                totals[index] = self.writer.write(joined, shards[min(waiting)].name, self.columns)
                waiting = {}
        return [totals[index] for index in sorted(totals)]


def _join(shards: Sequence[StoredShard], view: View, file: AnyPath) -> None:
    """Write the shards' rows in order, in the format that the file's name implies."""
    if file.suffix.lower() != ".parquet":
        save(_Records(shards, view), file, format_for(file), predicted=True).warn()
        return
    with atomic_write(file) as draft, parquet.writer(draft, parquet.schema(shards[0].file)) as writer:
        for shard in shards:
            writer.write_table(parquet.table(shard.file))


@dataclass(frozen=True)
class _Records:
    """The records of some shards, which can be iterated repeatedly with one shard in memory."""

    shards: Sequence[StoredShard]
    view: View

    def __iter__(self) -> Iterator[Record]:
        for shard in self.shards:
            for batch in shard.read().to_batches(SHARD_ROWS):
                for record in from_table(batch):
                    yield spread(record, self.view.predictions) if self.view.probs_as_columns else record
