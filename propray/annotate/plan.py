"""Divides the input into ranges that workers read for themselves, and records how far each has come.

A range stays valid while all its files are unchanged. So a new file costs only its own tagging, and a changed
or removed file costs the tagging of its ranges.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, Self

from pydantic import TypeAdapter

from propray import paths
from propray.formats.annotations.prob_columns import Prediction
from propray.formats.blocks import BlockReader, Slice
from propray.formats.corpus import RowCounts
from propray.formats.files.discovery import Part
from propray.formats.input_columns import InputColumns
from propray.inference.shards import Totals
from propray.recipe.data import Source
from propray.recipe.values import Unit
from propray.store import contents
from propray.store.files import digest

_MAX_FILES_IN_RANGE = 2000
_adapter: Any = functools.cache(TypeAdapter)


@dataclass(frozen=True)
class InputSettings:
    """How the input becomes the rows that the model gets."""

    source: Source
    input_columns: InputColumns
    unit: Unit

    def reader(self, max_rejected: float = 1, rejects: IO[str] | None = None) -> BlockReader:
        """Return a reader. A limit suits only the input's start, as later runs of bad rows say little."""
        return BlockReader(self.source, self.input_columns, max_rejected, rejects)


@dataclass
class Range:
    """Some whole files, or a slice of one, which a worker reads in one go and writes as shards."""

    name: str
    """A name that sorts in the order of tagging, and identifies the rows and how they were tagged."""
    files: list[str]
    """The signatures of the input files."""
    samples: list[str]
    """A digest of some bytes of each file. A range without these is taken to match any content."""
    expected_rows: int
    """The number of rows, which may be an estimate."""
    within: Slice = field(default_factory=Slice)
    shards: dict[int, str] = field(default_factory=dict)
    """The name of each shard, by the number of the range's good rows that come before it, in order."""
    row_counts: RowCounts | None = None
    """The counts of good and bad rows, or None until the range has been read to its end."""
    columns: list[list[str]] = field(default_factory=list)
    """The types of the other columns, as `Columns.dump` returns them."""
    totals: Totals | None = None
    """The sum of the shards' totals, which saves reading their footers."""


@dataclass
class Job:
    """What the manifest of any output of `tag` says of its rows."""

    model: str
    """The digest of the model."""
    predictions: dict[str, Prediction]
    models: list[str] = field(default_factory=list)
    """The folders from which the model was read."""
    summary: dict[str, Any] = field(default_factory=dict)
    """The totals of the rows that the output holds, once it is finished."""

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        return _adapter(cls).validate_python(stored)

    def stored(self) -> dict[str, Any]:
        return _adapter(type(self)).dump_python(self, mode="json")


@dataclass
class Plan(Job):
    """How an input is tagged, and how far the work has come."""

    precision: str = ""
    settings: str = ""
    """The digest of everything but the input's files that the predictions depend on."""
    reading: InputSettings | None = None
    ranges: list[Range] = field(default_factory=list)

    @property
    def shards(self) -> list[str]:
        return [name for one in self.ranges for name in one.shards.values()]


class InputFiles:
    """The parts of the input as they are now, by their signatures, each with a sample of its bytes."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = {part.signature: part for part in parts}
        self.samples = {
            part.signature: "" if part.format == "datasets" else contents.sample(paths.to_path(part.path))
            for part in parts
        }

    def hold(self, one: Range) -> bool:
        """Return whether all the range's files are still there, and unchanged."""
        samples = [self.samples.get(signature) for signature in one.files]
        return None not in samples and one.samples in ([], samples)

    def parts_of(self, one: Range) -> list[Part]:
        return [self.parts[signature] for signature in one.files]


Slices = Mapping[str, Sequence[tuple[Slice, int]]]
"""The slices of each file with their expected rows, by its signature. Most files are one slice."""


def new_ranges(
    files: InputFiles, slices: Slices, rows_in_range: int, key: str, first_number: int
) -> list[Range]:
    """Return the ranges of the files in `slices`. Consecutive small files share one."""
    ranges = []
    for number, (signatures, within, rows) in enumerate(_groups(slices, rows_in_range), first_number):
        samples = [files.samples[signature] for signature in signatures]
        name = f"{number:06}-{digest(key, signatures, samples, within)[:8]}"
        ranges.append(Range(name, signatures, samples, rows, within))
    return ranges


def range_of(shard: str) -> str:
    return shard.removeprefix("part-").rpartition("-")[0]


def _groups(slices: Slices, rows_in_range: int) -> Iterator[tuple[list[str], Slice, int]]:
    group: list[str] = []
    total = 0
    for signature, own in slices.items():
        rows = own[0][1]
        if group and (len(own) > 1 or total + rows > rows_in_range or len(group) == _MAX_FILES_IN_RANGE):
            yield group, Slice(), total
            group, total = [], 0
        if len(own) > 1:
            yield from (([signature], within, count) for within, count in own)
        else:
            group.append(signature)
            total += rows
    if group:
        yield group, Slice(), total
