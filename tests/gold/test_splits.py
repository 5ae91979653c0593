from propray import Record
from propray.gold.splits import split

ROWS = [Record(f"row{n}", f"Text {n}.", doc_id=f"doc{n // 3}") for n in range(4500)]


def test_splits_go_by_document_and_adding_gold_moves_none():
    before, after = split(ROWS[:3000], 0, 0.1, 0.2), split(ROWS, 0, 0.1, 0.2)
    assert sum(len({row.doc_id for row in side}) for side in after) == 1500
    assert all(side[: len(old)] == old for old, side in zip(before, after, strict=True))
    assert [round(len(side) / len(ROWS), 1) for side in after] == [0.7, 0.1, 0.2]
    assert split(ROWS, 0, 0.1, 0)[1] == after[1] != split(ROWS, 1, 0.1, 0.2)[1]
