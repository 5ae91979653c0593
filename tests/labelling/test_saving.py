"""No label is lost or doubled, and the file stays ordinary gold."""

import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from propray.audit.sheet import Sheet, SheetRow, read_sheet, write_sheet
from propray.errors import ConfigError, DataError
from propray.recipe.loading import load_recipe, parse_overrides
from tests import servers, toy


@pytest.mark.parametrize("name", ["labels.jsonl", "labels.csv"])
@pytest.mark.parametrize("multi_label", [False, True])
def test_labels_read_back_as_gold_after_changes_and_a_restart(start, gold_in, name, multi_label):
    texts = ["=1+1", 'she said "no",\r\nand left', "שלום עולם", "NA"]
    toy.write_jsonl(
        Path("corpus.jsonl"), [{"text": text, "label": "not mine"} for text in [*texts, " =1+1 ", ""]]
    )
    page = start("corpus.jsonl", name, multi_label=multi_label)
    names = [page.post("add-class", name=name)["name"] for name in ("@a", " b,  c", "@A", "unused")]
    assert names == ["@a", "b, c", "@a", "unused"]
    none, both = ([], ["@a", "b, c"]) if multi_label else (["none"], ["b, c"])
    rows = []
    for labels in (["@a"], none, ["@a"], ["@a"]):
        page.label(row := page.row(), *labels)
        rows.append(row)
    assert page.post("row")["row"] is None
    page.post("label", key=rows[2]["key"], labels=both, previous=["@a"])
    page.post("label", key=rows[3]["key"], labels=None, previous=["@a"])
    page.post("rename-class", name="b, c", to="d")
    page.post("skip", key=rows[3]["key"])
    expected = list(zip([row["text"] for row in rows], [["@a"], none, [*both[:-1], "d"]], strict=False))
    assert gold_in(name) == expected
    page.stop()

    page = start("corpus.jsonl", name)
    state = page.settled()
    assert (state["labelled"], state["skipped"], state["multiLabel"]) == (3, 1, multi_label)
    assert [one["name"] for one in state["classes"]] == ["@a", "d", "unused"]
    assert page.post("row")["row"] is None
    page.label(page.post("unskip")["row"], "d")
    assert gold_in(name) == [*expected, (rows[3]["text"], ["d"])]


def test_a_request_sent_twice_counts_once_and_a_stale_tab_overwrites_nothing(start, topics, gold_in):
    page = start("corpus.jsonl", "labels.jsonl", classes="classes.txt")
    row = page.row()
    page.label(row, "food")
    page.label(row, "food")
    status, message = page.send("api/label", {"key": row["key"], "labels": ["sport"], "previous": None})
    assert status == 409 and "now has the label food" in message
    for key, labels in (
        (page.row()["key"], ["fod"]),
        (page.row()["key"], ["food", "sport"]),
        ("7", ["food"]),
    ):
        assert page.send("api/label", {"key": key, "labels": labels})[0] in (400, 409)
    assert gold_in("labels.jsonl") == [(row["text"], ["food"])]


def test_existing_gold_keeps_its_rows_its_mode_and_edits_made_meanwhile(start, topics, gold_in):
    first = next(iter(topics))
    own = [
        {"id": "corpus.jsonl:2", "text": first.upper(), "label": "Food", "by": {"n": 1}},
        {"text": "x", "label": 3},
    ]
    path = toy.write_jsonl(Path("labels.jsonl"), own)
    path.chmod(0o600)
    page = start("corpus.jsonl", path, classes="classes.txt")
    state = page.settled()
    assert [one["name"] for one in state["classes"]] == ["sport", "Food", "money", "3"]
    assert state["pool"]["rows"] == len(topics) + 1
    with path.open("a") as file:
        file.write('{"text": "typed in an editor", "label": "money"}\n')
    second = list(topics)[1]
    page.label(page.post("focus", kind="search", value=second)["row"], "sport")
    assert [json.loads(line) for line in path.read_text().splitlines()[:2]] == own
    assert gold_in(path)[2:] == [("typed in an editor", ["money"]), (second, ["sport"])]
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_renamed_class_stays_renamed_and_merges_only_when_asked(start, topics, gold_in):
    page = start("corpus.jsonl", "labels.jsonl", classes="classes.txt")
    page.label(page.label(page.row(), "food"), "sport")
    assert page.send("api/rename-class", {"name": "food", "to": "Sport"})[0] == 409
    assert page.send("api/rename-class", {"name": "food"})[0] == 400
    assert page.send("api/add-class", {"name": "#N/A"})[0] == 400
    page.post("rename-class", name="food", to="Sport", merge=True)
    page.post("rename-class", name="money")
    page.stop()
    assert start("corpus.jsonl", "labels.jsonl", classes="classes.txt").stop()["classes"] == {"sport": 2}
    assert [labels for _, labels in gold_in("labels.jsonl")] == [["sport"], ["sport"]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("gold.xlsx", "", "propray convert"),
        ("gold.csv", "text,intent\na,b\n", "--label-column"),
        ("gold.csv", "text,label\na,x\nb,y\nc,x|y\n", "--label-separator"),
        ("gold.jsonl", '{"text": "a", "label": "b"}\n{"text": "cut', "line 2"),
        ("gold.jsonl", '{"text": "a", "spans": [{"start": 0, "end": 1}]}\n', "not a plain row"),
        (
            "gold.jsonl",
            '{"text": "a", "accept": ["b"], "answer": "accept", "_input_hash": 1}\n',
            "not a plain row",
        ),
        ("corpus.jsonl", '{"text": "a", "label": "b"}\n', "is the input"),
    ],
)
def test_a_file_that_saving_would_harm_is_refused_and_left_alone(start, topics, name, content, message):
    Path(name).write_text(content)
    with pytest.raises((ConfigError, DataError), match=message):
        start("corpus.jsonl", name)
    assert Path(name).read_text() == content


def test_the_run_command_names_the_labels_and_reads_the_corpus_as_the_page_did(start):
    Path("my corpus.csv").write_text('body\n"The first paragraph.\n\nThe second paragraph."\n')
    page = start("my corpus.csv", "labels.jsonl", unit="paragraph", multi_label=True, text_column="body")
    assert page.settled()["pool"]["rows"] == 2
    page.label(page.row())
    assert json.loads(Path("labels.jsonl").read_text())["doc_id"] == "my corpus.csv:2"
    _, _, name, *settings = shlex.split(page.stop()["command"])
    data = load_recipe(name, parse_overrides(settings[1::2])).data
    assert (Path(data.train.path[0]).name, Path(data.pool.path[0]).name) == ("labels.jsonl", "my corpus.csv")
    assert (data.pool.text_column, data.unit, data.multi_label) == ("body", "paragraph", True)


@pytest.mark.parametrize(
    ("name", "column", "labels", "cell"),
    [
        ("s.csv", "label", ["none"], "none"),
        ("s.xlsx", "labels", ["a", "b"], '["a", "b"]'),
        ("s.tsv", "keep", ["no"], "no"),
    ],
)
def test_an_audits_sheet_is_filled_in_with_nothing_suggested(start, name, column, labels, cell):
    rows = [SheetRow(f"r{n}", str(n), f"text {n}", columns={"topic": "secret"}) for n in range(3)]
    write_sheet(Sheet(column, "Which?", ["a", "b"], rows), Path(name))
    page = start(audit=name)
    shown = page.post("skip", key=page.row()["key"])
    assert "secret" not in str(shown) and "probabilities" not in shown["row"]
    assert page.label(shown["row"], *labels)["text"] == "text 2"
    assert [(row.answer, row.columns["topic"]) for row in read_sheet(Path(name)).rows] == [
        (answer, "secret") for answer in ("", cell, "")
    ]
    page.stop()
    assert start(audit=name).post("answers")["rows"][0]["labels"] == labels


def test_a_second_command_is_refused_and_a_kill_loses_nothing(start, page_at, command):
    write_sheet(
        Sheet("keep", "Keep?", [], [SheetRow(f"r{n}", str(n), f"text {n}") for n in range(3)]), Path("s.csv")
    )
    arguments = [sys.executable, "-m", "propray", "label", "--audit", "s.csv", "--no-open"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            page = page_at(process.stdout.readline().strip())
            page.label(page.row(), "yes")
            code, _, error = command(*arguments[3:])
            assert code == 2 and "Another propray command is writing" in error
            page.label(page.row(), "no")
        finally:
            servers.kill(process)
    assert process.returncode == -signal.SIGKILL
    assert start(audit="s.csv").row()["text"] == "text 2"
    assert [row.answer for row in read_sheet(Path("s.csv")).rows] == ["yes", "no", ""]


def test_requests_need_the_token_our_own_origin_and_a_loopback_name(start, topics):
    page = start("corpus.jsonl", "labels.jsonl")
    origin = page.address.rsplit("/", 2)[0]
    assert origin.startswith("http://127.0.0.1:")
    for path in ("/", "/api/state", "/wrong/api/state", "/page.js", "/docs"):
        assert page.send(path)[0] == 403
    for headers in ({"Origin": "http://other.test"}, {"Origin": "null"}, {"Host": "other.test"}):
        assert page.send("api/add-class", {"name": "a"}, headers)[0] == 403
    assert page.state()["classes"] == []
    assert page.send("api/add-class", {"name": "a"}, {"Origin": origin})[0] == 200
    with pytest.raises(ConfigError, match="Cannot listen on port"):
        start("corpus.jsonl", "other.jsonl", port=int(origin.rpartition(":")[2]))
