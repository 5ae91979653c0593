import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import propray
from propray import api
from propray.models.teachers.terms import TermList
from tests import toy


def with_threshold(cascade, threshold, folder):
    shutil.copytree(cascade, folder)
    description = json.loads((folder / "propray.json").read_text())
    (folder / "propray.json").write_text(json.dumps({**description, "threshold": threshold}))
    return folder


@pytest.mark.parametrize("threshold", [0, 0.2, 2])
def test_each_row_has_the_answer_of_the_member_that_the_column_names(student, texts, tmp_path, threshold):
    cascade = with_threshold(Path(student.model).with_name("cascade"), threshold, tmp_path / "cascade")
    rows = [*texts[:200], "school disaster", "a vile school"]
    members = {
        name: propray.load(cascade / "members" / name).predict(rows) for name in ("student", "teacher")
    }
    summary = propray.tag(
        toy.write_jsonl(tmp_path / "in.jsonl", [{"text": t} for t in rows]), tmp_path / "out", model=cascade
    )
    tagged = pq.read_table(tmp_path / "out").to_pylist()
    for number, row in enumerate(tagged):
        expected = members[row["answered_by"]][number]
        assert (row["label"], row["probs"]) == (expected.label, pytest.approx(expected.probs))
        assert row["confidence"] == pytest.approx(expected.columns["confidence"])
    answerers = [row["answered_by"] for row in tagged]
    assert set(answerers) == {0: {"teacher"}, 0.2: {"student", "teacher"}, 2: {"student"}}[threshold]
    assert summary["passed_on"] == answerers.count("teacher")


@pytest.fixture(scope="module")
def gated(fast, terms, texts):
    keys = {"task": "tagging", "data.unit": "sentence", "method.teacher.terms": terms}
    return fast("gated", texts[:1500], keys)


def test_a_gate_skips_sentences_and_leaves_the_offsets_alone(gated, texts, monkeypatch):
    documents = ["\ufeff😀 " + ".\n".join(texts[start : start + 5]) for start in range(3000, 3200, 5)] + [
        "",
        texts[0][:12],
    ]
    expected = propray.load(Path(gated.model, "members/teacher")).predict(documents)
    seen, answers = [], TermList.answers
    monkeypatch.setattr(
        TermList,
        "answers",
        lambda self, rows, work: seen.extend(rows["text"].to_pylist()) or answers(self, rows, work),
    )
    found = propray.load(gated.model).predict(documents)
    spans = [
        {(row, span.start, span.end) for row, one in enumerate(side) for span in one.spans}
        for side in (found, expected)
    ]
    assert spans[0] <= spans[1] and len(spans[0]) > 0.9 * len(spans[1]) > 40
    assert [record.text for record in found] == documents and found[-2].columns["answered_by"] == "student"
    assert len("".join(seen).split()) < 0.45 * len(" ".join(documents).split())


def test_a_gate_runs_before_a_network_even_if_it_passes_nothing(toy_result, fast, tmp_path):
    result = fast(
        "network", [one.text for one in toy.documents(100, 7)], {"method.teacher": toy_result.model}
    )
    texts = [one.text for one in toy.documents(10, 8)]
    everything, nothing = (
        propray.load(with_threshold(result.model, n, tmp_path / str(n))).predict(texts) for n in (0, 2)
    )
    assert list(map(toy.marked, everything)) == list(
        map(toy.marked, propray.load(toy_result.model).predict(texts))
    )
    assert all(record.spans == () for record in nothing)


def test_check_times_each_model_of_a_run_on_a_corpus(student, folder, command):
    run, corpus = Path(student.model).parent, folder / "student.jsonl"
    figures = api.check_speed([run], corpus)
    assert figures["rows"] == 4000
    assert [Path(model["model"]).name for model in figures["models"]] == ["model", "cascade", "teacher"]
    for model in figures["models"]:
        assert model["seconds"] == pytest.approx(figures["megabytes"] / model["megabytes_per_second"])
    code, printed, _ = command("check", run / "cascade", corpus)
    assert code == 0 and "4,000 rows" in printed
