"""Runs the manual's commands and its notebook as they are written, with a tiny encoder."""

import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

from tests import servers, toy

ROOT = Path(__file__).parent.parent
SMALL = ["model.max_tokens=32", "train.steps=4", "method.silver_size=10", "backend=local"]
# The models whose predictions a page shows must learn enough to find something.
LEARNING = [
    "train.steps=80",
    "train.lr=5e-3",
    "train.head_lr=5e-3",
    "train.batch_size=8",
    "method.student_steps=4",
]
SHOWN_RECIPES = ("quickstart", "cpu/entities")
ENTITIES = {"Ana Ruiz": "person", "Lima": "location"}
# These two have started this test, and tests/multinode submits to a cluster.
ELSEWHERE = ("source .venv/bin/activate", "make test", "propray submit ")


def steps_of(page):
    """(language, code) in the page's order: each shell command, inline ones too, and each Python block."""
    found = re.findall(r"```(\w+)\n(.*?)```|`(propray [^`]+)`", (ROOT / page).read_text(), re.DOTALL)
    for language, block, inline in found:
        if language == "python":
            yield language, block
        elif language in ("sh", ""):
            lines = (inline or block).replace("\\\n", "").splitlines()
            yield from (("sh", line) for line in lines if not line.startswith(ELSEWHERE))


def sample_encoder(folder):
    words = re.findall("[a-z]+", (ROOT / "jobs/sample/test.jsonl").read_text().lower())
    return toy.save_encoder("bert", folder / "encoder", more_words=[*words, "ana", "ruiz", "lima"])


@pytest.fixture
def follow(command, monkeypatch, capsys, tmp_path):
    """Follows a page, and gives what each step printed."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    port = servers.free_port()
    encoder = sample_encoder(tmp_path)
    demo = re.search(r"demo:.*\n\t\$\(BIN\)/(.*)", (ROOT / "Makefile").read_text())[1]
    (tmp_path / "corpus").mkdir()
    toy.write_jsonl(tmp_path / "corpus/a.jsonl", [{"text": one.text} for one in toy.documents(30, 1)])

    def shell(line, stack, label):
        line = line.replace("make demo", demo).replace("5001", str(port)).replace("$PWD", str(tmp_path))
        words = shlex.split(line, comments=True)
        piped = f"{words[1]}\n" if words[0] == "echo" else ""
        if piped:
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped.encode())))
            words = words[3:]
        if words[:2] == ["propray", "label"]:
            return label(words)
        if words[0] == "propray":
            if words[1] in ("run", "sweep", "check") and not Path(words[2]).exists():
                keys = [*SMALL, f"model.encoder={encoder}", *(LEARNING if words[2] in SHOWN_RECIPES else [])]
                if words[2] in ("cpu/fast", "cpu/from_examples"):
                    keys = ["backend=local", "model.max_tokens=32", f"model.encoder={encoder}"]
                if words[2] == "quickstart":
                    # A tiny random encoder needs more labels than the sample's gold has.
                    keys.append("data.train=jobs/sample/test.jsonl")
                words += [f"--set={key}" for key in keys]
            elif words[1] == "tag" and words[2] != "-":
                words.append("--backend=local")
            code, out, error = command(*words[1:])
            assert code == 0, f"{line}\n{error}"
            return out
        if words[0] == "export":
            for word in words[1:]:
                monkeypatch.setenv(*word.split("=", 1))
            return ""
        if words[-1] == "&":
            stack.enter_context(servers.serving(words[:-1], port))
            return ""
        return subprocess.run(words, input=piped, check=True, capture_output=True, text=True).stdout

    def python(code, stack, label):
        exec(code, {})
        return capsys.readouterr().out

    def follow(page, label=lambda words: ""):
        with ExitStack() as stack:
            runners = {"sh": shell, "python": python}
            return {code: runners[kind](code, stack, label) for kind, code in steps_of(page)}

    return follow


def printed_by(printed, start):
    (out,) = (out for code, out in printed.items() if code.startswith(start))
    return out


def write_teachers_files(folder):
    (folder / "classes.txt").write_text("toxic\nnot toxic\n")
    example = re.search("```csv\n(.*?)```", (ROOT / "docs/no-labels.md").read_text(), re.DOTALL)[1]
    (folder / "terms.csv").write_text(example + "disaster,disease,\n")
    (folder / "rubric.txt").write_text("0: spam.\n5: a textbook.\n")


def test_the_page_on_no_labels_can_be_followed(follow, tmp_path):
    write_teachers_files(tmp_path)
    printed = follow("docs/no-labels.md")
    assert "agree on" in " ".join(printed_by(printed, "propray run cpu/from_class_names").split())
    assert "disaster" in printed_by(printed, "propray check cpu/from_terms")
    assert "- not toxic" in printed_by(printed, "propray check cpu/from_llm")
    assert "5: a textbook." in printed_by(printed, "propray check cpu/scores_from_llm")


def test_the_readme_can_be_followed(follow, command, tmp_path):
    shutil.copytree(ROOT / "jobs/sample", tmp_path / "jobs/sample")
    names = {"toxic": "billing", "not toxic": "other"}
    tickets = [{"text": one.text, "label": names[one.label]} for one in toy.comments(150, 3)]
    toy.write_jsonl(tmp_path / "tickets.jsonl", tickets)
    assert command("convert", "tickets.jsonl", "tickets.csv")[0] == 0
    write_teachers_files(tmp_path)
    (tmp_path / "examples.csv").write_text(
        "text\n" + "".join(f'"{one.text}"\n' for one in toy.comments(9, 5))
    )
    toy.write_jsonl(tmp_path / "corpus/b.jsonl", [{"text": one.text} for one in toy.comments(270, 4)])
    printed = follow("README.md")
    assert len((tmp_path / "tagged.jsonl").read_text().splitlines()) == 1500
    assert printed_by(printed, "import propray") == "[('Milton', 'town')]\n"
    assert len(toy.rows_in(tmp_path / "tagged")) == 300 and len(toy.rows_in(tmp_path / "billing")) == 30
    assert re.search("helps|hurts|cannot tell", printed_by(printed, "propray sweep"), re.IGNORECASE)


def test_the_tutorial_can_be_followed(follow, tmp_path):
    names = {"toxic": "billing", "not toxic": "other"}
    toy.write_jsonl(tmp_path / "corpus/a.jsonl", [{"text": one.text} for one in toy.comments(150, 4)])
    truth = {one.text: names[one.label] for seed in (3, 4) for one in toy.comments(150, seed)}

    def label(words):
        """Answers as the page would, which tests/labelling shows."""
        if "--audit" in words:
            sheet = pd.read_csv("sheet.csv", dtype=str)
            sheet.assign(label=sheet["text"].map(truth)).to_csv("sheet.csv", index=False)
        else:
            rows = [{"text": one.text, "label": truth[one.text]} for one in toy.comments(150, 3)]
            toy.write_jsonl(tmp_path / "labels.jsonl", rows)

    printed = follow("docs/tutorial.md", label)
    assert json.loads(printed_by(printed, "echo"))["label"] in names.values()
    assert all(row["probs"]["billing"] > 0.5 for row in toy.rows_in(tmp_path / "billing"))
    assert "precision" in printed_by(printed, "propray audit score").lower()


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_page_on_entities_can_be_followed(follow, command, tmp_path):
    spans = [{"start": 0, "end": 8, "label": "person"}, {"start": 17, "end": 21, "label": "location"}]
    flights = [
        {"id": day, "text": f"Ana Ruiz flew to Lima on day {day}.", "spans": spans} for day in range(80)
    ]
    toy.write_jsonl(tmp_path / "gold.jsonl", [*toy.documents(150, 2, typed=True, insults=ENTITIES), *flights])
    assert command("convert", "gold.jsonl", "export.json", "--to", "label-studio")[0] == 0
    printed = follow("docs/entities.md")
    piped, exported = (json.loads(out) for code, out in printed.items() if code.startswith("echo"))
    (served,) = json.loads(printed_by(printed, "curl"))["predictions"]
    for record in (piped, served, exported):
        assert [{key: span[key] for key in ("start", "end", "label")} for span in record["spans"]] == spans
    assert (tmp_path / "review.xml").is_file()


def test_the_notebook_goes_from_a_frame_to_an_onnx_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    notebook = nbformat.read(ROOT / "docs/dataframe_to_onnx.ipynb", as_version=4)
    keys = {"model.encoder": str(sample_encoder(tmp_path)), "model.max_tokens": 32, "train.lr": 5e-3}
    keys |= {"train.steps": 80, "method.student_steps": 4, "method.silver_size": 10}
    # An encoder with random weights cannot tell what the pool is about.
    keys |= {"method.select": "all"}
    notebook.cells[1].source += f"\nSETTINGS |= {keys}"
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    pages = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert "student 1" in pages.lower()
    assert "<mark>" in pages
    assert outputs[-1]["text"] == "The export gives the same spans on 400 of 400 rows.\n"
