import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest

import propray
from propray import Record, Span, api
from propray.errors import ConfigError, DataError
from propray.recipe.tasks import SPAN_CLASSIFICATION, TAGGING, TEXT_CLASSIFICATION
from propray.selection.suspects import rank_suspects
from tests import toy

HOSTILE = "=<script>"
ALL_FOR_TRAINING = {"data.dev": None, "data.test": None, "data.dev_share": 0, "data.test_share": 0}


def quick_run(recipe, folder, gold, keys):
    """Returns the output of a run that hardly trains, since only its recipe is used."""
    train = toy.write_jsonl(folder / "gold.jsonl", gold)
    keys = {"data.train": train, "store": folder / "store", "train.steps": 1, "method.iterations": 0, **keys}
    return Path(propray.run(recipe, keys, output=folder / "out").model).parent


def test_flipped_labels_come_first_with_their_lines_and_a_rerun_trains_nothing(
    command, text_recipe, tmp_path, work
):
    gold, test = toy.comments(120, 0), toy.comments(30, 2)
    for rows, index in (gold, 4), (gold, 77), (test, 9):
        rows[index] = replace(rows[index], label={"toxic": "not toxic"}.get(rows[index].label, "toxic"))
    gold[4] = replace(gold[4], id=HOSTILE)
    out = quick_run(
        text_recipe, tmp_path, gold, {"data.test": toy.write_jsonl(tmp_path / "test.jsonl", test)}
    )
    arguments = ["analyze", "labels", out, "--folds=3", "--set", "train.steps=50"]
    code, printed, _ = command(*arguments)
    assert code == 0 and "gold.jsonl line 78" in printed
    table = list(csv.DictReader((out / "wrong_labels.csv").read_text("utf-8-sig").splitlines()))
    assert {(Path(row["place"]).name, row["id"], row["gold"]) for row in table[:3]} == {
        ("gold.jsonl line 5", f"'{HOSTILE}", gold[4].label),
        ("gold.jsonl line 78", gold[77].id, gold[77].label),
        ("test.jsonl line 10", test[9].id, test[9].label),
    }
    page = (out / "wrong_labels.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page

    assert [len(shard.rows) for shard in work["shards"]] == [60, 60, 60]
    again = json.loads(command(*arguments, "--json")[1])
    assert len(work["trainings"]) == 4 and [one["text"] for one in again["suspects"]] == [
        r["text"] for r in table
    ]
    assert "3/3 models" in command("status", "--store", tmp_path / "store")[1]

    (out / "wrong_labels.csv").write_text("my notes")
    assert command(*arguments)[0] == 2 and (out / "wrong_labels.csv").read_text() == "my notes"


def test_missed_spurious_and_mislabelled_spans_come_first(toy_recipe, tmp_path):
    gold = toy.documents(90, 1, sentences=2, typed=True)
    missed, mislabelled = [index for index, record in enumerate(gold) if len(record.spans) == 1][:2]
    spurious = next(index for index, record in enumerate(gold) if not record.spans)
    lost, kept = gold[missed].spans[0], gold[mislabelled].spans[0]
    (other_label,) = set(toy.INSULTS.values()) - {kept.label}
    gold[missed] = replace(gold[missed], spans=[])
    gold[mislabelled] = replace(gold[mislabelled], spans=[replace(kept, label=other_label)])
    gold[spurious] = replace(gold[spurious], spans=[Span(0, gold[spurious].text.index(" "), "Loaded")])
    out = quick_run(toy_recipe, tmp_path, gold, {**ALL_FOR_TRAINING, "model.head": "linear"})
    suspects = api.analyze_labels(out, {"train.steps": 80}, folds=2)["suspects"]
    assert {(one["id"], one["kind"], one["suggested"], one["start"]) for one in suspects[:3]} == {
        (gold[missed].id, "missed span", lost.label, lost.start),
        (gold[mislabelled].id, "wrong label", kept.label, kept.start),
        (gold[spurious].id, "spurious span", None, 0),
    }


def test_a_wrong_score_comes_first_and_the_error_page_refuses_scores(encoders, tmp_path):
    recipe, gold = toy.write_task(tmp_path, encoders["bert"], "regression"), toy.rated(60, 0)
    wrong = replace(gold[7], columns={"score": 10 * max(record.columns["score"] for record in gold)})
    out = quick_run(
        recipe, tmp_path, [*gold[:7], wrong, *gold[8:]], {**ALL_FOR_TRAINING, "data.test_share": 0.2}
    )
    worst = api.analyze_labels(out, folds=2)["suspects"][0]
    assert (worst["id"], worst["kind"], worst["gold"]) == (wrong.id, "wrong score", wrong.columns["score"])
    with pytest.raises(DataError, match="numeric scores"):
        api.analyze_errors(out)


def suspects_in(task, gold, predicted):
    ranked = rank_suspects(task, [gold], [predicted])
    return [(one.kind, one.gold, one.suggested, round(one.suspicion, 3)) for _, one in ranked]


def test_each_of_several_labels_is_judged_by_itself():
    predicted = Record("r", "text", labels=["b", "c"], probs={"a": 0.2, "b": 0.9, "c": 0.7, "d": 0.1})
    assert suspects_in(TEXT_CLASSIFICATION, Record("r", "text", labels=["a", "c"]), predicted) == [
        ("missed label", None, "b", 0.9),
        ("spurious label", "a", None, 0.8),
    ]


def test_a_given_spans_second_label_is_no_rival_of_its_first():
    probs = {"a": 0.9, "b": 0.1, "c": 0.3}
    gold = Record("r", "text", spans=[Span(0, 4, "a"), Span(0, 4, "b")])
    predicted = Record("r", "text", spans=[Span(0, 4, "a", 0.9, probs), Span(0, 4, "c", 0.3, probs)])
    assert suspects_in(SPAN_CLASSIFICATION, gold, predicted) == [("wrong label", "b", "c", 0.75)]


def test_a_tagger_without_labels_finds_a_span_that_was_cut_short():
    text = "the vile crooks"
    words = [
        {"start": a, "end": b, "score": p, "probs": None} for a, b, p in [(0, 3, 0), (4, 8, 1), (9, 15, 0.8)]
    ]
    predicted = Record("r", text, spans=[Span(4, 15, None, 0.9)], columns={"marginals": words})
    for end, expected in (8, [("wrong edges", "X", "X", 0.8)]), (15, []):
        assert suspects_in(TAGGING, Record("r", text, spans=[Span(4, end, "X")]), predicted) == expected


def test_a_folder_that_is_no_run_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="not the output of a finished run"):
        api.analyze_labels(tmp_path)
