"""Applies seeded sequences of commands and accidents to one output, beside a model of what it must hold."""

import json
import os
import random
import sys
import traceback
from itertools import count

import pytest

import propray
from propray import formats, paths, records
from propray.api.inputs import source_of
from propray.outputs.manifest import MANIFEST
from propray.paths import s3 as s3_paths
from propray.store.files import read_json
from tests import toy

WORDS = ("town", "road", "river")
STEPS = ["tag"] * 2 + ["kill"] * 5 + ["edit", "edit", "add", "remove", "model", "cut", "cut", "mistype"]
MISTAKES = [{"text_column": "txet"}, {"id_column": "di"}, {"keep": "spans.twon>0"}, {"precision": "fp23"}]
CUTS = [{}, {"keep": "spans>0"}, {"keep": "spans>1"}, {"keep_top": 0.5, "by": "spans"}, {"probs": "columns"}]
KILLED, REFUSED = 9, 2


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
    """Run the command in a child that dies, with no clean-up, just before its nth change to a file.

    Return whether it did. If it has fewer changes to make, it must finish or be refused.
    """
    if child := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code in (0, REFUSED, KILLED)
        return code == KILLED
    changes = count()

    def die(event, arguments):
        is_request = event == "http.client.send" and bytes(arguments[1][:4]) in (b"PUT ", b"DELE", b"POST")
        if (is_request or event in ("os.rename", "os.remove", "os.link")) and next(changes) >= change:
            os._exit(KILLED)

    try:
        # The parent's connections are not the child's to use.
        s3_paths.client.cache_clear()
        sys.addaudithook(die)
        command()
        os._exit(0)
    except propray.ConfigError:
        os._exit(REFUSED)
    finally:
        traceback.print_exc()
        os._exit(1)


def expected(folder, word, cut):
    rows = [json.loads(line) for file in sorted(folder.iterdir()) for line in file.read_text().splitlines()]
    counts = sorted((row["id"], row["text"], row["text"].split().count(word)) for row in rows)
    if "keep_top" in cut:
        # Ties go by the order in which files were tagged, so only the counts are certain.
        return sorted(count for _, _, count in counts)[-max(1, round(len(counts) / 2)) :]
    return [row for row in counts if row[2] > int(cut.get("keep", ">-1").partition(">")[2])]


def held(output):
    """What a reader gets from the output, or None if it is told that there is no whole output."""
    try:
        rows = formats.read_labelled(source_of(str(output)))
    except propray.DataError as error:
        assert any(cause in str(error) for cause in ("unfinished", "does not exist", "holds no file"))
        return None
    return sorted((one.id, one.text, len(one.spans)) for one in rows)


def matches(rows, answer):
    return rows == answer or sorted(count for _, _, count in rows) == answer


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("name", ["out", "out.jsonl"])
@pytest.mark.parametrize(
    ("where", "seed"),
    [
        pytest.param(where, seed, marks=[] if where == "disk" and seed < 2 else [pytest.mark.soak])
        for where, seeds in (("disk", 20), ("s3", 3))
        for seed in range(seeds)
    ],
)
def test_an_output_is_whole_and_right_or_says_that_it_is_not(
    models, request, tmp_path, monkeypatch, name, where, seed
):
    monkeypatch.setattr(records, "SHARD_ROWS", 3)
    monkeypatch.setattr("propray.annotate.plan._MAX_FILES_IN_RANGE", 1)
    rng, inputs = random.Random(f"{name} {where} {seed}"), tmp_path / "in"
    inputs.mkdir()
    outputs = request.getfixturevalue("s3") if where == "s3" else tmp_path / "outputs"
    output, word, cut, kills = outputs / name, WORDS[0], CUTS[seed % len(CUTS)], 0
    answers = []
    """What the output may hold: the result of the last command that finished, or of any killed since."""

    def write(file):
        texts = [" ".join(["town road", *rng.choices(WORDS[:2], k=3)][n > 0 :]) for n in range(5)]
        # A new file may bring a new column.
        more = {f"c{rng.randrange(2)}": 1} if rng.random() < 0.3 else {}
        toy.write_jsonl(
            file, [{"id": f"{file.stem}-{n}", "text": text, **more} for n, text in enumerate(texts)]
        )
        # An edit then changes neither the name, the size nor the time.
        os.utime(file, (0, 0))

    def tag(**options):
        options = {"backend": "local", "precision": "fp32", **cut, **options}
        return propray.tag(inputs, str(output), model=models[word], **options)

    write(inputs / "0.jsonl")
    for number, step in enumerate([*rng.choices(STEPS, k=40), "tag"], 1):
        files, answer = sorted(inputs.iterdir()), expected(inputs, word, cut)
        if step in ("edit", "add"):
            write(rng.choice(files) if step == "edit" else inputs / f"{number}.jsonl")
        elif step == "remove" and len(files) > 1:
            rng.choice(files).unlink()
        elif step == "model":
            word = rng.choice(list(models))
        elif step == "cut":
            cut = rng.choice(CUTS)
        elif step == "mistype":
            before = paths.listing(outputs)
            with pytest.raises((propray.ConfigError, propray.DataError)):
                tag(**rng.choice(MISTAKES))
            assert paths.listing(outputs) == before or any("_writers" in str(file.path) for file in before)
        elif step == "kill":
            overwrite = rng.random() < 0.7
            kills += killed_at(rng.randrange(rng.choice([6, 20, 50])), lambda o=overwrite: tag(overwrite=o))
            answers.append(answer)
        elif step == "tag":
            try:
                totals = tag()
            except propray.ConfigError as error:
                assert "another model" in str(error) or "holds all the tagged rows" in str(error)
                totals = tag(overwrite=True)
            answers = [answer]
            assert matches(held(output), answer)
            assert (totals["kept"], totals["kept"] + totals["dropped"]) == (len(answer), 5 * len(files))
            assert not [file for file in paths.listing(outputs) if "_staging" in str(file.path)]
        rows = held(output)
        if rows is not None and name == "out" and read_json(output / MANIFEST)["kind"] == "kept":
            assert not paths.listing(output / "_staging"), (number, step)
        assert rows is None or any(matches(rows, allowed) for allowed in answers), (number, step)
    assert kills >= 2
