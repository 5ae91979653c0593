from collections import Counter

import pytest

from propray import Record, Span
from propray.gold.splits import Grouping, can_spare, split, split_by_class

BY_DOCUMENT = Grouping()
ROWS = [Record(f"row{n}", f"Text {n}.", doc_id=f"doc{n // 3}") for n in range(4500)]


def test_splits_go_by_document_and_adding_gold_moves_none():
    before, after = split(ROWS[:3000], 0, 0.1, 0.2, BY_DOCUMENT), split(ROWS, 0, 0.1, 0.2, BY_DOCUMENT)
    assert sum(len({row.doc_id for row in side}) for side in after) == 1500
    assert all(side[: len(old)] == old for old, side in zip(before, after, strict=True))
    assert [round(len(side) / len(ROWS), 1) for side in after] == [0.7, 0.1, 0.2]
    assert split(ROWS, 0, 0.1, 0, BY_DOCUMENT)[1] == after[1] != split(ROWS, 1, 0.1, 0.2, BY_DOCUMENT)[1]


def rows_of(sizes):
    return [
        Record(f"{label}-{n}", f"Text {label}-{n}.", label=str(label))
        for label, size in enumerate(sizes)
        for n in range(size)
    ]


def test_dev_gets_its_share_of_each_class_and_training_keeps_a_class_of_one():
    rows = rows_of([1000, 100, 20, 1])
    train, dev = split_by_class(rows, 0, 0.1, BY_DOCUMENT)
    assert Counter(row.label for row in dev) == {"0": 100, "1": 10, "2": 2}
    assert sorted(row.id for row in [*train, *dev]) == sorted(row.id for row in rows)
    assert dev != split_by_class(rows, 1, 0.1, BY_DOCUMENT)[1]


def test_a_document_stays_whole_and_counts_towards_its_rarest_class():
    rows = [
        Record(
            f"{n}-{part}",
            f"Text {n}.",
            doc_id=str(n),
            spans=[Span(0, 4, "rare" if part and n < 10 else "common")],
        )
        for n in range(200)
        for part in range(2)
    ]
    train, dev = split_by_class(rows, 0, 0.2, BY_DOCUMENT)
    assert not {row.doc_id for row in train} & {row.doc_id for row in dev}
    assert Counter(row.spans[0].label for row in dev) == {"rare": 2, "common": 78}


@pytest.mark.parametrize(
    ("sizes", "spared"),
    [
        ([10] * 4, []),
        ([20] * 6, []),
        ([10] * 77, []),
        ([995, 5], []),
        ([75, 75], ["test"]),
        ([2498, 2498, 2, 2], ["dev", "test"]),
        ([20] * 77, ["dev", "test"]),
        ([250, 250], ["dev", "test"]),
    ],
)
def test_gold_can_spare_splits_only_if_its_typical_class_can(sizes, spared):
    assert [role for role in ("dev", "test") if can_spare(role, rows_of(sizes), BY_DOCUMENT)] == spared


def test_many_small_classes_together_still_give_dev_its_share():
    train, dev = split_by_class(rows_of([3] * 20), 0, 0.1, BY_DOCUMENT)
    assert len(dev) == 6 and len({row.label for row in train}) == 20
