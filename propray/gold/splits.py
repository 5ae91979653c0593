"""Cuts gold into splits, folds and parts, by hashes of its ids."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from propray.records import Record
from propray.text.hashing import stable_hash


def part_of(records: Sequence[Record], seed: int, share: float) -> list[Record]:
    """That share of the documents, and at least one. A larger share holds the smaller one."""
    documents = sorted(
        {record.doc_id for record in records}, key=lambda name: stable_hash(name, seed, "part")
    )
    kept = set(documents[: max(1, round(share * len(documents)))])
    return [record for record in records if record.doc_id in kept]


def split(
    records: Sequence[Record], seed: int, dev_share: float, test_share: float, by: str = "document"
) -> tuple[list[Record], list[Record], list[Record]]:
    """Train, dev and test, with shares that are met on average.

    A document's side depends on its own id alone, so adding gold moves nothing. Dev and test come from
    opposite ends of the hash range, so the share of one does not move the other.
    """

    def side(name: str) -> int:
        position = stable_hash(name, seed, "split") / 2**64
        return 1 if position < dev_share else 2 if position > 1 - test_share else 0

    train, dev, test = _dealt(records, by, side, 3)
    return train, dev, test


def fold(records: Sequence[Record], seed: int, folds: int, number: int, by: str) -> list[list[Record]]:
    """The other folds, and this one."""
    return _dealt(records, by, lambda name: stable_hash(name, seed, "fold") % folds == number, 2)


def one_version_each(records: Sequence[Record], seed: int, part: int) -> list[Record]:
    """Of each document's rows, which are its translations, the one that belongs to this part.

    Documents take the languages in turn within each class, so that a part has even shares of them, and over
    as many parts as there are languages every row comes once.
    """
    documents: dict[str, list[Record]] = {}
    for record in records:
        documents.setdefault(record.doc_id, []).append(record)
    order = sorted(
        documents.values(), key=lambda own: (own[0].classes, stable_hash(own[0].doc_id, seed, "parts"))
    )
    return [
        sorted(versions, key=lambda one: (one.lang or "", one.id))[(turn + part) % len(versions)]
        for turn, versions in enumerate(order)
    ]


def _dealt(records: Sequence[Record], by: str, side: Callable[[str], int], sides: int) -> list[list[Record]]:
    """By span, a record goes to each side that has any of its spans, with only those."""
    dealt: list[list[Record]] = [[] for _ in range(sides)]
    for record in records:
        if by != "span":
            dealt[side(record.doc_id if by == "document" else record.id)].append(record)
            continue
        homes = [(side(f"{record.id}/{span.start}-{span.end}"), span) for span in record.spans or ()]
        for home in sorted({home for home, _ in homes}):
            dealt[home].append(replace(record, spans=[span for own, span in homes if own == home]))
    return dealt
