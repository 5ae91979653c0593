"""The shards of an output, as one listing shows them."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from propray import paths, progress
from propray.errors import ConfigError, first_few
from propray.formats.annotations.prob_columns import Predictions, gathered_columns
from propray.inference.shards import is_as_written
from propray.outputs.manifest import ANY_CONTENT, SHARD, Kind, Manifest
from propray.outputs.output import STAGED_SUFFIX, Output
from propray.paths import AnyPath
from propray.store.files import for_each

SHARDS_FOR_ONE_PROCESS = 200
"""The number of shards that the driver rewrites or filters by itself, sooner than workers would start."""


@dataclass(frozen=True)
class Place:
    """The folder in which workers write new shards, and what they add to the names there."""

    folder: AnyPath
    suffix: str = ""

    def __call__(self, name: str) -> AnyPath:
        return self.folder / (name + self.suffix)


@dataclass(frozen=True)
class StoredShard:
    """Tagged rows, or only their predictions, in a Parquet file or in one row group of it."""

    name: str
    file: AnyPath
    predictions: Predictions
    row_group: int | None = None

    def read(self, columns: Collection[str] | None = None) -> pa.Table:
        """Read all columns or these predictions, with each prediction's probabilities as one column."""
        with self.file.open("rb") as raw, pq.ParquetFile(raw) as file:
            names = columns and [
                name for name in file.schema_arrow.names if name.partition(".")[0] in columns
            ]
            groups = range(file.num_row_groups) if self.row_group is None else [self.row_group]
            return gathered_columns(file.read_row_groups(groups, names, use_threads=False), self.predictions)


class ShardFolder:
    """The shards of an output whose lock is held.

    New shards are written in place, unless the output is finished. Then they are staged, so that a command
    which fails or is killed leaves it as it was. Those of a file are always staged, and later joined.
    """

    def __init__(self, output: Output) -> None:
        self.output, self.path = output, output.path
        names = set() if output.is_file else paths.names(self.path)
        is_ours = output.manifest is not None and output.manifest.kind != Kind.FILES
        self.in_place = set(filter(SHARD.fullmatch, names)) if is_ours else set()
        self.staged = output.staged_shards()
        others = sorted(name for name in names - self.in_place if not name.startswith(("_", ".")))
        is_taken = self.path.is_file() if output.is_file else others or output.manifest
        if is_taken and not is_ours:
            raise ConfigError(
                f"{self.path} exists and was not written by `propray tag`. Name another output."
            )
        if tables := [name for name in others if name.endswith(".parquet")]:
            progress.warn(f"`propray tag` did not write {first_few(tables)} in {self.path}, and leaves it.")
        is_staged = output.is_finished or output.is_file
        self.place = Place(output.staging, STAGED_SUFFIX) if is_staged else Place(self.path)

    @property
    def shards(self) -> set[str]:
        return self.in_place | self.staged

    @property
    def holds_rows(self) -> bool:
        return bool(self.in_place) or self.path.is_file()

    def relisted(self) -> set[str]:
        """Take note of the shards that workers have written meanwhile, and return all."""
        for name in paths.names(self.place.folder):
            if SHARD.fullmatch(name := name.removesuffix(self.place.suffix)):
                self.add(name)
        return self.shards

    def file(self, name: str) -> AnyPath:
        """Return the latest version of a shard."""
        return self.output.staged(name) if name in self.staged else self.path / name

    def add(self, name: str) -> None:
        """Take note of a shard that has been written to its `place`."""
        (self.staged if self.place.suffix else self.in_place).add(name)

    def begin(self, manifest: Manifest) -> None:
        """Show that the folder is being written, unless it is whole and stays so until the commit."""
        if not self.place.suffix:
            self.output.save(manifest)

    def commit(self, manifest: Manifest, shards: Collection[str]) -> None:
        """Finish with exactly these shards."""
        stale = self.in_place - set(shards)
        check_unchanged(self.path / name for name in stale)
        manifest.files = dict.fromkeys(shards, ANY_CONTENT)
        self.output.commit(manifest, self.staged & set(shards), stale)
        self.in_place, self.staged = set(shards), set()
        # A killed worker leaves the file that it was writing.
        drafts = (
            name
            for name in paths.names(self.path)
            if name.startswith((".part-", "._")) and name.endswith(".tmp")
        )
        for_each(lambda name: (self.path / name).unlink(missing_ok=True), drafts)


def check_unchanged(shards: Iterable[AnyPath]) -> None:
    """Refuse to go on if another program has rewritten one of these shards."""

    def check(shard: AnyPath) -> None:
        with suppress(OSError, pa.ArrowException):
            if is_as_written(shard):
                return
        raise ConfigError(
            f"{shard} has been changed since propray wrote it, so it is neither replaced nor filtered. "
            "Move it away and tag again, or name another output."
        )

    for_each(check, shards)
