"""Workers that die or hang on a private cluster."""

import os
import signal
import threading
import time

import pyarrow.parquet as pq
import pytest

import propray
from propray import records
from propray.backends import open_backend
from propray.backends.base import JobRequirements, Resources
from propray.backends.ray.tagging import AttemptLog
from propray.inference.shards import Shard
from propray.inference.worker import TagJob
from tests import toy


def shards(folder, fault):
    """Six shards. Reading the third calls `fault` with the number of the attempt."""

    # Defined here, so that Ray sends the class itself to its workers.
    class Rows:
        def __init__(self, number):
            self.number = number

        def __len__(self):
            return 1

        def read(self):
            if self.number == 2:
                with (folder / "attempts").open("a") as attempts:
                    attempts.write("x")
                fault((folder / "attempts").stat().st_size)
            return records.to_table([propray.Record(f"row-{self.number}", "the vile crooks met")])

    return [Shard(Rows(number), folder / f"{number}.parquet") for number in range(6)]


def tag(job, shards, tmp_path):
    with open_backend("ray", tmp_path / "ray.log", JobRequirements()) as ray:
        return sorted(index for index, _ in ray.tag(job, shards, Resources(1)))


@pytest.mark.soak
def test_a_shard_that_kills_every_worker_is_named_after_a_few(toy_result, tmp_path):
    poisoned = shards(tmp_path, lambda _: os._exit(1))
    with pytest.raises(propray.ProprayError, match=r"^4 workers died or hung on the shard .*2\.parquet"):
        tag(TagJob(propray.paths.to_path(toy_result.model), "fp32"), poisoned, tmp_path)
    assert (tmp_path / "attempts").read_text() == "xxxx"
    assert toy.shards_in(tmp_path)[:2] == ["0.parquet", "1.parquet"]


def test_a_worker_that_hangs_is_replaced(toy_result, tmp_path):
    hanging = shards(tmp_path, lambda attempt: time.sleep(10_000 if attempt == 1 else 0))
    job = TagJob(propray.paths.to_path(toy_result.model), "fp32", patience=5)
    assert tag(job, hanging, tmp_path) == list(range(6))
    assert [row["id"] for row in toy.rows_in(tmp_path)] == [f"row-{number}" for number in range(6)]


def test_lost_nodes_use_up_no_attempts(monkeypatch):
    monkeypatch.setattr(AttemptLog, "_alive", lambda self: {"steady"})
    attempt_log = AttemptLog()
    nodes = [*(f"lost-{number}" for number in range(5)), "steady", "steady", "steady"]
    assert [attempt_log.begin([7], node) for node in nodes] == [0, 0, 0, 0, 0, 0, 1, 2]


def kill_when(condition, actor_class):
    """From a thread, kill one of this cluster's actors as soon as `condition` holds."""
    from ray._private.state import actors

    killed = []

    def watch():
        deadline = time.monotonic() + 300
        while not killed and time.monotonic() < deadline:
            time.sleep(0.1)
            if condition():
                alive = actors(actor_state_name="ALIVE").values()
                killed.extend([actor["Pid"] for actor in alive if actor_class in actor["ActorClassName"]][:1])
        for pid in killed:
            os.kill(pid, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
    return killed


@pytest.mark.soak
def test_training_goes_on_after_its_worker_is_killed(run, tmp_path):
    settings = {
        "method__iterations": 0,
        "train__steps": 300,
        "train__eval_every": 300,
        "train__checkpoint_every": 50,
    }
    killed = kill_when(
        lambda: any(tmp_path.glob("store/stages/train/*/scratch/checkpoint.pt")), "RayTrainWorker"
    )
    survived = run(backend="ray", **settings)
    assert killed
    clean = run("clean", store=tmp_path / "clean-store", **settings)
    assert survived.iterations[0]["training"]["drawn"] == clean.iterations[0]["training"]["drawn"]
    assert toy.same_weights(survived.model, clean.model)


@pytest.mark.soak
def test_an_actor_per_cpu_tags_each_row_once_though_one_is_killed(toy_result, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "SHARD_ROWS", 100)
    source = toy.write_jsonl(tmp_path / "in.jsonl", toy.documents(6000, 5))
    killed = kill_when(lambda: any(tmp_path.glob("ray/*.parquet")), "TagActor")
    for backend in ("ray", "local"):
        propray.tag(source, tmp_path / backend, model=toy_result.model, backend=backend, precision="fp32")
    assert killed
    on_ray, local = (pq.read_table(tmp_path / backend) for backend in ("ray", "local"))
    assert on_ray["id"].equals(local["id"])
    assert propray.evaluate(tmp_path / "ray", tmp_path / "local", metric="exact")["f1"] == 1
