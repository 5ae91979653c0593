import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
from ruamel.yaml import YAML

from propray import gauges
from propray.backends.ray.autoscaling import autoscaler_nodes
from propray.recipe.loading import load_recipe, parse_overrides

ROOT = Path(__file__).parents[2]
GRAFANA = ROOT / "dashboards/grafana"


def read(path):
    return YAML(typ="safe").load(ROOT / path)


def test_the_launchers_file_fits_rays_schema_and_tells_propray_what_can_be_added(tmp_path, monkeypatch):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(read("cluster.yaml"))
    validate_config(config)
    assert all((ROOT / local).exists() for local in config["file_mounts"].values())
    assert all(
        "IamInstanceProfile" in kind["node_config"] for kind in config["available_node_types"].values()
    )
    (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(config))
    monkeypatch.setenv("HOME", str(tmp_path))
    assert autoscaler_nodes() == [{"CPU": 4, "GPU": 1}] * 8


def test_the_rayjob_fits_its_schemas_and_runs_a_valid_recipe(monkeypatch):
    job = read("rayjob.yaml")
    jsonschema.validate(job, read("tests/deployment/rayjob.schema.yaml"))
    cluster = job["spec"]["rayClusterSpec"]
    head, (workers,) = cluster["headGroupSpec"], cluster["workerGroupSpecs"]
    for group in (head, workers):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "node"}, **group["template"]}
        kubernetes_validate.validate(pod, "1.34", strict=True)
    for variable in head["template"]["spec"]["containers"][0]["env"]:
        monkeypatch.setenv(variable["name"], variable["value"])
    limits = workers["template"]["spec"]["containers"][0]["resources"]["limits"]
    node = {"CPU": int(limits["cpu"]), "GPU": int(limits["nvidia.com/gpu"])}
    assert autoscaler_nodes() == [node] * workers["maxReplicas"]
    _, _, name, *words = shlex.split(job["spec"]["entrypoint"])
    assert load_recipe(name, parse_overrides([word for word in words if "=" in word])).sweep.grid


def test_every_image_has_the_pinned_ray():
    pinned = re.search(r"^ray==(.*)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)[1]
    assert all(pinned in (ROOT / name).read_text() for name in ("cluster.yaml", "Dockerfile", "rayjob.yaml"))


def test_the_dashboard_and_alerts_use_every_gauge_and_the_provisioned_source():
    dashboard = (GRAFANA / "dashboards/propray.json").read_text()
    used = re.findall(r"ray_propray_(\w+)", dashboard + (ROOT / "dashboards/alerts.yml").read_text())
    assert set(used) == set(gauges.MEANINGS)
    (source,) = read(GRAFANA / "provisioning/datasources/prometheus.yml")["datasources"]
    assert {panel["datasource"]["uid"] for panel in json.loads(dashboard)["panels"]} == {source["uid"]}


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus")
@pytest.mark.parametrize("command", ["check config prometheus.yml", "test rules alerts_test.yml"])
def test_promtool_passes(tmp_path, command):
    for file in ROOT.glob("dashboards/*.yml"):
        shutil.copy(file, tmp_path)
    (tmp_path / "auth_token").write_text("token")
    done = subprocess.run(["promtool", *command.split()], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
