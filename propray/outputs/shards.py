"""An output whose files are shards, which workers write one by one and the driver then commits."""

import base64
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from propray import paths, progress
from propray.errors import ConfigError, first_few
from propray.outputs import upgrade
from propray.outputs.manifest import ANY_CONTENT, SHARD, STAGED_SUFFIX, Kind, Manifest, State
from propray.outputs.output import Output
from propray.paths import AnyPath
from propray.store import contents
from propray.store.files import for_each

TOTALS_KEY = b"propray.totals"
"""The entry that propray adds to the footer of each shard."""


class Place(NamedTuple):
    """The folder in which workers write new shards, and what they add to the names there."""

    folder: AnyPath
    suffix: str = ""

    def __call__(self, name: str) -> AnyPath:
        return self.folder / (name + self.suffix)

    def shards(self) -> set[str]:
        names = (name.removesuffix(self.suffix) for name in paths.names(self.folder))
        return set(filter(SHARD.fullmatch, names))


class ShardWriter:
    """Makes an output, whose lock is held, into one of this kind and of these inputs.

    New shards are written in place, unless the output is finished. Then they are staged, so that a command
    which fails or is killed leaves it as it was. Those of a file are always staged, and later joined.
    """

    def __init__(self, output: Output, kind: Kind, inputs: Iterable[str]) -> None:
        self.output, self.path, self._kind, self._inputs = output, output.path, kind, list(inputs)
        names = set() if output.is_file else paths.names(self.path)
        is_ours = output.manifest is not None and output.manifest.kind != Kind.FILES
        self.in_place = set(filter(SHARD.fullmatch, names)) if is_ours else set()
        others = sorted(name for name in names - self.in_place if not name.startswith(("_", ".")))
        is_taken = self.path.is_file() if output.is_file else others or output.manifest
        if is_taken and not is_ours:
            raise ConfigError(
                f"{self.path} exists and was not written by `propray tag`. Name another output."
            )
        if tables := [name for name in others if name.endswith(".parquet")]:
            progress.warn(f"`propray tag` did not write {first_few(tables)} in {self.path}, and leaves it.")
        self.staging = output.staging(kind)
        self._staged_file = Place(self.staging, STAGED_SUFFIX)
        self.staged = self._staged_file.shards()
        self.place = self._staged_file if output.is_finished or output.is_file else Place(self.path)

    @property
    def shards(self) -> set[str]:
        return self.in_place | self.staged

    @property
    def holds_rows(self) -> bool:
        return bool(self.in_place) or self.path.is_file()

    def file(self, name: str) -> AnyPath:
        """Return the latest version of a shard."""
        return self._staged_file(name) if name in self.staged else self.path / name

    def add(self, names: Iterable[str]) -> None:
        """Take note of shards that have been written to their `place`."""
        (self.staged if self.place.suffix else self.in_place).update(names)

    def check_replaceable(self) -> None:
        """Refuse to go on if the user has edited the rows that the output holds."""
        check_unchanged(self.path / name for name in self.in_place)
        if self.output.is_file:
            self.output.check_replaceable([self.path.name])

    def begin(self, job: dict[str, Any]) -> None:
        """Show that the folder is being written, unless it is whole and stays so until the commit."""
        if not self.place.suffix:
            self.output.save(Manifest(self._kind, State.WRITING, self._inputs, job))

    def commit(self, job: dict[str, Any], shards: Collection[str]) -> None:
        """Finish a folder with exactly these shards."""
        stale = self.in_place - set(shards)
        check_unchanged(self.path / name for name in stale)
        # A killed worker leaves the file that it was writing.
        names = paths.names(self.path)
        drafts = {name for name in names if name.startswith((".part-", "._")) and name.endswith(".tmp")}
        manifest = Manifest(self._kind, State.MOVING, self._inputs, job, dict.fromkeys(shards, ANY_CONTENT))
        self.output.commit(manifest, self.staged & set(shards), stale | drafts)

    def commit_file(self, job: dict[str, Any]) -> None:
        """Finish a file, which has been staged under its own name."""
        files = {self.path.name: contents.whole(self.staging / self.path.name)}
        self.check_replaceable()
        self.output.commit(Manifest(self._kind, State.MOVING, self._inputs, job, files), files, ())


def check_unchanged(shards: Iterable[AnyPath]) -> None:
    """Refuse to go on if another program has rewritten one of these shards.

    Such a program drops the footer's totals, or reads them into the Arrow schema and writes them there.
    """

    def check(shard: AnyPath) -> None:
        with suppress(OSError, pa.ArrowException), shard.open("rb") as file:
            footer = pq.read_metadata(file).metadata or {}
            is_in_schema = TOTALS_KEY in base64.b64decode(footer.get(b"ARROW:schema", b""))
            if TOTALS_KEY in footer and (not is_in_schema or upgrade.has_totals_in_schema(footer)):
                return
        raise ConfigError(
            f"{shard} has been changed since propray wrote it, so it is neither replaced nor filtered. "
            "Move it away and tag again, or name another output."
        )

    for_each(check, shards)
