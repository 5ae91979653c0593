import csv
import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from propray import DataError, Record, Span
from propray.formats import read_labelled
from propray.formats.annotations.offsets import parse_spans
from propray.recipe.data import Source
from propray.records import from_table, to_table
from tests.toy import BAD_LINES, GOOD, marked, write_jsonl

AWKWARD = "\ufeffTitle\r\n😀 cafe\u0301 of vile crooks\r\n"
START = AWKWARD.index("vile")
ROW = {"id": "a", "text": AWKWARD, "spans": [{"start": START, "end": START + 11}], "site": "x"}


def read(path, **options):
    return read_labelled(Source(path=str(path), **options))


@pytest.mark.parametrize("name", ["a.jsonl", "A.JSONL.GZ", "a.parquet", "a.csv"])
def test_offsets_survive_a_mark_crlf_an_emoji_and_an_accent(tmp_path, name):
    path = tmp_path / name
    if name == "a.parquet":
        pq.write_table(pa.Table.from_pylist([ROW]), path)
    elif name == "a.csv":
        with path.open("w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file).writerows([ROW, {**ROW, "spans": json.dumps(ROW["spans"])}.values()])
    else:
        data = ("\ufeff" + json.dumps(ROW, ensure_ascii=False) + "\r\n\r\n").encode()
        path.write_bytes(gzip.compress(data) if name.endswith("GZ") else data)
    (record,) = read(path)
    assert (record.id, record.text, marked(record), record.columns) == (
        "a",
        AWKWARD,
        ["vile crooks"],
        {"site": "x"},
    )


def test_a_folder_of_text_is_read_exactly_with_paths_as_ids(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/a.txt").write_bytes(AWKWARD.encode())
    (tmp_path / ".hidden.txt").write_text("no")
    assert read(tmp_path) == [Record("sub/a.txt", AWKWARD)]


def test_a_folder_of_mixed_formats_is_refused_until_one_is_named(tmp_path):
    (tmp_path / "README.txt").write_text("about")
    write_jsonl(tmp_path / "a.jsonl", [{"text": "one"}])
    with pytest.raises(DataError, match=r"mixes formats.*--format"):
        read(tmp_path)
    assert read(tmp_path, format="jsonl") == [Record("a.jsonl:1", "one")]


def test_null_spans_differ_from_no_spans_and_labels_on_equal_offsets_are_kept(tmp_path):
    rows = [
        {"text": "abc"},
        {"text": "abc", "spans": []},
        {"Text": "abc", "Spans": [[0, 3, "A"], [0, 3, "B"]]},
    ]
    records = read(write_jsonl(tmp_path / "a.jsonl", rows))
    assert [record.spans for record in records] == [None, (), (Span(0, 3, "A"), Span(0, 3, "B"))]
    assert from_table(to_table(records)) == records


@given(
    st.text("ab 😀\u0301", max_size=10), st.text("ab😀", min_size=1, max_size=5), st.text("ab 😀", max_size=5)
)
def test_utf16_offsets_give_the_annotated_words(before, inside, after):
    start, end = (len(text.encode("utf-16-le")) // 2 for text in (before, before + inside))
    assert parse_spans([[start, end]], before + inside + after, "utf16") == [
        Span(len(before), len(before + inside))
    ]


@pytest.mark.parametrize("text", ["😀😀 vile", "😀😀 vile crooks"])
def test_undeclared_utf16_offsets_are_named_as_the_cause(tmp_path, text):
    path = write_jsonl(tmp_path / "a.jsonl", [{"text": text, "spans": [[5, 9]]}])
    with pytest.raises(DataError, match=r"(?s)a.jsonl line 1: span 5-9.*UTF-16"):
        read(path)
    assert marked(read(path, offsets="utf16")[0]) == ["vile"]


@pytest.mark.parametrize(
    ("spans", "message"),
    [
        ([[2, 9]], r"ends past the text \(4 characters"),
        ([[2, 2]], "holds no text"),
        ([[-1, 2]], "holds no text"),
        ("x", "cannot read"),
        ([{"start": 1}], "cannot read"),
        ([[0.5, 2]], "cannot read"),
    ],
)
def test_a_bad_span_stops_with_file_and_line(tmp_path, spans, message):
    path = write_jsonl(tmp_path / "gold.jsonl", [{"text": "fine"}, {"text": "text", "spans": spans}])
    with pytest.raises(DataError, match=f"gold.jsonl line 2: .*{message}"):
        read(path)


def test_an_id_that_comes_twice_in_gold_names_both_lines(tmp_path):
    with pytest.raises(DataError, match=r"line 2: the id 'a' is also at .*line 1"):
        read(write_jsonl(tmp_path / "a.jsonl", [ROW, ROW]))


@pytest.mark.parametrize("reason", BAD_LINES)
def test_a_bad_row_stops_gold_with_file_and_line(tmp_path, reason):
    (tmp_path / "gold.jsonl").write_bytes(GOOD + BAD_LINES[reason])
    with pytest.raises(DataError, match=f"gold.jsonl line 2: .*{reason}"):
        read(tmp_path / "gold.jsonl")


@pytest.mark.parametrize("separator", ",;\t")
def test_a_large_table_with_a_title_and_quoted_line_breaks_is_read_exactly(tmp_path, separator):
    texts = [
        "NA",
        "null",
        "",
        "007",
        *(f'Row {n}, "quoted";\r\nnext\tline\n' + "x" * 500 for n in range(5000)),
    ]
    with (tmp_path / "a.csv").open("w", newline="") as file:
        rows = [["My export"], [], ["ID", " Text"], *enumerate(texts), ["", ""]]
        csv.writer(file, delimiter=separator).writerows(rows)
    assert (tmp_path / "a.csv").stat().st_size > 2_000_000
    assert read(tmp_path / "a.csv") == [Record(str(n), text) for n, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("id,body\n1,a\n", "--text-column"),
        ('id,text\n1,"a\nb"\n2,c,d\n', "line 4: 3 cells"),
        ('id,text\n1,"a\n2,b\n', "line 2: .*quote"),
    ],
)
def test_a_broken_table_names_the_cause(tmp_path, data, message):
    (tmp_path / "a.csv").write_text(data)
    with pytest.raises(DataError, match=message):
        read(tmp_path / "a.csv")
