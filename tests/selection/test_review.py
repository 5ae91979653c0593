import io
import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from propray.formats import read_labelled
from propray.recipe.data import Source
from tests import toy


def test_the_most_doubtful_rows_come_first_without_too_many_alike(command, tmp_path):
    def row(name, words, score):
        return {
            "id": name,
            "text": f"{words} {name}",
            "spans": [{"start": 0, "end": 4, "label": "<a&b>", "score": score}],
        }

    rows = [
        row("s", "sure", 0.99),
        *(row(str(n), "same", 0.5 + n / 100) for n in range(4)),
        row("o", "othr", 0.7),
    ]
    toy.write_jsonl(tmp_path / "tagged.jsonl", rows)
    assert command("export", "review", "tagged.jsonl", "tasks.json", "--rows=3")[0] == 0
    chosen = [task["data"]["id"] for task in json.loads((tmp_path / "tasks.json").read_text())]
    assert chosen[:2] == ["0", "o"] and "s" not in chosen
    assert ElementTree.parse(tmp_path / "tasks.xml").find(".//Label").get("value") == "<a&b>"


@pytest.mark.parametrize("tool", ["label-studio", "doccano"])
def test_a_runs_silver_goes_out_as_tasks_and_comes_back_as_gold(command, toy_result, tmp_path, run, tool):
    path = tmp_path / "tasks.json"
    assert command("export", "review", Path(toy_result.model).parent, path, "--to", tool, "--rows=20")[0] == 0
    if tool == "label-studio":
        assert all(record.spans is None for record in read_labelled(Source(path=str(path))))
        tasks = json.loads(path.read_text())
        path.write_text(json.dumps([{"id": 1, **task, "annotations": task["predictions"]} for task in tasks]))
    gold = read_labelled(Source(path=str(path), unedited="gold"))
    assert len(gold) == 20 and {words for record in gold for words in toy.marked(record)} == set(toy.INSULTS)
    assert all(record.id.startswith(f"{record.doc_id}#") for record in gold)
    result = run(
        data__train={"path": [path, Path(toy_result.model).parents[1] / "train.jsonl"], "unedited": "gold"},
        method__iterations=0,
        train__steps=2,
    )
    assert result.iterations[0]["training"]["examples"]["gold"] == 140


@pytest.mark.parametrize(
    ("prediction", "edited"),
    [
        ({"spans": [{"start": 0, "end": 4, "label": "X", "score": 0.6}]}, [[0, 4, "Y"]]),
        ({"label": "X", "probs": {"X": 0.6, "Y": 0.4}}, ["Y"]),
        ({}, ["Y"]),
    ],
)
def test_only_the_doccano_tasks_that_someone_edited_become_gold(command, tmp_path, prediction, edited):
    toy.write_jsonl(tmp_path / "in.jsonl", [{"text": f"text {n}", **prediction} for n in range(3)])
    assert command("export", "review", "in.jsonl", "tasks.jsonl", "--to=doccano")[0] == 0
    tasks = [
        {"label": [], "Comments": []} | json.loads(line)
        for line in Path("tasks.jsonl").read_text().splitlines()
    ]
    # An annotator's own file has no labels for the texts that they never opened.
    toy.write_jsonl(
        tmp_path / "back.jsonl", [tasks[0], tasks[1] | {"label": edited}, tasks[2] | {"label": []}]
    )
    _, out, _ = command("check", "back.jsonl", "--json")
    assert (json.loads(out)["annotated"], json.loads(out)["labels"]) == (1, {"Y": 1})
    assert "--unedited gold" in out
    assert json.loads(command("check", "back.jsonl", "--json", "--unedited=gold")[1])["annotated"] == 3


def test_a_run_exports_only_its_own_silver_though_another_shares_its_teacher(command, run, tmp_path):
    for seed in (5, 6):
        pool = toy.write_jsonl(tmp_path / f"{seed}.jsonl", toy.documents(9, seed))
        run(str(seed), data__pool=pool, method__iterations=1, train__steps=2)
    assert command("export", "review", "6", "tasks.jsonl", "--to=doccano", "--rows=100")[0] == 0
    assert {record.doc_id[0] for record in read_labelled(Source(path="tasks.jsonl"))} == {"6"}


def test_tag_pipes_lines_to_json_lines(command, toy_result, monkeypatch):
    data = b"\xef\xbb\xbfthe vile crooks met\r\n\ncaf\xe9\na disaster on monday"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data))))
    code, out, error = command("tag", "-", "-", "--model", toy_result.model)
    rows = list(map(json.loads, out.splitlines()))
    found = [(row["id"], [row["text"][span["start"] : span["end"]] for span in row["spans"]]) for row in rows]
    assert code == 0 and found == [("1", ["vile crooks"]), ("2", []), ("4", ["disaster"])]
    assert "stdin line 3: the text is not UTF-8" in error
