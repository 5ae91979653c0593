"""Chooses the shards of silver that an iteration tags, and encodes them for a student."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from propray import paths, progress
from propray.errors import DataError, counted
from propray.formats.files import parquet
from propray.gold.subset import GoldSubset
from propray.inference.shards import Shard, TaggedRows
from propray.paths import AnyPath
from propray.pool.pool import Pool
from propray.recipe.schema import Recipe
from propray.record_columns import in_languages
from propray.store.files import read_json, write_json
from propray.store.stages import Stage
from propray.tasks import build_task
from propray.training.examples import write_examples

_SHARD_NAME = re.compile(r"(\d+)-(\d+)-\w+\.parquet")


@dataclass(frozen=True)
class Silver:
    """The shards that a model tagged, with the key that identifies them and a summary of the tagging."""

    key: str
    shards: Sequence[Shard]
    summary: dict[str, Any]
    teacher: AnyPath | None = None
    """The folder of the model that tagged them, once it is trained."""
    searched: Sequence[Shard] = ()
    """Further shards, whose rows a search chose. They are no fair sample, and `summary` only counts them."""
    last_search: Stage | None = None

    @property
    def files(self) -> list[AnyPath]:
        return [shard.output for shard in self.shards]


def check_silver(summary: Mapping[str, Any], title: str, asked_llm: bool) -> None:
    """Say what a teacher left without a label, and refuse silver that has none at all."""
    cause = "the language model gave no usable answer for" if asked_llm else "no term occurs in"
    if summary["unlabelled"] == summary["rows"]:
        raise DataError(
            f"{title}: {cause} any of {summary['rows']:,} rows. `propray check` shows the teacher."
        )
    if summary["unlabelled"]:
        rows = counted(summary["unlabelled"], "row, which is", "rows, which are")
        progress.note(f"{title}: {cause} {rows} set aside.")
    if summary["dropped_quotes"]:
        progress.note(
            f"{title}: {counted(summary['dropped_quotes'], 'quote was', 'quotes were')} dropped for not "
            "being in the text, or for an unlisted label."
        )


def chained_shards(shards: Sequence[Shard], folder: AnyPath) -> list[Shard]:
    """Return shards that read the outputs of `shards` and write to `folder`."""
    return [Shard(TaggedRows(shard.output, len(shard.rows)), folder / shard.output.name) for shard in shards]


def silver_shards(pool: Pool, first: int, last: int, shard_rows: int, folder: AnyPath) -> list[Shard]:
    """Return shards for the pool's positions `first` to `last`, cut so as to reuse those in `folder`."""

    def name(start: int, stop: int) -> str:
        return f"{start:012}-{stop:012}-{pool.digest(start, stop)}.parquet"

    tagged = {}
    for match in filter(None, map(_SHARD_NAME.fullmatch, sorted(paths.names(folder)))):
        start, stop = int(match[1]), int(match[2])
        if first <= start and stop <= last and match[0] == name(start, stop):
            tagged[start] = stop
    shards, start = [], first
    while start < last:
        stop = tagged.get(start, min(last, start + shard_rows - (start - first) % shard_rows))
        shards.append(Shard(pool.rows(start, stop), folder / name(start, stop)))
        start = stop
    return shards


def encode_silver(
    recipe: Recipe,
    settings: dict[str, Any],
    subset: GoldSubset,
    files_and_path: tuple[Sequence[AnyPath], AnyPath],
) -> int:
    """Write the selected rows of some silver files as examples, unless that is done. Return their number."""
    files, path = files_and_path
    count_file, method = path.with_suffix(".json"), recipe.method
    if not count_file.is_file():
        task = build_task(recipe.task, recipe.model, settings)
        tables = (rows.filter(in_languages(rows, subset.languages)) for rows in map(parquet.table, files))
        confident = (task.confident(rows, method.min_confidence) for rows in tables)
        groups = (task.encode(rows, targets=method.labels).examples for rows in confident)
        write_json(count_file, write_examples(groups, path))
    return read_json(count_file)
