"""Writes a view of tagged shards as one file, or as another folder of shards."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from propray import paths
from propray.annotate.filtering.top_share import Threshold
from propray.annotate.filtering.view import SHARDS_FOR_ONE_PROCESS, View
from propray.annotate.shard_folder import ShardFolder, shard_name
from propray.backends.base import Backend, map_unless_small
from propray.formats import parquet
from propray.formats.prob_columns import spread, without_maps
from propray.formats.writing import format_for, save
from propray.inference.shards import Totals, write_shard
from propray.paths import AnyPath
from propray.records import Record, from_table
from propray.store.files import atomic_write


class _Cut(NamedTuple):
    shard: AnyPath
    threshold: Threshold | None


def write_file(view: View, shards: Sequence[AnyPath], file: AnyPath, backend: Backend) -> dict[str, Any]:
    """Write the kept rows in order, in the format that the file's name implies, and return their counts."""
    cuts = list(map(_Cut, shards, view.thresholds(shards, backend)))
    records = _KeptRecords(view, cuts)
    if file.suffix.lower() != ".parquet":
        save(records, file, format_for(file), predicted=True).warn()
        return _counts(records.count, cuts)
    schema, count = _in_form(view, parquet.schema(shards[0]).empty_table()).schema, 0
    with atomic_write(file) as draft, pq.ParquetWriter(draft, schema, compression="zstd") as writer:
        for table in filter(len, (_kept_rows(view, cut) for cut in cuts)):
            writer.write_table(_in_form(view, table))
            count += len(table)
    return _counts(count, cuts)


def write_shards(
    view: View, shards: Sequence[AnyPath], key: str, folder: ShardFolder, backend: Backend
) -> tuple[list[str], dict[str, Any]]:
    """Write the kept rows to the folder's spool, and return the new shards' names and the rows' counts."""
    cuts = list(map(_Cut, shards, view.thresholds(shards, backend)))
    targets = [folder.spool / shard_name(f"000000-{key[:8]}", index) for index in range(len(cuts))]
    paths.remove_tree(folder.spool)
    tasks, is_small = list(zip(cuts, targets, strict=True)), len(cuts) <= SHARDS_FOR_ONE_PROCESS
    kept = dict(map_unless_small(backend, _ShardWriter(view), tasks, is_small))
    if not any(kept.values()):
        # Readers still need one file, to learn the columns from.
        _write_shard(view, parquet.schema(shards[0]).empty_table(), targets[0])
    names = [target.name for index, target in enumerate(targets) if kept[index]] or [targets[0].name]
    return names, _counts(sum(kept.values()), cuts)


@dataclass(frozen=True)
class _ShardWriter:
    """A task that writes one shard's kept rows, if it has any, and returns their number."""

    view: View

    def __call__(self, task: tuple[_Cut, AnyPath]) -> int:
        if len(table := _kept_rows(self.view, task[0])):
            _write_shard(self.view, table, task[1])
        return len(table)


class _KeptRecords:
    """The kept records of some shards, which can be iterated repeatedly with one shard in memory."""

    def __init__(self, view: View, cuts: Sequence[_Cut]) -> None:
        self._view, self._cuts = view, cuts
        self.count = 0
        """The number of records that the last complete iteration gave."""

    def __iter__(self) -> Iterator[Record]:
        view, count = self._view, 0
        for cut in self._cuts:
            for record in from_table(_kept_rows(view, cut)):
                count += 1
                yield spread(record, view.predictions) if view.probs_as_columns else record
        self.count = count


def _kept_rows(view: View, cut: _Cut) -> pa.Table:
    table = parquet.table(cut.shard)
    return table.filter(view.passes(table, cut.threshold)) if view.drops_rows else table


def _in_form(view: View, table: pa.Table) -> pa.Table:
    return without_maps(table, view.predictions) if view.probs_as_columns else table


def _write_shard(view: View, table: pa.Table, target: AnyPath) -> None:
    write_shard(_in_form(view, table), Totals(len(table), 0, 0, 0, 0, 0, 0), target, first_wins=False)


def _counts(kept: int, cuts: Sequence[_Cut]) -> dict[str, Any]:
    threshold = cuts[0].threshold
    return {
        "kept": kept,
        "threshold": threshold.score if threshold and math.isfinite(threshold.score) else None,
    }
