from pathlib import Path

import pytest
from ruamel.yaml import YAML

from propray import ConfigError, formats, paths
from propray.api import submit, upload
from propray.recipe.data import Source
from propray.recipe.loading import load_recipe
from propray.recipe.sweep_cells import cells_of
from tests import servers, toy


def test_a_sweep_travels_with_its_cells_and_their_inputs(toy_recipe, encoders, s3, tmp_path):
    for name in ("a", "b"):
        toy.write_jsonl(tmp_path / f"part-{name}.jsonl", [{"text": f"the town met {name}"}])
    (tmp_path / "unrelated.jsonl").touch()
    grid = {
        "model.encoder": [str(encoders["bert"]), str(encoders["roberta"])],
        "method.ratio": ["1:1", "1:4"],
    }
    overrides = {"store": str(s3), "data.pool": str(tmp_path / "part-*.jsonl")}
    job = submit.recipe_job(str(toy_recipe), overrides, grid, None, False)
    assert job.arguments == ["sweep", "recipe.yaml", f"--output={s3}/outputs/toy-sweep"]
    assert str(tmp_path.parent) not in job.files["recipe.yaml"]
    (tmp_path / "recipe.yaml").write_text(job.files["recipe.yaml"])
    there = cells_of(load_recipe(tmp_path / "recipe.yaml"), {}, [])
    here = cells_of(load_recipe(toy_recipe, overrides), grid, list(overrides))
    assert [cell.name for cell in there] == [cell.name for cell in here]
    assert formats.read_labelled(there[0].recipe.data.pool) == formats.read_labelled(here[0].recipe.data.pool)
    assert "unrelated.jsonl" not in {item.path.name for item in paths.listing(s3)}


def test_ptc_labels_take_their_articles_along(s3, tmp_path):
    (tmp_path / "train-articles").mkdir()
    (tmp_path / "train-articles/article1.txt").write_text("The vile crooks.")
    (tmp_path / "train-task-si.labels").write_text("1\t4\t15\n")
    source, inputs = Source(path=str(tmp_path / "train-task-si.labels")), upload.InputUpload()
    inputs.add_source(source)
    (moved,) = inputs.send(s3).values()
    assert formats.read_labelled(Source(path=moved)) == formats.read_labelled(source)


def test_large_local_inputs_are_refused_before_any_is_sent(toy_recipe, s3, tmp_path):
    with (tmp_path / "pool.jsonl").open("wb") as file:
        file.truncate(upload.MOST_BYTES)
    with pytest.raises(ConfigError, match=r"pool\.jsonl has 200 MB.*Copy it to S3"):
        submit.recipe_job(str(toy_recipe), {"store": str(s3), "data.pool": file.name}, None, None, False)
    assert not s3.exists()


@pytest.mark.parametrize(
    ("uri", "sent"),
    [("databricks", "databricks"), ("databricks://team", "databricks://team"), ("sqlite:///here.db", None)],
)
def test_the_job_logs_where_this_machine_would_if_it_can(toy_recipe, monkeypatch, uri, sent):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    job = submit.recipe_job(str(toy_recipe), {"tracking.enabled": True}, None, None, shared_disk=True)
    assert YAML(typ="safe").load(job.files["recipe.yaml"])["tracking"]["uri"] == sent


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"store": "s3://nowhere/propray"}, "no bucket nowhere"),
        ({"store": "here"}, "--set store=s3://"),
        ({"tracking.enabled": True}, "holds a password"),
    ],
)
def test_a_job_that_cannot_work_is_not_built(toy_recipe, s3, monkeypatch, keys, message):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://me:word@127.0.0.1")
    with pytest.raises(ConfigError, match=message):
        submit.recipe_job(str(toy_recipe), {"store": str(s3), **keys}, None, None, False)


def test_a_job_from_python_gets_its_table_and_the_options_that_read_it(toy_result, s3, monkeypatch):
    monkeypatch.setattr(submit, "Jobs", str)
    monkeypatch.setattr(submit, "_submit", lambda _, job, options, wait: [*job.arguments, *options])
    rows = [{"body": "the town met"}]
    command = submit.submit_tag("head:8265", rows, f"{s3}/out", Path(toy_result.model), text_column="body")
    _, uploaded, _, model, flag = command
    assert flag == "--text-column=body" and model.startswith(f"--model={s3}/")
    (record,) = formats.read_labelled(Source(path=uploaded, text_column="body"))
    assert record.text == "the town met"


def test_an_address_where_nothing_answers_is_refused_with_the_fix(command, toy_recipe, monkeypatch):
    address = f"127.0.0.1:{servers.free_port()}"
    monkeypatch.setenv("RAY_AUTH_TOKEN", "token")
    code, _, error = command("submit", "--address", address, "--", "run", toy_recipe)
    assert code == 2 and "Check --address" in error


@pytest.mark.parametrize(
    "words", [["evaluate", "a", "b"], ["run"], ["run", "quickstart", "--grid", "seed=1"]]
)
def test_a_wrong_inner_command_is_refused(command, words):
    assert command("submit", "--address", "http://127.0.0.1:1", "--", *words)[0] == 2


def test_a_packed_sweep_runs_from_s3_alone(toy_recipe, s3, command, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    overrides = {"store": str(s3), "train.steps": 2, "method.iterations": 1, "method.student_steps": "same"}
    job = submit.recipe_job(str(toy_recipe), overrides, {"method.ratio": ["1:1", "1:4"]}, None, False)
    (tmp_path / "recipe.yaml").write_text(job.files["recipe.yaml"])
    code, out, _ = command(*job.arguments)
    assert code == 0 and f"Report: {job.output}/report.html" in out and (job.output / "report.html").is_file()
    assert "Freed 0.0 MB" in command("clean", "--store", s3, "--keep-days=0")[1]
