"""A folder of Parquet shards with the marker that says whose they are, and whether they are all there."""

import re
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import pyarrow as pa

from propray import paths, progress
from propray.errors import ConfigError, first_few
from propray.formats.finished import MARKER
from propray.inference.shards import read_totals
from propray.paths import AnyPath
from propray.records import FORMAT
from propray.store.files import read_json, write_json

T = TypeVar("T")
_SHARD = re.compile(r"part-\d{6}-[0-9a-f]{8}-\d{6}\.parquet")
_THREADS = 16


class ShardFolder:
    """The state of such a folder, from one listing. Only the folder's sole writer may change it.

    Shards that are to replace a whole output are first written to `spool`, so that a command which fails or
    is killed leaves that output as it was.
    """

    def __init__(self, path: AnyPath) -> None:
        self.path, self.spool = path, path / "_spool"
        self._names = paths.names(path)
        self.marker: dict[str, Any] = read_json(path / MARKER) if MARKER in self._names else {}
        if self.marker.get("format", FORMAT) != FORMAT:
            raise ConfigError(
                f"{path} has format {self.marker['format']}, and this propray writes {FORMAT}. Upgrade it."
            )
        self.shards = shards_among(self._names) if self.marker else set()
        """The names of the shards that are in place."""

    @property
    def is_finished(self) -> bool:
        return "summary" in self.marker

    def check_is_ours(self) -> None:
        """Refuse a folder with files that `tag` has never written to, and name other files in one it has."""
        others = sorted(name for name in self._names - self.shards if not name.startswith(("_", ".")))
        if others and not self.marker:
            raise ConfigError(
                f"{self.path} exists and was not written by `propray tag`. Name another output."
            )
        if tables := [name for name in others if name.endswith(".parquet")]:
            progress.warn(f"`propray tag` did not write {first_few(tables)} in {self.path}, and leaves it.")

    def save_marker(self, marker: dict[str, Any]) -> None:
        self.marker = {**marker, "format": FORMAT}
        write_json(self.path / MARKER, self.marker)

    def switch_to(self, marker: dict[str, Any], wanted: Collection[str]) -> None:
        """Mark the folder as unfinished, remove the shards that are not `wanted`, and move in the spooled."""
        self.save_marker({key: value for key, value in marker.items() if key != "summary"})
        for_each(lambda name: (self.path / name).unlink(missing_ok=True), self.shards - set(wanted))
        arrivals = paths.names(self.spool) & set(wanted)
        for_each(lambda name: paths.move(self.spool / name, self.path / name), arrivals)
        self.shards = (self.shards & set(wanted)) | arrivals

    def finish(self, summary: dict[str, Any]) -> None:
        self.save_marker({**self.marker, "summary": summary})
        self.remove_temporary_files()

    def remove_temporary_files(self) -> None:
        """Remove the spool, and the partly written files that killed processes left."""
        paths.remove_tree(self.spool)
        for name in paths.names(self.path):
            if name.startswith((".part-", "._")) and name.endswith(".tmp"):
                (self.path / name).unlink(missing_ok=True)


def check_unchanged(shards: Iterable[AnyPath]) -> None:
    """Refuse to go on if another program has rewritten one of these shards, and so lost its totals."""

    def check(shard: AnyPath) -> None:
        try:
            read_totals(shard)
        except (KeyError, TypeError, OSError, pa.ArrowException):
            raise ConfigError(
                f"{shard} has been changed since propray wrote it, so it is neither replaced nor cut. "
                "Move it away and tag again, or name another output."
            ) from None

    for_each(check, shards)


def shard_name(bundle: str, index: int) -> str:
    """Return the name of a shard. That of a bundle is its number and a digest, such as `000012-0123abcd`."""
    return f"part-{bundle}-{index:06}.parquet"


def shards_among(names: Iterable[str]) -> set[str]:
    return set(filter(_SHARD.fullmatch, names))


def for_each(action: Callable[[T], object], items: Iterable[T]) -> None:
    """Do something to many files. In S3 each takes a request, so several are under way at once."""
    with ThreadPoolExecutor(_THREADS) as threads:
        for _ in threads.map(action, items):
            pass
