"""Reads the gold and gives it its three roles."""

from dataclasses import dataclass

from propray import formats, progress
from propray.corpus.splits import part_of, split
from propray.errors import ConfigError, DataError
from propray.recipe.schema import Data, Source
from propray.records import Record
from propray.store.files import digest


@dataclass(frozen=True)
class Split:
    records: list[Record]
    digest: str
    """Of all that training or scoring can see, and so not of the file's name or format."""

    @classmethod
    def of(cls, records: list[Record]) -> "Split":
        content = [
            (record.text, record.lang, [(span.start, span.end, span.label) for span in record.spans or ()])
            for record in records
        ]
        return cls(records, digest(content))

    @property
    def documents_digest(self) -> str:
        return digest([record.doc_id for record in self.records])


@dataclass(frozen=True)
class Gold:
    train: Split
    dev: Split
    test: Split | None
    dev_selected: bool
    """Whether test documents also picked the model, which flatters the test score."""


def read_gold(data: Data) -> Gold:
    if data.train is None:
        raise ConfigError("The recipe names no gold. Add --set data.train=PATH, or data.train in the file.")
    if data.pick_on_test and not (data.test or data.dev):
        raise ConfigError(
            "This recipe picks on the test set. Add --set data.test=PATH or data.pick_on_test=false."
        )
    given_test = _annotated(data.test) if data.test else None
    given_dev = _annotated(data.dev) if data.dev else given_test if data.pick_on_test else None
    train, dev, test = split(
        _annotated(data.train),
        data.seed,
        0 if given_dev else data.dev_share,
        0 if given_test else data.test_share,
    )
    train, dev, test = part_of(train, data.seed, data.train_share), given_dev or dev, given_test or test

    roles = {"train": train, "dev": dev} | ({"test": test} if test or data.test_share else {})
    for role, records in roles.items():
        if not any(record.spans for record in records):
            remedy = f"raise data.{role}_share"
            if role == "train" and data.train_share == 1:
                remedy = "lower data.dev_share and data.test_share"
            raise DataError(
                f"{data.train}: splitting by document leaves no span in {role} ({len(records)} rows). "
                f"Add gold, {remedy}, or name data.dev and data.test yourself."
            )
    for role, source in (("dev", data.dev), ("test", data.test)):
        if source and (shared := _shared(train, roles[role])):
            raise DataError(
                f"{source}: {len(shared)} of its rows, such as {shared[0]!r}, are also in data.train, so the "
                f"{role} score would be on trained labels. Remove them from one side, or unset data.{role}."
            )
    return Gold(Split.of(train), Split.of(dev), Split.of(test) if test else None, bool(_shared(dev, test)))


def _annotated(source: Source) -> list[Record]:
    records = formats.read_labelled(source)
    annotated = [record for record in records if record.spans is not None]
    if not any(record.spans for record in annotated):
        raise DataError(
            f"{source} holds no spans ({len(records)} rows). Gold rows look like "
            '{"text": "...", "spans": [{"start": 0, "end": 5}]}, with [] where nothing was found.'
        )
    if len(annotated) < len(records):
        progress.warn(
            f"{source}: {len(records) - len(annotated):,} rows have no `spans` and are left out. "
            "Write [] for a row that was annotated and holds nothing."
        )
    return annotated


def _shared(left: list[Record], right: list[Record]) -> list[str]:
    # Two files may both number their rows from 0, so an id alone does not make a document the same.
    seen = {(record.doc_id, record.text) for record in left}
    return [record.id for record in right if (record.doc_id, record.text) in seen]
