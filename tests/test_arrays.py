import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from propray import Record, Span
from propray.arrays import Ragged
from propray.record_columns import Spans
from propray.records import merge_spans, to_table
from propray.training.examples import ExampleFiles, write_examples

ROWS = st.lists(st.lists(st.sampled_from([0.0, 0.0, 0.0, 0.0, 0.5, 1.0]), max_size=6), min_size=1, max_size=5)
SPANS = st.builds(
    lambda start, length, label, score: Span(start, start + length, label, score),
    st.integers(0, 20),
    st.integers(1, 6),
    st.sampled_from("AB"),
    st.sampled_from([0.25, 0.5, 1.0]),
)


def ragged(rows):
    return Ragged.from_lengths(
        np.array([value for row in rows for value in row], np.float32), list(map(len, rows))
    )


@given(st.lists(ROWS, min_size=1, max_size=3), st.data())
def test_stored_examples_come_back_in_any_order_whether_sparse_or_not(tmp_path_factory, files, data):
    folder, rows = tmp_path_factory.mktemp("examples"), [row for file in files for row in file * 2]
    for number, file in enumerate(files):
        group = {"input_ids": Ragged.from_table(np.ones((len(file), 1), np.int32)), "probs": ragged(file)}
        write_examples([group, group], folder / str(number))
    wanted = data.draw(st.lists(st.integers(0, len(rows) - 1), min_size=1))
    found = ExampleFiles(sorted(folder.iterdir())).take(wanted)["probs"]
    assert [found.row(index).tolist() for index in range(len(wanted))] == [rows[index] for index in wanted]


@given(st.lists(st.lists(SPANS, max_size=6), max_size=3), st.integers(-1, 4))
def test_spans_merge_on_arrays_as_they_do_in_a_record(per_record, gap):
    table = to_table(Record("r", "x" * 30, spans=spans) for spans in per_record)
    merged = (
        Spans.from_arrow(table["spans"], list("AB")).merged(gap).to_arrow(len(table), list("AB")).to_pylist()
    )
    for found, spans in zip(merged, per_record, strict=True):
        assert {Span(**span) for span in found} == set(merge_spans(spans, gap))
        assert [span["start"] for span in found] == sorted(span["start"] for span in found)
