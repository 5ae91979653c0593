import csv
import json
import tempfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from propray import Record, Span
from propray.formats import read_labelled
from propray.formats.files.writing import save
from propray.recipe.data import Source
from tests import toy

NAMES = {
    "a.jsonl": "jsonl",
    "a.json": "json",
    "a.parquet": "parquet",
    "a.csv": "csv",
    "a.tsv": "csv",
    "a.xlsx": "xlsx",
    "a.conll": "conll",
    "studio.json": "label-studio",
    "doccano.jsonl": "doccano",
    "prodigy.jsonl": "prodigy",
    "brat": "brat",
}
WORDS = st.sampled_from(
    ["a", "Ünï", "😀", "=1+1", "#", '"', "'", ";", ",", "O", "e\u0301", "_x000D_", "NA", "007", "\\n"]
)
GAPS = st.sampled_from([" ", "", "  ", "\n", "\r\n", "\t", "\u00a0"])


@st.composite
def documents(draw):
    text, spans = draw(GAPS), []
    for label in draw(st.lists(st.sampled_from(["", "PER", "a,b", None]), min_size=1, max_size=5)):
        words = draw(WORDS) + draw(st.sampled_from(["", draw(GAPS) + draw(WORDS)]))
        if label != "":
            spans.append(Span(len(text), len(text) + len(words), label))
        text += words + draw(GAPS)
    return text, spans


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=40)
@given(st.lists(documents(), min_size=1, max_size=3))
def test_a_round_trip_keeps_every_spans_text_and_label(name, drawn):
    records = [Record(f"r{number}", text, spans=spans) for number, (text, spans) in enumerate(drawn)]
    with tempfile.TemporaryDirectory() as folder:
        save(records, Path(folder, name), NAMES[name], predicted=False)
        offsets = "utf16" if NAMES[name] == "doccano" else "codepoints"
        back = read_labelled(Source(path=f"{folder}/{name}", offsets=offsets))
    if name != "a.conll":
        assert back == records
    for ours, theirs in zip(back, records, strict=True):
        assert [words.split() for words in toy.marked(ours)] == [
            words.split() for words in toy.marked(theirs)
        ]
        assert [span.label for span in ours.spans] == [span.label for span in theirs.spans]


def test_what_a_format_cannot_hold_is_reported(command, tmp_path):
    rows = [
        {"text": "New York  Times", "spans": [[0, 15, "ORG"], [0, 8, "LOC"]], "site": "x"},
        {"text": "Unread"},
    ]
    toy.write_jsonl(tmp_path / "in.jsonl", rows)
    code, out, _ = command("convert", "in.jsonl", "out.conll")
    assert code == 0 and all(
        word in out for word in ("column site", "overlapping", "spacing", "not annotated")
    )
    assert (tmp_path / "out.conll").read_text() == "New\tB-ORG\nYork\tI-ORG\nTimes\tI-ORG\n\n"
    code, _, error = command("convert", "in.jsonl", "out.conll")
    assert code == 2 and "exists" in error
    toy.write_jsonl(tmp_path / "long.jsonl", [{"text": "x" * 40_000}])
    assert (
        "32,767" in command("convert", "long.jsonl", "out.xlsx")[2] and not (tmp_path / "out.xlsx").exists()
    )


def test_text_that_looks_like_a_formula_stays_text_in_spreadsheets(command, tmp_path):
    toy.write_jsonl(tmp_path / "in.jsonl", [{"text": "=SUM(A1)"}, {"text": "'=own quote"}])
    for name in ("out.csv", "out.xlsx"):
        assert command("convert", "in.jsonl", name)[0] == 0
        assert [one.text for one in read_labelled(Source(path=str(tmp_path / name)))] == [
            "=SUM(A1)",
            "'=own quote",
        ]
    assert "'=SUM(A1)" in list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))[1]
    assert {
        cell.data_type for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active for cell in row
    } == {"s"}


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.json"])
def test_tag_writes_any_format_that_a_name_gives(command, toy_result, tmp_path, name):
    toy.write_jsonl(tmp_path / "in.jsonl", [{"text": "the vile crooks met", "site": "x"}])
    assert command("tag", "in.jsonl", name, "--model", toy_result.model, "--backend=local")[0] == 0
    (record,) = read_labelled(Source(path=str(tmp_path / name)))
    assert toy.marked(record) == ["vile crooks"] and record.columns == {"site": "x"}


def test_check_tells_a_repeated_span_from_an_overlap(command, tmp_path):
    toy.write_jsonl(tmp_path / "g.jsonl", [{"text": "Lima is far", "spans": [[0, 4, "LOC"]] * 2}])
    found = json.loads(command("check", "g.jsonl", "--json")[1])
    assert [one["what"] for one in found["problems"]] == ["a span is given twice"]


def test_check_gives_each_problem_with_its_line_and_an_example(command, tmp_path):
    train = [
        {"text": "Lima is far", "spans": [[0, 4, "LOC"]]},
        {"text": "New York Times", "spans": [[0, 14, "ORG"], [0, 7, "loc"]]},
        {"text": "Lima  is far", "spans": []},
    ]
    toy.write_jsonl(tmp_path / "train.jsonl", train)
    toy.write_jsonl(tmp_path / "test.jsonl", [{"text": "lima is far", "spans": [[0, 5, "LOC"]]}])
    found = json.loads(command("check", "train.jsonl", "test.jsonl", "--json")[1])
    assert {one["what"]: one["place"].rpartition("/")[2] for one in found["problems"]} == {
        "a span cuts a word": "train.jsonl line 2",
        "spans overlap": "train.jsonl line 2",
        "labels differ only in case or spacing": "train.jsonl line 2",
        "a text comes twice, with different spans": "train.jsonl line 3",
        "a span has white space at its edge": "test.jsonl line 1",
        "a text of train.jsonl is also in test.jsonl": "test.jsonl line 1",
    }
    assert found["labels"] == {"LOC": 3, "ORG": 1} and found["text_lengths"]["longest"] == 14
    assert "[New Yor]k Times" in command("check", "train.jsonl")[1]


def test_brat_keeps_every_text_whose_id_makes_the_same_file_name(command, tmp_path):
    ids = ["a_-2", "a?", "a!"]
    toy.write_jsonl(tmp_path / "in.jsonl", [{"id": name, "text": name, "spans": []} for name in ids])
    assert command("convert", "in.jsonl", "out", "--to", "brat")[0] == 0
    assert sorted(path.read_text() for path in (tmp_path / "out").glob("*.txt")) == sorted(ids)
