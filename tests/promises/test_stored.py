"""What each release stored must open whole. `storing.py` made the archives."""

import inspect
import json
import os
import re
import shutil
import sys
from pathlib import Path
from zipfile import ZipFile

import pyarrow.parquet as pq
import pytest
import requests
from mlflow import pyfunc
from ruamel.yaml import YAML

import propray
from propray import formats, records
from propray.annotate.filtering.tagged_output import TaggedOutput
from propray.api.inputs import source_of
from propray.models import folder as model_folder
from propray.outputs.output import Output
from propray.recipe.loading import load_recipe
from propray.results import result
from tests.chat_server import chat_server, text_of
from tests.promises.storing import ASKED, models_in

ARCHIVES = sorted(Path(__file__).with_name("stored").glob("*.zip"))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda archive: archive.stem)
def stored(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(request.param, root)
    return root


@pytest.fixture(scope="module", params=ARCHIVES[2:], ids=lambda archive: archive.stem)
def recent(request, tmp_path_factory):
    """An archive that also holds teachers, paid answers and every form of tagged output."""
    root = tmp_path_factory.mktemp("recent")
    shutil.unpack_archive(request.param, root)
    return root


def predictions_in(path):
    return formats.read_predictions(source_of(path))


def read(path):
    return json.loads(path.read_text())


def leaves(tree, path=()):
    """Every value that is set, by where it lies."""
    if isinstance(tree, dict | list):
        pairs = tree.items() if isinstance(tree, dict) else enumerate(tree)
        return {at: value for key, child in pairs for at, value in leaves(child, (*path, key)).items()}
    return {} if tree is None else {path: tree}


def assert_predicted_again(then, now, model):
    wanted, found = (leaves([record.to_dict() for record in side]) for side in (then, now))
    wanted = {at: value for at, value in wanted.items() if not at[1].startswith("input_")}
    assert {at: found.get(at) for at in wanted} == pytest.approx(wanted, abs=1e-4), model
    if then[0].spans is not None:
        assert [len(one.spans) for one in now] == [len(one.spans) for one in then]


def test_there_is_an_archive_of_todays_formats(tmp_path):
    shutil.unpack_archive(ARCHIVES[-1], tmp_path)
    run = tmp_path / "runs/spans"
    assert read(run / "model/propray.json")["format"] == model_folder.FORMAT
    assert read(run / "result.json")["format"] == result.FORMAT
    assert read(tmp_path / "sweep/sweep.json")["format"] == result.SWEEP_FORMAT
    assert read(tmp_path / "tagged/spans/model/_propray.json")["format"] == records.FORMAT
    assert YAML().load(run / "recipe.yaml")["format"] == propray.Recipe().format


def test_models_predict_what_they_did_and_their_tagged_rows_open(stored):
    rows, models = formats.read_labelled(source_of(stored / "rows.jsonl")), models_in(stored / "runs")
    assert len(models) >= 5
    for model in models:
        tagged = stored / "tagged" / model.relative_to(stored / "runs")
        then = predictions_in(tagged)
        assert [(one.text, one.columns["page"]) for one in then] == [
            (row["text"], 7) for row in pq.read_table(tagged).to_pylist()
        ]
        assert any(one.spans or one.probs or one.columns.get("score") for one in then)
        now = propray.load(model, precision="fp32").predict(rows)
        assert_predicted_again(then, now, model)


@pytest.mark.parametrize("name", ["class_names", "nli", "terms", "term_spans", "hub", "overlay"])
def test_teachers_predict_what_they_did(recent, name, command):
    if not (recent / "teachers" / name).is_dir():
        pytest.skip("this release had no such teacher")
    then = predictions_in(recent / "tagged_by_teachers" / name)
    assert len({str((one.spans, one.probs)) for one in then}) > 1
    rows = formats.read_labelled(source_of(recent / "comments.jsonl"))
    now = propray.load(recent / "teachers" / name, precision="fp32").predict(rows)
    assert_predicted_again(then, now, name)
    assert command("report", recent / "teachers" / name, "--json")[0] == 0


def test_a_stored_sheet_is_scored_and_any_stored_output_can_be_audited(recent, tmp_path):
    assert propray.audit_draw(recent / "forms/whole", tmp_path / "new.csv")["added"] > 0
    for sheet in recent.glob("audit.csv"):
        scored = propray.audit_score(recent / "forms/whole", sheet, page=tmp_path / "page.html", track=False)
        assert scored["share"] == {"estimate": 1, "low": 1, "high": 1}


def test_paid_answers_are_not_paid_for_again(recent, tmp_path, encoders):
    shutil.copytree(recent / "asked/answers", tmp_path / "answers")
    (tmp_path / "classes.txt").write_text("toxic\nnot toxic\n")
    keys = {"store": tmp_path, "data.test": recent / "asked/test.jsonl", "model.encoder": encoders["bert"]}
    with chat_server() as server:
        keys |= {"method.teacher.classes": tmp_path / "classes.txt", "method.teacher.llm.url": server.url}
        recipe = YAML().load(recent / "asked/run/recipe.yaml")
        if recipe.get("format", 1) > 1:
            # From this version on, answers belong to their server.
            keys["method.teacher.llm.moved_from"] = recipe["method"]["teacher"]["llm"]["url"]
        propray.run(recent / "asked/run/recipe.yaml", keys, output=tmp_path / "again")
    labels = [row.label for row in predictions_in(tmp_path / "again/predictions/teacher.test.parquet")]
    assert labels[:-1] == ["not toxic", "toxic", "toxic"]
    # What version 1 stored for the last text is an error, and no answer.
    assert set(map(text_of, server.bodies)) <= {ASKED[-1]}


@pytest.mark.parametrize(
    "name",
    [
        *("whole.parquet", "whole.jsonl", "whole.jsonl.gz", "whole.csv", "columns", "columns.parquet"),
        *("top", "kept", "kept.parquet", "kept.jsonl"),
    ],
)
def test_every_form_of_output_opens_with_the_rows_that_it_showed(recent, name):
    whole = predictions_in(recent / "forms/whole")
    middle = sorted(row.probs["toxic"] for row in whole)[len(whole) // 2]
    wanted = {
        "top": [row for row in whole if row.probs["toxic"] >= middle],
        "kept": [row for row in whole if row.label == "toxic"],
    }.get(name.split(".")[0], whole)
    assert len(whole) == 12 and 0 < len(wanted) < 12 + (wanted is whole)
    found = predictions_in(recent / "forms" / name)
    assert [(row.id, row.text, row.label, int(row.columns["page"])) for row in found] == [
        (row.id, row.text, row.label, row.columns["page"]) for row in wanted
    ]
    assert leaves([row.probs for row in found]) == pytest.approx(leaves([row.probs for row in wanted]))


def test_a_stored_output_is_filtered_without_its_model(recent, tmp_path):
    propray.tag(recent / "forms/whole", tmp_path / "kept", keep="label==toxic", backend="local")
    now, then = (predictions_in(folder / "kept") for folder in (tmp_path, recent / "forms"))
    assert [(row.id, row.probs) for row in now] == [(row.id, row.probs) for row in then]


@pytest.mark.parametrize("name", ["whole", "columns", "top", "whole.csv", "kept.parquet"])
def test_a_stored_output_is_brought_up_to_date_without_its_model(recent, tmp_path, monkeypatch, work, name):
    if read(recent / "forms/whole/_propray.json")["format"] == records.FORMAT:
        pytest.skip("this output is up to date")
    shutil.copytree(recent / "forms", tmp_path / "forms")
    output, source = tmp_path / "forms" / name, Path(shutil.copy(recent / "comments.jsonl", tmp_path))
    # The archive has neither the exact times nor the paths, by which an output knows its input and its model.
    monkeypatch.setattr(
        "propray.annotate.output.model_digest", lambda _: read(recent / "forms/whole/_propray.json")["model"]
    )
    (written,) = set(
        re.findall(r"comments.jsonl\|jsonl\|\d+\|(\d+)", (recent / "forms/whole/_propray.json").read_text())
    )
    os.utime(source, ns=(int(written), int(written)))
    with pytest.raises(propray.DataError, match="no column 'typo'"):
        propray.tag(source, output, model=recent / "runs/cosine", text_column="typo", backend="local")
    assert sum(len(table) for table, _ in TaggedOutput(output).rows()) == 12
    keep = None if name in ("whole", "columns") else "label!=toxic"
    propray.tag(source, output, model=recent / "runs/cosine", keep=keep, backend="local")
    wanted = [row for row in predictions_in(recent / "forms/whole") if not keep or row.label != "toxic"]
    assert [(row.id, row.probs) for row in predictions_in(output)] == [(row.id, row.probs) for row in wanted]
    schemas = [pq.read_schema(file) for file in output.parent.glob(f".{name}.propray/**/*.parquet")]
    assert not work["shards"] and not any("text" in schema.names for schema in schemas)
    assert sum(pq.read_metadata(file).num_rows for file in output.glob("**/*.parquet")) in (0, len(wanted))
    assert "map<" not in "".join(str(pq.read_schema(file)) for file in output.glob("*.parquet"))


def test_a_stored_run_is_known_for_proprays_own(stored):
    for run in (stored / "runs").iterdir():
        files = Output(run).files
        assert {"result.json", "model/propray.json", "predictions/gold/test.parquet"} <= set(files)


def test_models_side_by_side_predict_what_they_did(recent):
    then = predictions_in(recent / "forms/side_by_side")
    assert {"tone_label", "tone_probs", "insult_spans", "rating_score"} <= set(then[0].columns)
    runs = {"tone": "cosine", "insult": "spans", "rating": "scores"}
    models = propray.load({name: recent / "runs" / run for name, run in runs.items()}, precision="fp32")
    now = models.predict(formats.read_labelled(source_of(recent / "comments.jsonl")))
    assert_predicted_again(then, now, "side by side")


@pytest.mark.parametrize("name", ["spans", "texts"])
def test_saved_mlflow_models_predict_what_they_did_through_todays_loader(name, tmp_path, monkeypatch):
    # MLflow puts the model's own copy of propray on the path, where it loses to the one that is imported.
    monkeypatch.setattr(sys, "path", list(sys.path))
    # The stored rows are in fp32, and a served model takes bf16 where the CPU has it.
    monkeypatch.setattr("propray.nn.precision.best_precision", lambda device: "fp32")
    archives = [archive for archive in ARCHIVES if f"mlflow/{name}/MLmodel" in ZipFile(archive).namelist()]
    for archive in archives:
        root = tmp_path / archive.stem
        shutil.unpack_archive(archive, root)
        then = predictions_in(root / "tagged" / name / "model")
        model = pyfunc.load_model(root / "mlflow" / name)
        assert Path(inspect.getfile(type(model._model_impl))).is_relative_to(Path(propray.__file__).parent)
        served = model.predict({"text": [row.text for row in then], "lang": [row.lang for row in then]})
        stored_rows = leaves([{column: row.to_dict()[column] for column in served} for row in then])
        served_rows = {
            at: value for at, value in leaves(served.to_dict("records")).items() if at[-1] != "text"
        }
        assert stored_rows and served_rows == pytest.approx(stored_rows, abs=1e-4)
    assert archives


def test_results_give_their_scores_again_without_the_store(stored, command):
    for run in (stored / "runs").iterdir():
        was = read(run / "result.json")
        name, metric = was["iterations"][was["best_iteration"]]["name"], was["test"]["metric"]
        files = [run / "predictions" / file for file in (f"{name}.test.parquet", "gold/test.parquet")]
        assert propray.evaluate(*files, metric=metric)["score"] == pytest.approx(was["test"]["score"])
        settings = json.loads(command("report", run, "--json")[1])["settings"]
        assert was["test"]["score"] in [pytest.approx(row["test"]) for row in settings]
        # Regression has no analysis of errors.
        assert command("analyze", "errors", run)[0] == 0 or run.name == "scores"


def test_a_sweep_gives_its_figures_again(stored, command):
    was = read(stored / "sweep/sweep.json")["settings"]
    now = json.loads(command("report", stored / "sweep", "--json")[1])["settings"]
    figures = {at: value for at, value in leaves(was).items() if isinstance(value, float)}
    assert figures and {at: leaves(now).get(at) for at in figures} == pytest.approx(figures)


def test_resolved_recipes_keep_every_value(stored):
    for file in stored.rglob("recipe.yaml"):
        assert leaves(YAML().load(file)).items() <= leaves(load_recipe(str(file)).model_dump()).items()


def test_a_labelling_session_goes_on(stored, encoders, tmp_path, monkeypatch):
    if not (folder := stored / "labelled").is_dir():
        pytest.skip("this release had no labelling page")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    states = []

    def look(address):
        states.append(requests.get(f"{address}api/state").json())
        requests.post(f"{address}api/stop")

    files = folder / "corpus.jsonl", folder / "labels.jsonl"
    summary = propray.label(*files, encoder=encoders["bert"], open_browser=False, on_start=look)
    assert (summary["classes"], states[0]["skipped"]) == ({"toxic": 1, "unused": 0}, 1)
