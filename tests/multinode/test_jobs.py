import json
import os
import shutil
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
import requests
from mlflow import MlflowClient

import propray
from propray import paths
from propray.store.files import read_json
from tests import servers, toy
from tests.multinode.nodes import CAN_MOUNT, SECRET

DASHBOARDS = Path(__file__).parents[2] / "dashboards"


def finish(process, code=0):
    out, log = process.communicate(timeout=600)
    assert process.returncode == code and 'File "' not in log, log
    return json.loads(out) if out.startswith("{") else out, log


def settings(**keys):
    return [f"--set={key.replace('__', '.')}={value}" for key, value in {"backend": "ray", **keys}.items()]


def placed(actors):
    """How many stand on each node, and the share of a GPU that each holds."""
    shares = {n for actor in actors for name, n in actor["required_resources"].items() if name[:3] == "GPU"}
    return sorted(Counter(actor["node_id"] for actor in actors).values()), shares


def prometheus(nodes, folder, port):
    """With the project's configuration, pointed at this cluster and scraping more often."""
    config = (DASHBOARDS / "prometheus.yml").read_text().replace("/tmp/ray", str(nodes.folder / "2"))
    (folder / "prometheus.yml").write_text(config.replace("scrape_interval: 10s", "scrape_interval: 2s"))
    (folder / "auth_token").write_text(nodes.token)
    shutil.copy(DASHBOARDS / "alerts.yml", folder)
    return servers.serving(
        [
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address=127.0.0.1:{port}",
        ],
        port,
        cwd=folder,
    )


@pytest.fixture(scope="module")
def watched(cluster, recipe, bucket, tmp_path_factory):
    """One job from start to end, beside MLflow and Prometheus."""
    folder, store = tmp_path_factory.mktemp("watched"), paths.S3Path(bucket, "watched")
    mlflow, scraper = servers.free_port(), servers.free_port()
    with ExitStack() as running:
        running.enter_context(servers.mlflow_server(folder, mlflow))
        cluster.fill_up()
        if shutil.which("prometheus"):
            running.enter_context(prometheus(cluster, folder, scraper))
        keys = settings(store=store, method__iterations=1, train__workers=2, tracking__enabled=True)
        uri = f"http://127.0.0.1:{mlflow}"
        job, log = finish(cluster.submit("run", recipe, *keys, MLFLOW_TRACKING_URI=uri))
        actors = {kind: cluster.actors(kind) for kind in ("RayTrainWorker", "TagActor")}
        yield {"job": job, "log": log, "store": store, "mlflow": uri, "prometheus": scraper, **actors}


def test_a_job_trains_and_tags_on_both_workers_and_its_result_is_read_from_s3(watched, cluster, toy_result):
    assert placed(watched["RayTrainWorker"]) == ([2, 2], {1}) and placed(watched["TagActor"]) == (
        [1, 1],
        {1},
    )
    output = watched["job"]["output"]
    result = read_json(paths.to_path(output) / "result.json")
    for ours, local in zip(result["iterations"], toy_result.iterations, strict=False):
        assert ours["training"]["drawn"] == local["training"]["drawn"]
    assert toy.marked(propray.load(output).predict(["the vile crooks met"])[0]) == ["vile crooks"]
    # The nodes' GPUs are only a setting of Ray's.
    assert watched["log"].index("a GPU that torch cannot use") < watched["log"].index("Teacher: training")
    assert "Student 1: dev overlap" in watched["log"] and (paths.to_path(output) / "ray.log").is_file()
    runs = MlflowClient(watched["mlflow"]).search_runs([result["mlflow"]["experiment_id"]])
    assert [run.info.status for run in runs] == ["FINISHED"] * 3
    status, _ = finish(
        cluster.propray("status", "--json", "--store", watched["store"], "--address", cluster.address)
    )
    assert [item["status"] for item in status["runs"] + status["jobs"]] == ["finished"] * 2
    assert "report.html" in finish(cluster.propray("report", output))[0]


def test_every_query_of_the_dashboard_has_data(watched):
    if not shutil.which("prometheus"):
        pytest.skip("needs Prometheus")

    def highest(query):
        query = query.replace("$run", ".*").replace("$__rate_interval", "40s")
        address = f"http://127.0.0.1:{watched['prometheus']}/api/v1/query"
        reply = requests.get(address, {"query": f"max(max_over_time(({query})[20m:2s]))"}, timeout=60).json()
        (found,) = reply["data"]["result"]
        return float(found["value"][1])

    panels = json.loads((DASHBOARDS / "grafana/dashboards/propray.json").read_text())["panels"]
    found = {panel["title"]: [highest(target["expr"]) for target in panel["targets"]] for panel in panels}
    assert [title for title, values in found.items() if not all(values)] == ["Retries", "Rejected rows"]
    assert found["Shards"] == [4, 4] and highest("ray_propray_rows_total") == 100


def test_no_secret_from_the_environment_is_written_anywhere(watched, cluster, tmp_path_factory):
    written = [item.path.read_bytes() for item in paths.listing(watched["store"])]
    written += [cluster.get("/api/jobs/").content, watched["log"].encode()]
    for folder in (cluster.folder, *tmp_path_factory.getbasetemp().glob("watched*")):
        files = [file for file in folder.rglob("*") if file.is_file() and file.name != "auth_token"]
        written += [file.read_bytes() for file in files]
    assert sum(b"Student 1" in text for text in written) >= 2
    for secret in (SECRET, cluster.token, os.environ["AWS_SECRET_ACCESS_KEY"]):
        assert not any(secret.encode() in text for text in written)


def test_submitting_again_sends_only_code_and_recipe_and_redoes_nothing(watched, cluster, recipe):
    (recipe.parent / "venv/lib").mkdir(parents=True)
    (recipe.parent / "venv/lib/module.py").touch()
    (recipe.parent / "checkpoint.pt").write_bytes(bytes(10**6))
    keys = settings(store=watched["store"], method__iterations=1)
    job, _ = finish(cluster.submit("run", recipe.name, *keys, options=(), cwd=recipe.parent))
    servers.wait_until(lambda: cluster.get(f"/api/jobs/{job['id']}").json()["status"] == "SUCCEEDED")
    log = cluster.get(f"/api/jobs/{job['id']}/logs").json()["logs"]
    assert log.count("already trained") == 2 and "already tagged" in log
    sent = {
        path.name for path in cluster.folder.glob("2/session_latest/runtime_resources/working_dir_files/*/*")
    }
    assert sent <= {"propray", "recipe.yaml", ".propray"}
    inputs = {item.path.name for item in paths.listing(watched["store"] / "inputs")}
    encoder = {path.name for path in (recipe.parent / "encoder").iterdir()}
    assert inputs == {"train.jsonl", "dev.jsonl", "test.jsonl", "pool.jsonl", *encoder}
    assert job["id"] in finish(cluster.propray("status", cwd=recipe.parent))[0]


@pytest.mark.parametrize(
    "variables",
    [
        {"RAY_AUTH_TOKEN": ""},
        {"RAY_AUTH_TOKEN": "", "RAY_AUTH_MODE": "disabled"},
        {"RAY_AUTH_TOKEN": "wrong"},
    ],
)
def test_a_job_without_the_clusters_token_is_not_submitted(cluster, recipe, s3, variables):
    before = len(cluster.get("/api/jobs/").json())
    _, log = finish(cluster.submit("run", recipe, *settings(store=s3), **variables), 2)
    assert "RAY_AUTH_TOKEN" in log and len(cluster.get("/api/jobs/").json()) == before


def test_a_job_that_the_cluster_cannot_hold_ends_with_the_fix_and_its_exit_code(
    nodes, toy_result, recipe, s3
):
    source = recipe.with_name("pool.jsonl")
    command = ["tag", source, s3 / "out", "--model", toy_result.model, "--workers=9"]
    job, log = finish(nodes.submit(*command, AWS_REQUEST_PAYER="requester"), 2)
    assert "--workers is 9, but the cluster has room for 2" in log and job["exit_code"] == 2
    assert not (s3 / "out").exists()
    assert "AWS_REQUEST_PAYER" in nodes.get(f"/api/jobs/{job['id']}").json()["runtime_env"]["env_vars"]


@pytest.mark.skipif(not CAN_MOUNT, reason="needs a disk of each node's own")
def test_a_store_on_a_disk_that_is_not_shared_is_refused_before_training(nodes, toy_recipe):
    job = nodes.submit(
        "run", toy_recipe, *settings(store=nodes.private_disk), options=("--wait", "--shared-disk")
    )
    assert (
        f"The store is {nodes.private_disk}, which other nodes of the cluster cannot see" in finish(job, 2)[1]
    )
    assert not nodes.actors("RayTrainWorker")


# Tests that kill a node come last, so that no other has to wait for a new one.
def test_a_node_lost_during_tagging_costs_no_row(nodes, toy_result, s3, tmp_path):
    source = toy.write_jsonl(tmp_path / "in.jsonl", toy.documents(24_000, 5, sentences=1))
    job = nodes.submit(
        "tag", source, s3 / "out", "--model", toy_result.model, "--gpus=0.5", "--precision=fp32"
    )
    servers.wait_until(lambda: job.poll() is not None or toy.shards_in(s3 / "out"), pause=0.1)
    actors = nodes.actors("TagActor")
    (attempt_log,) = nodes.actors("AttemptLog")
    assert attempt_log["node_id"] not in {actor["node_id"] for actor in actors}
    nodes.kill(actors[0]["node_id"])
    assert len(toy.shards_in(s3 / "out")) < 10 and placed(actors) == ([2, 2], {0.5})
    finish(job)
    propray.tag(source, tmp_path / "clean", model=toy_result.model, backend="local", precision="fp32")
    on_ray, clean = (
        [(row["id"], [(span["start"], span["end"]) for span in row["spans"]]) for row in toy.rows_in(folder)]
        for folder in (s3 / "out", tmp_path / "clean")
    )
    assert on_ray == clean


@pytest.mark.soak
def test_a_node_lost_during_training_leaves_the_examples_of_a_clean_run(nodes, recipe, s3, run):
    keys = {
        "method__iterations": 0,
        "train__steps": 200,
        "train__checkpoint_every": 20,
        "train__eval_every": 200,
    }
    job = nodes.submit("run", recipe, *settings(store=s3, train__workers=4, train__gpus=0.5, **keys))
    servers.wait_until(
        lambda: job.poll() is not None or any(item.path.name == "checkpoint.pt" for item in paths.listing(s3))
    )
    actors = nodes.actors("RayTrainWorker")
    nodes.kill(actors[0]["node_id"])
    state, log = finish(job)
    assert placed(actors) == ([2, 2], {0.5}) and "2 of 4 workers go on" in log
    training = read_json(paths.to_path(state["output"]) / "result.json")["iterations"][0]["training"]
    assert training["drawn"] == run(**keys).iterations[0]["training"]["drawn"]
