"""A run that starts its own cluster, as it does for a user without one."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests import servers, toy

RUN = """
import json, os, signal, sys
import propray
from propray.backends.ray import training

signal.signal(signal.SIGINT, signal.default_int_handler)
folder = os.getcwd()
os.environ.pop("GLOO_SOCKET_IFNAME", None)

def train_on_worker(config):
    from propray.backends.ray.training import _train_on_worker
    from propray.training.loop import Trainer

    assert os.environ["GLOO_SOCKET_IFNAME"] in ("lo", "lo0")
    run = Trainer.run

    def noting(self):
        with open(f"{folder}/pids", "a") as file:
            print(os.getpid(), file=file)
        if len(open(f"{folder}/pids").readlines()) == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        run(self)

    Trainer.run = noting
    _train_on_worker(config)

training._train_on_worker = train_on_worker
keys = {"backend": "auto", "store": f"{folder}/store", **json.loads(sys.argv[2])}
try:
    propray.run(sys.argv[1], keys, output="out")
except KeyboardInterrupt:
    import time, ray
    time.sleep(5)
    print("Interrupted, and Ray is running:", ray.is_initialized())
"""


def start(recipe, keys, folder):
    command = [sys.executable, "-c", RUN, recipe, json.dumps(keys)]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)


def test_trainings_share_their_workers_until_one_dies(toy_recipe, toy_result, tmp_path):
    with start(toy_recipe, {"train.cpus": 1, "tag.shard_rows": 100}, tmp_path) as process:
        assert process.wait() == 0
    teacher, student, killed, replacement = (tmp_path / "pids").read_text().split()
    assert teacher == student == killed != replacement
    ours = json.loads((tmp_path / "out/result.json").read_text())["iterations"][-1]
    assert toy.same_weights(
        tmp_path / "out" / ours["model"], toy_result.iterations[-1]["model"], tolerance=1e-3
    )


@pytest.mark.soak
def test_an_interrupt_ends_the_training_and_the_cluster(toy_recipe, tmp_path):
    with start(toy_recipe, {"train.steps": 1_000_000}, tmp_path) as process:
        servers.wait_until(lambda: any(tmp_path.glob("store/stages/train/*/events.jsonl")))
        os.kill(process.pid, signal.SIGINT)
        assert process.communicate(timeout=60)[0] == "Interrupted, and Ray is running: False\n"
    with suppress(psutil.NoSuchProcess):
        assert psutil.Process(int((tmp_path / "pids").read_text())).status() == psutil.STATUS_ZOMBIE
