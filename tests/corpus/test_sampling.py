from propray import Record
from propray.corpus.pool import iteration_shards, write_pool
from propray.corpus.splits import split

ROWS = [Record(f"row{n}", f"Text {n}.", doc_id=f"doc{n // 3}") for n in range(4500)]


def test_splits_go_by_document_and_adding_gold_moves_none():
    before, after = split(ROWS[:3000], 0, 0.1, 0.2), split(ROWS, 0, 0.1, 0.2)
    assert sum(len({row.doc_id for row in side}) for side in after) == 1500
    assert all(side[: len(old)] == old for old, side in zip(before, after, strict=True))
    assert [round(len(side) / len(ROWS), 1) for side in after] == [0.7, 0.1, 0.2]
    assert split(ROWS, 0, 0.1, 0)[1] == after[1] != split(ROWS, 1, 0.1, 0.2)[1]


def ids(folder, iteration, rows):
    return [
        row.id for shard in iteration_shards(folder, 4500, iteration, 3, rows, 400) for row in shard.read()
    ]


def test_iterations_get_fresh_rows_and_a_larger_set_starts_with_the_smaller(tmp_path):
    assert write_pool(ROWS, "sentence", 0, tmp_path) == 4500
    assert len({row for iteration in (1, 2, 3) for row in ids(tmp_path, iteration, 1500)}) == 4500
    assert ids(tmp_path, 2, 1000)[:500] == ids(tmp_path, 2, 500)
    assert len(set(ids(tmp_path, 3, 4500))) == 4500


def test_the_order_follows_the_seed_and_not_the_input(tmp_path):
    orders = []
    for rows, seed in ((ROWS, 0), (ROWS[::-1], 0), (ROWS, 1)):
        write_pool(rows, "sentence", seed, tmp_path)
        orders.append(ids(tmp_path, 1, 50))
    assert orders[0] == orders[1] != orders[2]
