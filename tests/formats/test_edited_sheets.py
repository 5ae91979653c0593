"""A review sheet reads back with its own texts and labels after work in a spreadsheet."""

import csv

import pytest

import propray
from propray import formats
from propray.api.inputs import source_of
from propray.formats import gold
from propray.gold.gold import read_gold
from propray.recipe.loading import load_recipe
from tests import toy

TEXTS = ["@bob thanks", "- an item", "'-quoted' by its author", "'plain' quotes", "=1+1"]


def without(name):
    return lambda row: {key: cell for key, cell in row.items() if key != name}


EDITS = {
    "none": dict,
    "inserted": lambda row: {"done by": "Ana"} | row,
    "appended": lambda row: row | {"done by": "Ana"},
    "reversed": lambda row: dict(reversed(row.items())),
    **{f"without {name}": without(name) for name in ("id", "suggested_label", "propray_quoted")},
}


@pytest.mark.parametrize("edit", EDITS)
def test_texts_and_copied_labels_read_back_after_columns_are_edited(tmp_path, edit):
    tagged = [{"text": text, "label": "+1", "probs": {"+1": 0.6, "other": 0.4}} for text in TEXTS]
    propray.export_review(toy.write_jsonl(tmp_path / "tagged.jsonl", tagged), tmp_path / "sheet.csv")
    with (tmp_path / "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [EDITS[edit](row | {"label": row["suggested_label"]}) for row in csv.DictReader(file)]
    with (tmp_path / "edited.csv").open("w", newline="") as file:
        csv.writer(file).writerows([list(rows[0]), *(row.values() for row in rows)])
    records = formats.read_labelled(source_of(tmp_path / "edited.csv"))
    assert sorted((record.text, record.label) for record in records) == [
        (text, "+1") for text in sorted(TEXTS)
    ]


def test_an_apostrophe_that_is_not_listed_belongs_to_the_text(tmp_path):
    (tmp_path / "stored.csv").write_text("id,text,note,propray_quoted\n1,'-a,'=b,3\n2,'@c,d,\n")
    records = formats.read_labelled(source_of(tmp_path / "stored.csv"))
    assert [(record.text, record.columns["note"]) for record in records] == [("'-a", "=b"), ("'@c", "d")]


def test_a_text_is_cut_into_words_once_however_many_spans_it_has(tmp_path, monkeypatch):
    cut = []
    monkeypatch.setattr(gold, "words", lambda text: cut.append(text) or text.split())
    row = {"text": "town " * 100, "spans": [{"start": 5 * n, "end": 5 * n + 4} for n in range(100)]}
    (record,) = formats.read_labelled(source_of(toy.write_jsonl(tmp_path / "gold.jsonl", [row])))
    assert (len(record.spans), len(cut)) == (100, 1)


def test_a_separator_does_not_make_gold_of_the_unanswered_rows_of_a_review_sheet(tmp_path):
    sheet = tmp_path / "review.csv"
    sheet.write_text("text,label,suggested_label\nboth,a|b,[]\nunanswered,,[]\nnone,[],[]\none,a,[]\n")
    keys = {"data.train": {"path": sheet, "label_separator": "|"}}
    gold = read_gold(load_recipe("cpu/classification", keys)).train.records
    assert {row.text: list(row.labels) for row in gold} == {"both": ["a", "b"], "none": [], "one": ["a"]}


def test_nor_of_those_of_a_first_sheet_or_an_audit(tmp_path):
    propray.export_review([{"text": "one"}, {"text": "two"}], tmp_path / "first.csv")
    (tmp_path / "audit.csv").write_text("text,labels,audit_row\none,,a-1\ntwo,,a-2\n")
    for name in ("first.csv", "audit.csv"):
        records = formats.read_labelled(source_of(tmp_path / name, label_separator="|"))
        assert [(record.label, record.labels) for record in records] == [(None, None)] * 2
