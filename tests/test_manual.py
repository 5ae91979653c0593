"""Runs the commands of the README and the tutorial as they are written, with a tiny encoder."""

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

import pytest

from tests import servers, toy

ROOT = Path(__file__).parent.parent
SMALL = ["model.max_tokens=32", "train.steps=4", "method.silver_size=10", "backend=local"]
# These two have started this test, and tests/multinode submits to a cluster.
ELSEWHERE = ("source .venv/bin/activate", "make test", "propray submit ")


def steps_of(page):
    """(language, code) in the page's order: each shell command, inline ones too, and each Python block."""
    found = re.findall(r"```(\w+)\n(.*?)```|`(propray [^`]+)`", (ROOT / page).read_text(), re.DOTALL)
    for language, block, inline in found:
        if language == "python":
            yield language, block
        else:
            lines = (inline or block).replace("\\\n", "").splitlines()
            yield from (("sh", line) for line in lines if not line.startswith(ELSEWHERE))


@pytest.fixture
def follow(command, encoders, monkeypatch, capsys, tmp_path):
    """Follows a page, and gives what each step printed."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    port = servers.free_port()
    small = [f"--set={key}" for key in [*SMALL, f"model.encoder={encoders['bert']}"]]
    demo = re.search(r"demo:.*\n\t\$\(BIN\)/(.*)", (ROOT / "Makefile").read_text())[1]
    (tmp_path / "corpus").mkdir()
    toy.write_jsonl(tmp_path / "corpus/a.jsonl", [{"text": one.text} for one in toy.documents(30, 1)])

    def shell(line, stack):
        line = line.replace("make demo", demo).replace("5001", str(port)).replace("$PWD", str(tmp_path))
        words = shlex.split(line, comments=True)
        if words[0] == "echo":
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"{words[1]}\n".encode())))
            words = words[3:]
        if words[0] == "propray":
            has_recipe = words[1] in ("run", "sweep", "check") and not Path(words[2]).exists()
            local = ["--backend=local"] * (words[1] == "tag" and words[2] != "-")
            code, out, error = command(*words[1:], *(small if has_recipe else local))
            assert code == 0, f"{line}\n{error}"
            return out
        if words[0] == "export":
            for word in words[1:]:
                monkeypatch.setenv(*word.split("=", 1))
            return ""
        if words[-1] == "&":
            stack.enter_context(servers.serving(words[:-1], port))
            return ""
        return subprocess.run(words, check=True, capture_output=True, text=True).stdout

    def python(code, stack):
        exec(code, {})
        return capsys.readouterr().out

    def follow(page):
        with ExitStack() as stack:
            return {code: {"sh": shell, "python": python}[kind](code, stack) for kind, code in steps_of(page)}

    return follow


def printed_by(printed, start):
    (out,) = (out for code, out in printed.items() if code.startswith(start))
    return out


def test_the_readme_can_be_followed(follow, command, tmp_path):
    shutil.copytree(ROOT / "jobs/sample", tmp_path / "jobs/sample")
    toy.write_jsonl(tmp_path / "gold.jsonl", toy.documents(80, 2))
    toy.write_jsonl(tmp_path / "tickets.jsonl", toy.comments(150, 3))
    assert command("convert", "tickets.jsonl", "tickets.csv")[0] == 0
    printed = follow("README.md")
    assert len((tmp_path / "tagged.jsonl").read_text().splitlines()) == 40
    assert printed_by(printed, "import propray").startswith("[")
    assert len(toy.rows_in(tmp_path / "tagged")) == 30 and (tmp_path / "runs/tickets/errors.html").is_file()
    assert re.search("helps|hurts|cannot tell", printed_by(printed, "propray sweep"), re.IGNORECASE)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_tutorial_can_be_followed(follow, command, tmp_path):
    toy.write_jsonl(tmp_path / "gold.jsonl", toy.documents(80, 2, typed=True))
    assert command("convert", "gold.jsonl", "export.json", "--to", "label-studio")[0] == 0
    printed = follow("docs/tutorial.md")
    spans = json.loads(printed_by(printed, "echo"))["spans"]
    (served,) = json.loads(printed_by(printed, "curl"))["predictions"]
    assert [(s["start"], s["end"]) for s in served["spans"]] == [(s["start"], s["end"]) for s in spans]
    assert all((tmp_path / name).is_file() for name in ("review.xml", "served/MLmodel", "plain/config.json"))
