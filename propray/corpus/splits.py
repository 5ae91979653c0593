"""Splits gold by document."""

import hashlib
from collections.abc import Sequence

from propray.records import Record


def stable_hash(name: str, seed: int, purpose: str) -> int:
    """64 bits that depend on the arguments alone, and are unrelated between purposes."""
    return int.from_bytes(hashlib.blake2b(f"{purpose}/{seed}/{name}".encode(), digest_size=8).digest())


def part_of(records: Sequence[Record], seed: int, share: float) -> list[Record]:
    """That share of the documents, and at least one. A larger share holds the smaller one."""
    documents = sorted(
        {record.doc_id for record in records}, key=lambda name: stable_hash(name, seed, "part")
    )
    kept = set(documents[: max(1, round(share * len(documents)))])
    return [record for record in records if record.doc_id in kept]


def split(
    records: Sequence[Record], seed: int, dev_share: float, test_share: float
) -> tuple[list[Record], list[Record], list[Record]]:
    """Train, dev and test, with shares that are met on average.

    A document's side depends on its own id alone, so adding gold moves nothing. Dev and test come from
    opposite ends of the hash range, so the share of one does not move the other.
    """
    train: list[Record] = []
    dev: list[Record] = []
    test: list[Record] = []
    for record in records:
        position = stable_hash(record.doc_id, seed, "split") / 2**64
        side = dev if position < dev_share else test if position > 1 - test_share else train
        side.append(record)
    return train, dev, test
