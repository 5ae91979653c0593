import csv
import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import propray
from propray.inference.shards import InMemoryRows

TEXTS = ["the vile crooks met on monday", "the town voted for a new road", ""]


@pytest.fixture(scope="module")
def models(toy_result, text_recipe, tmp_path_factory):
    classifier = propray.run(text_recipe, output=tmp_path_factory.mktemp("classifier"))
    return {"insult": toy_result.model, "tone": classifier.model, "again": classifier.model}


@pytest.fixture
def source(tmp_path):
    rows = [{"text": text, "label": "mine", "tone_label": "mine too"} for text in TEXTS]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return tmp_path / "in.jsonl"


def test_each_model_writes_what_it_would_alone_and_the_input_is_read_once(
    models, source, tmp_path, monkeypatch
):
    reads, read = [], InMemoryRows.read
    monkeypatch.setattr(InMemoryRows, "read", lambda rows: reads.append(rows) or read(rows))
    summary = propray.tag(source, tmp_path / "all", model=models)
    assert len(reads) == 1
    together = pq.read_table(tmp_path / "all")
    for name, columns in (("insult", ["spans"]), ("tone", ["label", "probs"]), ("again", ["label", "probs"])):
        propray.tag(source, tmp_path / name, model=models[name])
        for column in columns:
            assert together[f"{name}_{column}"].equals(pq.read_table(tmp_path / name)[column])
    assert together["label"].to_pylist() == ["mine"] * 3
    assert together["input_tone_label"].to_pylist() == ["mine too"] * 3
    assert summary["spans"] == 1 and summary["marked"] > 0
    assert sum(count for label, count in summary["labels"].items() if label.startswith("tone: ")) == 3


def test_named_models_reach_files_stdout_and_python(models, source, command):
    flags = [f"--model={name}={path}" for name, path in models.items()]
    predicted = propray.load(models).predict(TEXTS)
    labels = [record.columns["tone_label"] for record in predicted]
    assert [(span["start"], span["end"]) for span in predicted[0].columns["insult_spans"]] == [(4, 15)]
    assert [
        json.loads(line)["tone_label"] for line in command("tag", source, "-", *flags)[1].splitlines()
    ] == labels
    assert command("tag", source, "out.csv", *flags)[0] == 0
    rows = list(csv.DictReader(Path("out.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [row["tone_label"] for row in rows] == labels
    assert json.loads(rows[0]["insult_spans"])[0]["end"] == 15


def test_a_path_with_an_equals_sign_stays_a_path_and_mixed_forms_are_refused(models, source, command):
    Path("seed=0").symlink_to(models["tone"])
    assert command("tag", source, "out", "--model=seed=0")[0] == 0
    assert (
        "probs" in pq.read_table("out").column_names and "seed_probs" not in pq.read_table("out").column_names
    )
    code, _, error = command("tag", source, "mixed", "--model=seed=0", f"--model=insult={models['insult']}")
    assert code and "Some models have a name and some do not" in error
    with pytest.raises(propray.ConfigError, match="cannot be named"):
        propray.load({"../up": models["tone"]})
