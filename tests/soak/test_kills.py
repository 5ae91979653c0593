"""Kills the driver or a worker of `propray tag` at seeded random moments, and runs it again."""

import gzip
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from propray import paths
from propray.formats.files import parquet
from tests import toy

SHARDS = 70


@pytest.fixture(scope="module")
def start(toy_result, tmp_path_factory):
    import ray

    rows = [{"id": record.id, "text": record.text} for record in toy.documents(100 * SHARDS, 5)]
    source = toy.write_jsonl(tmp_path_factory.mktemp("soak") / "in.jsonl", [*rows, {"text": None}])
    # Workers read ranges of the plain file, and get the compressed one through the spool.
    source.with_suffix(".jsonl.gz").write_bytes(gzip.compress(source.read_bytes()))
    environment = os.environ | {"RAY_ADDRESS": ray.get_runtime_context().gcs_address}

    def start(output, folder, workers, suffix=".jsonl"):
        command = [
            sys.executable,
            Path(__file__).with_name("driver.py"),
            folder / "begun",
            "tag",
            source.with_suffix(suffix),
            output,
        ]
        command += ["--model", toy_result.model, "--workers", workers, "--precision", "fp32"]
        return subprocess.Popen(list(map(str, command)), cwd=folder, env=environment, stdout=subprocess.PIPE)

    return start


@pytest.fixture(scope="module")
def clean(start, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    assert start(folder / "out", folder, 2).wait() == 0
    return toy.rows_in(folder / "out")


def wait_for(condition, process):
    while not (found := condition()):
        assert process.poll() is None, "the job ended before the moment came"
        time.sleep(0.005)
    return found


def workers():
    from ray._private.state import actors

    alive = actors(actor_state_name="ALIVE").values()
    return [actor["Pid"] for actor in alive if "TagActor" in actor["ActorClassName"]]


@pytest.mark.parametrize("where", ["disk", "s3"])
@pytest.mark.parametrize("seed", range(20))
def test_a_kill_loses_no_row_doubles_none_and_redoes_no_shard(start, clean, request, tmp_path, where, seed):
    rng = random.Random(f"{where} {seed}")
    output = request.getfixturevalue("s3") if where == "s3" else tmp_path / "out"
    begun = tmp_path / "begun"
    begun.touch()
    suffix = ".jsonl.gz" if seed % 4 > 1 else ".jsonl"
    driver = start(output, tmp_path, 2, suffix)
    victim = driver.pid if seed % 2 else rng.choice(wait_for(workers, driver))
    count = rng.randint(1, SHARDS - 20)
    wait_for(lambda: len(paths.names(output)) >= count, driver)
    time.sleep(rng.uniform(0, 0.05))
    os.kill(victim, signal.SIGKILL)
    finished, position = toy.shards_in(output), len(begun.read_text())
    assert driver.wait(300) == (-signal.SIGKILL if seed % 2 else 0)

    again = start(output, tmp_path, rng.choice([1, 2]), suffix)
    totals = again.communicate(timeout=300)[0].decode()
    assert again.returncode == 0 and f"{100 * SHARDS:,} rows" in totals and "1 bad row " in totals
    assert toy.rows_in(output) == clean
    first_ids = {parquet.table(output / name)["id"][0].as_py() for name in finished}
    assert len(finished) < len(toy.shards_in(output)) and not first_ids & set(
        begun.read_text()[position:].split()
    )
