"""Silver: which shards an iteration tags, and their encoding for a student."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from propray import paths
from propray.formats import parquet
from propray.gold.subset import GoldSubset
from propray.inference.worker import Shard, TaggedRows
from propray.paths import AnyPath
from propray.pool.pool import Pool
from propray.recipe.schema import Recipe
from propray.store.files import read_json, write_json
from propray.tasks import build_task
from propray.training.examples import write_examples

_SHARD = re.compile(r"(\d+)-(\d+)-\w+\.parquet")


@dataclass(frozen=True)
class Silver:
    key: str
    shards: Sequence[Shard]
    summary: dict[str, Any]

    @property
    def files(self) -> list[AnyPath]:
        return [shard.output for shard in self.shards]


def following(shards: Sequence[Shard], folder: AnyPath) -> list[Shard]:
    """Shards that read what these write."""
    return [Shard(TaggedRows(shard.output, len(shard.rows)), folder / shard.output.name) for shard in shards]


def silver_shards(pool: Pool, first: int, last: int, shard_rows: int, folder: AnyPath) -> list[Shard]:
    """Shards for the pool's positions `first` to `last`, cut so as to use those already in `folder`."""

    def name(start: int, stop: int) -> str:
        return f"{start:012}-{stop:012}-{pool.digest(start, stop)}.parquet"

    tagged = {}
    for match in filter(None, map(_SHARD.fullmatch, sorted(paths.names(folder)))):
        start, stop = int(match[1]), int(match[2])
        if first <= start and stop <= last and match[0] == name(start, stop):
            tagged[start] = stop
    shards, start = [], first
    while start < last:
        stop = tagged.get(start, min(last, start + shard_rows - (start - first) % shard_rows))
        shards.append(Shard(pool.rows(start, stop), folder / name(start, stop)))
        start = stop
    return shards


@dataclass(frozen=True)
class Encode:
    """Called with silver files and a path, it writes there the examples of the rows that are selected."""

    recipe: Recipe
    settings: dict[str, Any]
    subset: GoldSubset

    def __call__(self, item: tuple[Sequence[AnyPath], AnyPath]) -> int:
        """Returns the number of examples."""
        files, path = item
        count = path.with_suffix(".json")
        if not count.is_file():
            model, method = self.recipe.model, self.recipe.method
            task = build_task(self.recipe.task, model, self.settings)
            own = (self.subset.in_languages(parquet.records(file)) for file in files)
            sure = (task.confident(records, method.min_confidence) for records in own)
            groups = (task.training_examples(records, soft=method.labels == "soft") for records in sure)
            write_json(count, write_examples(groups, path))
        return read_json(count)
