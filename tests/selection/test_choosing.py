import csv
import json
import random
import tracemalloc
from pathlib import Path

import openpyxl
import pytest

from propray import Record, Span, api
from propray.errors import ConfigError, DataError
from propray.formats import read_labelled
from propray.gold.gold import read_gold
from propray.recipe.data import Source
from propray.recipe.loading import load_recipe
from propray.selection import diversity
from propray.selection.candidates import Shortlist
from tests import toy

TOPICS = [
    "lost card stolen wallet",
    "exchange rate euros dollars",
    "refund missing shop",
    "pin blocked attempts",
]


def predicted(name, text, best, second, gap):
    probs = {"a": 0.0, "b": 0.0, "c": 0.0, "d": 0.0, best: 0.5 + gap / 2, second: 0.5 - gap / 2}
    return Record(name, text, label=best, probs=probs)


def texts_in(path):
    return [record.text for record in read_labelled(Source(path=str(path)))]


def test_rows_are_uncertain_and_unlike_each_other(tmp_path):
    rows = [predicted(f"alike{n}", f"{TOPICS[0]} {n}", "a", "b", 0.01) for n in range(12)]
    rows += [predicted("rate", TOPICS[1], "c", "d", 0.1), predicted("refund", TOPICS[2], "a", "d", 0.1)]
    rows += [predicted(f"sure{n}", f"{TOPICS[3]} {n}", "c", "b", 0.98) for n in range(12)]
    api.export_review(toy.write_jsonl(tmp_path / "tagged.jsonl", rows), tmp_path / "next.csv", rows=3)
    assert sorted(text.rstrip(" 0123456789") for text in texts_in(tmp_path / "next.csv")) == sorted(
        TOPICS[:3]
    )


@pytest.mark.parametrize("by_meaning", [False, True])
def test_a_plain_pool_gives_a_row_of_each_topic(tmp_path, encoders, by_meaning):
    topics = ["the town met on monday", "vile crooks", "a new road", "school disaster"]
    rows = [
        {"body": f"{topic} " * 3 + str(n)}
        for topic, size in zip(topics, (20, 5, 5, 5), strict=True)
        for n in range(size)
    ]
    pool, encoder = toy.write_jsonl(tmp_path / "pool.jsonl", rows), encoders["bert"] if by_meaning else None
    result = api.export_review(pool, tmp_path / "first.xlsx", rows=4, encoder=encoder, text_column="body")
    assert not result["used_predictions"] and result["answer_column"] == "label"
    assert {text.split()[0] for text in texts_in(tmp_path / "first.xlsx")} == {"the", "vile", "a", "school"}


def test_a_plain_pool_is_cut_and_the_sentences_of_gold_documents_are_left_out(command):
    documents = toy.documents(3, 0, typed=True)
    toy.write_jsonl(Path("gold.jsonl"), documents[:2])
    Path("pool.jsonl").write_text("".join(json.dumps({"text": one.text}) + "\n" for one in documents) + "{\n")
    flags = ["--unit=sentence", "--gold=gold.jsonl"]
    code, out, error = command("export", "review", "pool.jsonl", "tasks.json", *flags)
    assert code == 0 and "6 rows were left out" in out and "pool.jsonl line 4" in error
    assert sorted(texts_in("tasks.json")) == sorted(documents[2].text.splitlines())
    assert '<Label value="Loaded"/>' in Path("tasks.xml").read_text()


def test_the_gold_of_a_run_is_left_out_whatever_its_case(toy_result, toy_recipe, tmp_path):
    known = texts_in(toy_recipe.parent / "dev.jsonl")[0]
    pool = toy.write_jsonl(tmp_path / "pool.jsonl", [{"text": f" {known.upper()}"}, {"text": "new"}])
    result = api.export_review(pool, tmp_path / "next.csv", gold=Path(toy_result.model).parent)
    assert texts_in(tmp_path / "next.csv") == ["new"] and result["already_gold"] == 1
    with pytest.raises(DataError, match="labelled already"):
        api.export_review(toy_recipe.parent / "dev.jsonl", tmp_path / "none.csv")


def fill_in(path, column, answer_by_text):
    """Types the answers into a sheet, as a person would."""
    if path.suffix == ".xlsx":
        book = openpyxl.load_workbook(path)
        header, *rows = book.active.rows
        names = [cell.value for cell in header]
        for row in rows:
            assert all(cell.data_type != "f" for cell in row)
            row[names.index(column)].value = answer_by_text.get(row[names.index("text")].value)
        return book.save(path)
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    assert not any(row["text"].startswith("=") for row in rows)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows({**row, column: answer_by_text.get(row["text"].lstrip("'"), "")} for row in rows)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_only_the_answered_rows_of_a_sheet_become_gold(text_recipe, tmp_path, suffix):
    texts = ["=1+1 is a sum", "second text", "third text", "fourth text"]
    rows = [predicted(str(n), text, "a", "b", 0.1) for n, text in enumerate(texts)]
    old = toy.write_jsonl(tmp_path / "old.jsonl", [Record("0", "an older row", label="c")])
    sheet = tmp_path / f"next{suffix}"
    api.export_review(toy.write_jsonl(tmp_path / "tagged.jsonl", rows), sheet, gold=[old])
    unanswered = read_labelled(Source(path=str(sheet)))
    assert {(one.label, one.probs, one.columns["suggested_label"]) for one in unanswered} == {
        (None, None, "a")
    }

    fill_in(sheet, "label", {texts[0]: "d", texts[1]: "a"})
    keys = {"data.train": [old, sheet], "data.dev": None, "data.test": None}
    gold = read_gold(load_recipe(text_recipe, {**keys, "data.dev_share": 0, "data.test_share": 0}))
    labels = {one.text: one.label for one in gold.train.records}
    assert labels == {"an older row": "c", texts[0]: "d", texts[1]: "a"}
    api.export_review(tmp_path / "tagged.jsonl", tmp_path / "again.csv", gold=[old, sheet])
    assert sorted(texts_in(tmp_path / "again.csv")) == sorted(texts[2:])
    # Rows that were skipped once are in both sheets, which must still read as one gold.
    assert len(read_labelled(Source(path=[str(old), str(sheet), str(tmp_path / "again.csv")]))) == 7


def test_suggested_spans_become_gold_only_once_they_are_copied(tmp_path):
    rows = [Record(text, text, spans=[Span(0, 4, "X", 0.6)]) for text in ("vile crooks", "grim road")]
    sheet = tmp_path / "next.csv"
    api.export_review(toy.write_jsonl(tmp_path / "tagged.jsonl", rows), sheet)
    suggested = {one.text: one.columns["suggested_spans"] for one in read_labelled(Source(path=str(sheet)))}
    fill_in(sheet, "spans", {"grim road": suggested["grim road"]})
    spans = {one.text: one.spans for one in read_labelled(Source(path=str(sheet)))}
    assert spans == {"vile crooks": None, "grim road": (Span(0, 4, "X"),)}


@pytest.mark.parametrize(("gold", "answer"), [([{"text": "old", "score": 2}], "score"), (None, "label")])
def test_a_regression_models_score_does_not_read_back_as_gold(tmp_path, gold, answer):
    tagged = [{"text": "old", "score": 1.5}, {"text": "new", "score": 0.5}]
    assert api.export_review(tagged, tmp_path / "next.csv", gold=gold)["answer_column"] == answer
    rows = read_labelled(Source(path=str(tmp_path / "next.csv")))
    assert len(rows) == (1 if gold else 2) and not any(row.columns.get("score") or row.label for row in rows)


def test_a_name_that_promises_another_format_is_refused(tmp_path):
    with pytest.raises(ConfigError, match=r"\.csv, \.xlsx or \.json"):
        api.export_review(tmp_path / "pool.jsonl", tmp_path / "next.parquet")


def test_the_shortlist_holds_the_most_doubtful_distinct_texts_in_flat_memory():
    def stream(count):
        return (predicted(str(n), f"text {n % (count // 2)}", "a", "b", n % 500 / 500) for n in range(count))

    peaks = []
    for count in (1000, 10_000):
        shortlist = Shortlist(20, [])
        tracemalloc.start()
        shortlist.add(stream(count))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
    assert {one.record.text for one in shortlist.candidates} == {
        f"text {start + n}" for start in range(0, 5000, 500) for n in (0, 1)
    }


def test_many_candidates_are_compared_in_groups_and_no_document_gives_more_than_its_share(monkeypatch):
    rng, shortlist = random.Random(0), Shortlist(100, [])
    shortlist.add(
        Record(str(n), " ".join(rng.choices(toy.PLAIN, k=8)), doc_id=str(min(n, 6))) for n in range(50)
    )
    chosen = diversity.choose_varied(shortlist.candidates, 8)
    assert sorted(one.record.doc_id for one in chosen) == list("01234566")
    monkeypatch.setattr(diversity, "_MAX_COMPARED", 7)
    assert len({one.record.id for one in diversity.choose_varied(shortlist.candidates, 23)}) == 23
