"""Reading in Arrow gives what the row-by-row reader gives."""

import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from propray import DataError
from propray.api.inputs import source_of
from propray.formats import blocks
from propray.formats.blocks import BlockReader, Slice
from propray.formats.corpus import RowCounts, read_corpus
from propray.formats.files import discovery
from propray.formats.input_columns import InputColumns
from propray.records import from_table

WRITES = [frozenset(), frozenset({"spans"}), frozenset({"label", "labels", "probs", "confidence"})]
VALUES = {
    "id": [["a", "", None], [1, 2], [1.5]],
    "Doc_ID": [["d", "", None], [7], [[1]]],
    "offset": [[0, 5, None], [-1, 3], ["4", "x"]],
    "lang": [["es", "", None], [3]],
    "label": [["x", "", None], [0, 1], [True]],
    "labels": [[["x"], [], None], [[1]]],
    "probs": [[{"x": 0.5}, None], ["no"]],
    "spans": [[[{"start": 0, "end": 1}], None]],
    "confidence": [[0.5, None]],
    "input_label": [["earlier"]],
    "at": [["2020-01-01", "2021-02-03 04:05:06"], [1, 2.5], [2**60, 3]],
    "meta": [[{"a": 1, "b": "x"}, {"a": None, "b": "y"}, None], [{}]],
}
BAD_LINES = [
    "",
    " ",
    "\r",
    "[1]",
    '{"text": null}',
    '{"text": "a"} {"text": "b"}',
    '{"text": "\\ud800"}',
    "{",
]
BAD_LINES += ['{"text": "a", "meta": {"a": 1}}', '{"text": "a", "text": "b"}', '{"Text": "c", "at": 1e400}']


@st.composite
def rows(draw):
    names = draw(st.lists(st.sampled_from(list(VALUES)), unique=True, max_size=4))
    columns = {name: st.sampled_from(draw(st.sampled_from(VALUES[name]))) for name in names}
    return draw(
        st.lists(
            st.fixed_dictionaries({"text": st.text("aé\n", max_size=3), **columns}), min_size=2, max_size=8
        )
    )


def as_written(record, writes):
    """The values of a record that reach an output."""
    row = record.to_dict()
    return {name: value for name, value in row.items() if value is not None and name not in writes}


def assert_read_alike(file, writes, **options):
    source, step, rejects = (
        source_of(file, **options),
        InputColumns(writes=writes),
        [io.StringIO(), io.StringIO()],
    )
    parts, row_counts, reader = discovery.parts(source), RowCounts(), BlockReader(source, step, 1, rejects[0])
    found = [record for _, table in reader.tables(parts, Slice()) for record in from_table(table)]
    wanted = [record for _, record in read_corpus(parts, source, 1, row_counts, rejects[1], step)]
    assert [as_written(one, writes) for one in found] == [as_written(one, writes) for one in wanted]
    assert reader.row_counts == row_counts and rejects[0].getvalue() == rejects[1].getvalue()


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "_MIN_JSON_BYTES", 0)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 100)
    monkeypatch.setattr(blocks, "_PARQUET_BLOCK_BYTES", 100)
    monkeypatch.setattr(blocks, "_FIRST_BLOCK_ROWS", 2)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    rows(),
    st.sampled_from(WRITES),
    st.lists(st.sampled_from(BAD_LINES), max_size=2),
    st.randoms(use_true_random=False),
)
def test_blocks_give_the_records_and_the_bad_rows_of_the_row_reader(tmp_path, rows, writes, bad_lines, rng):
    lines, options = list(map(json.dumps, rows)), rng.choice([{}, {"lang": "fr"}])
    for line in bad_lines:
        lines.insert(rng.randint(1, len(lines)), line)
    (tmp_path / "in.jsonl").write_text(rng.choice(["\n", "\r\n"]).join(lines), newline="")
    assert_read_alike(tmp_path / "in.jsonl", writes, **options)
    if {} not in (row.get("meta") for row in rows):
        pq.write_table(pa.Table.from_pylist(rows), tmp_path / "in.parquet", row_group_size=3)
        assert_read_alike(tmp_path / "in.parquet", writes, **options)


@pytest.mark.parametrize("name", ["in.jsonl", "in.parquet"])
def test_clean_rows_never_meet_the_row_reader(tmp_path, monkeypatch, name):
    rows = [{"text": f"row {n}", "label": "x", "meta": {"n": n}, "tags": ["a"]} for n in range(30)]
    (folder := tmp_path / "site=web").mkdir()
    if name == "in.jsonl":
        (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        table = pa.Table.from_pylist(rows)
        pq.write_table(table.set_column(1, "label", table["label"].dictionary_encode()), folder / name)
    monkeypatch.setattr(BlockReader, "_row_by_row", None)
    assert_read_alike(tmp_path, WRITES[-1])


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    "options",
    [
        {"id_column": "page.id"},
        {"text_column": "page.body", "id_column": "page.id"},
        {"id_column": "page.parts.0"},
        {"text_column": "chat"},
        {"text_column": "chat.0.content"},
    ],
)
def test_paths_chats_and_partitions_are_read_alike(tmp_path, suffix, options):
    rows = [
        {
            "text": f"Text {n}",
            "page": None if n == 5 else {"id": 10 + n, "body": f"Body {n}", "parts": [f"p{n}"]},
            "chat": [{"role": "user", "content": f"Hello {n}"}],
        }
        for n in range(9)
    ]
    (folder := tmp_path / "source=web").mkdir()
    if suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), folder / "a.parquet")
    else:
        (folder / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert_read_alike(tmp_path, frozenset(), **options)


def test_joined_gzip_files_are_read_whole_and_a_damaged_one_is_named(tmp_path):
    member = gzip.compress("".join(json.dumps({"text": f"row {n}"}) + "\n" for n in range(50)).encode())
    (file := tmp_path / "in.jsonl.gz").write_bytes(member * 2 + b"\0" * 9)
    assert_read_alike(file, WRITES[0])
    for damaged in (member[:-20], member[:30] + b"\xff" * 30 + member[60:], member[:-8] + b"\0" * 8):
        file.write_bytes(damaged)
        with pytest.raises(DataError, match="cut off or damaged"):
            assert_read_alike(file, WRITES[0])


def test_a_row_without_a_partitions_key_gets_its_folders_value(tmp_path):
    for name, row in {"a": {"text": "x", "source": "a"}, "b": {"text": "y"}}.items():
        (folder := tmp_path / f"source={name}").mkdir()
        (folder / "in.jsonl").write_text((json.dumps(row) + "\n") * 3)
    assert_read_alike(tmp_path, WRITES[0])
