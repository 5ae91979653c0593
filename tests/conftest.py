import os
import runpy
import socket
from pathlib import Path

with socket.create_server(("127.0.0.1", 0)) as _probe:
    _S3_PORT = _probe.getsockname()[1]

_STARTUP = Path(__file__).with_name("startup")
runpy.run_path(str(_STARTUP / "sitecustomize.py"))

# Before anything imports the libraries that read them.
os.environ.update(
    # Tiny models gain nothing from more, and weights repeat only at equal thread counts.
    OMP_NUM_THREADS="1",
    PYTHONPATH=os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")])),
    # Ray's workers would yield the cores to the other tests, though theirs take longest.
    RAY_worker_niceness="0",
    HF_HUB_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    ORT_DISABLE_TELEMETRY="1",
    MLFLOW_MODEL_CATALOG_URI="",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="testsecret",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL=f"http://127.0.0.1:{_S3_PORT}",
)
for _name in (
    "MLFLOW_TRACKING_URI",
    "RAY_ADDRESS",
    "AWS_PROFILE",
    "AWS_SESSION_TOKEN",
    "AWS_ENDPOINT_URL_S3",
    "AWS_NO_SIGN_REQUEST",
    "AWS_REQUEST_PAYER",
    "PROPRAY_PUBLIC_BUCKETS",
):
    os.environ.pop(_name, None)

import gc
import shutil
import sys
import uuid

import pytest
from hypothesis import settings

import propray
from propray import cli
from propray.backends.local import LocalBackend
from propray.inference.worker import ShardTagger
from propray.paths import S3Path
from tests import toy

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Deals the tests out a file at a time, so that a module's fixtures are built once."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.stem))
        if item.path.parent.name == "soak":
            item.add_marker(pytest.mark.soak)


def pytest_collection_finish():
    # Scoring a model ends in a garbage collection, which would walk all of torch and transformers each time.
    gc.freeze()


@pytest.fixture(autouse=True)
def unrendered_plots(request, monkeypatch):
    """Every run writes a report. Its plots are built, but only tests that look at them wait for the SVG."""
    if request.path.parent.name != "analysis" and "browser" not in request.fixturenames:
        monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    """Tiny random encoders, one for each family of tokenizer."""
    return {kind: toy.save_encoder(kind, tmp_path_factory.mktemp(kind)) for kind in toy.KINDS}


@pytest.fixture(scope="session")
def toy_recipe(encoders, tmp_path_factory):
    return toy.write_project(tmp_path_factory.mktemp("toy"), encoders["bert"])


@pytest.fixture(scope="session")
def toy_result(toy_recipe):
    return propray.run(toy_recipe, output=toy_recipe.parent / "out")


@pytest.fixture(scope="session")
def span_recipe(encoders, tmp_path_factory):
    return toy.write_task(tmp_path_factory.mktemp("spans"), encoders["bert"], "span_classification")


@pytest.fixture(scope="session")
def text_recipe(encoders, tmp_path_factory):
    folder = tmp_path_factory.mktemp("texts")
    return toy.write_task(folder, encoders["bert"], "text_classification", ("es", "fr", "it"))


@pytest.fixture
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    flags = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=flags, chromium_sandbox=os.geteuid() != 0
        )
        yield browser.new_context(offline=True)
        browser.close()


@pytest.fixture
def run(toy_recipe, tmp_path):
    """Runs the toy recipe with this test's own store. Keyword `train__steps` stands for `train.steps`."""

    def run(output="out", **overrides):
        overrides = {key.replace("__", "."): value for key, value in overrides.items()}
        return propray.run(toy_recipe, {"store": tmp_path / "store", **overrides}, output=tmp_path / output)

    return run


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs the command line in this test's folder, and gives the exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["propray", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code, *capsys.readouterr()

    return command


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("PROPRAY_DATA"):
        pytest.skip("PROPRAY_DATA does not name the real data")
    return Path(os.environ["PROPRAY_DATA"]).resolve()


@pytest.fixture(scope="session")
def bucket(tmp_path_factory):
    pytest.importorskip("boto3")
    from tests import seaweed

    with seaweed.serving(tmp_path_factory.mktemp("s3"), _S3_PORT) as name:
        yield name


@pytest.fixture
def s3(bucket):
    """An empty folder in a real S3 server."""
    return S3Path(bucket, uuid.uuid4().hex)


@pytest.fixture
def work(monkeypatch):
    """The trainings and shards that run in this process."""
    seen = {"trainings": [], "shards": []}
    train, prepare = LocalBackend.train, ShardTagger.prepare
    monkeypatch.setattr(
        LocalBackend, "train", lambda self, job: seen["trainings"].append(job) or train(self, job)
    )
    monkeypatch.setattr(
        ShardTagger, "prepare", lambda self, shard: seen["shards"].append(shard) or prepare(self, shard)
    )
    return seen
