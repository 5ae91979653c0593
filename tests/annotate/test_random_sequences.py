"""Applies seeded sequences of commands and accidents to one output, beside a model of what it must hold."""

import json
import os
import random
import sys

import pytest

import propray
from propray import formats, paths, records
from propray.api.inputs import source_of
from propray.formats import corpus
from tests import toy

WORDS = ("town", "road", "river")
STEPS = ["tag"] * 3 + ["kill"] * 4 + ["edit", "edit", "add", "remove", "model", "cut", "mistype", "mistype"]
MISTAKES = [{"text_column": "txet"}, {"id_column": "di"}, {"keep": "spans.twon>0"}, {"precision": "fp23"}]
CUTS = [{}, {"keep": "spans>0"}, {"keep_top": 0.5, "by": "spans"}, {"probs": "columns"}]


@pytest.fixture(scope="module")
def models(toy_recipe, tmp_path_factory):
    """Term lists that each find one word, so that the right answer is known without a model."""
    found = {}
    for word in WORDS[:2]:
        folder = tmp_path_factory.mktemp(word)
        (folder / "terms.csv").write_text(f"term,label\n{word},{word}\n")
        keys = {"method.teacher": {"terms": folder / "terms.csv"}, "method.iterations": 0}
        keys |= {f"data.{role}": None for role in ("train", "dev", "test")}
        found[word] = propray.run(toy_recipe, {**keys, "store": folder}, output=folder / "out").model
    return found


def killed_at(change, command):
    """Run the command in a child that dies, with no clean-up, just before its nth change to a file."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] != 0
    changes = iter(range(change))

    def die(event, _):
        if event in ("os.rename", "os.remove", "os.link") and next(changes, None) is None:
            os._exit(9)

    try:
        sys.addaudithook(die)
        command()
    finally:
        os._exit(0)


def expected(folder, word, cut):
    rows = [json.loads(line) for file in sorted(folder.iterdir()) for line in file.read_text().splitlines()]
    counts = sorted((row["id"], row["text"], row["text"].split().count(word)) for row in rows)
    if "keep_top" in cut:
        # Ties go by the order in which files were tagged, so only the counts are certain.
        return sorted(count for _, _, count in counts)[-max(1, round(len(counts) / 2)) :]
    return [row for row in counts if row[2] or "keep" not in cut]


def held(output):
    """What a reader gets from the output, or None if it is told that there is no whole output."""
    try:
        return sorted((one.id, one.text, len(one.spans)) for one in formats.read_labelled(source_of(output)))
    except propray.DataError as error:
        assert any(cause in str(error) for cause in ("unfinished", "does not exist", "holds no file"))
        return None


def matches(rows, answer):
    return rows == answer or sorted(count for _, _, count in rows) == answer


def snapshot(folder):
    return {str(file): file.is_file() and file.read_bytes() for file in folder.rglob("*")}


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("name", ["out", "out.jsonl"])
@pytest.mark.parametrize(
    "seed", [n if n in (0, 1, 7) else pytest.param(n, marks=pytest.mark.soak) for n in range(20)]
)
def test_an_output_is_whole_and_right_or_says_that_it_is_not(models, tmp_path, monkeypatch, name, seed):
    monkeypatch.setattr(records, "CHUNK_ROWS", 3)
    monkeypatch.setattr(corpus, "BUNDLE_BYTES", 1)
    rng, inputs, outputs = random.Random(f"{name} {seed}"), tmp_path / "in", tmp_path / "outputs"
    inputs.mkdir()
    outputs.mkdir()
    output, word, cut, tagged_by = outputs / name, WORDS[0], {}, set()
    answers = []
    """What the output may hold: the result of the last command that finished, or of any killed since."""

    def write(file):
        texts = [" ".join(["town road", *rng.choices(WORDS[:2], k=3)][n > 0 :]) for n in range(5)]
        toy.write_jsonl(file, [{"id": f"{file.stem}-{n}", "text": text} for n, text in enumerate(texts)])
        # An edit then changes neither the name, the size nor the time.
        os.utime(file, (0, 0))

    def tag(**options):
        options = {"backend": "local", "precision": "fp32", **cut, **options}
        return propray.tag(inputs, output, model=models[word], **options)

    write(inputs / "0.jsonl")
    for number, step in enumerate([*rng.choices(STEPS, k=40), "tag"], 1):
        files, before, answer = sorted(inputs.iterdir()), snapshot(outputs), expected(inputs, word, cut)
        if step in ("edit", "add"):
            write(rng.choice(files) if step == "edit" else inputs / f"{number}.jsonl")
        elif step == "remove" and len(files) > 1:
            rng.choice(files).unlink()
        elif step == "model":
            word = rng.choice(list(models))
        elif step == "cut":
            cut = rng.choice(CUTS)
        elif step == "mistype":
            was_left_clean = not any("_writers" in file or "_spool" in file for file in before)
            with pytest.raises((propray.ConfigError, propray.DataError)):
                tag(**rng.choice(MISTAKES))
            assert snapshot(outputs) == before or not was_left_clean
        elif step == "kill":
            killed_at(rng.randrange(12 + 10 * len(files)), tag)
            answers.append(answer)
            tagged_by.add(word)
        elif step == "tag":
            try:
                totals = tag()
            except propray.ConfigError as error:
                assert "another model" in str(error) and tagged_by - {word}
                paths.remove_tree(output) if output.is_dir() else output.unlink()
                totals = tag()
            answers, tagged_by = [answer], {word}
            assert matches(held(output), answer)
            assert (totals["kept"], totals["kept"] + totals["dropped"]) == (len(answer), 5 * len(files))
        rows = held(output)
        assert rows is None or any(matches(rows, allowed) for allowed in answers), (number, step)
