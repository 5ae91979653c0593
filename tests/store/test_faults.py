import json
import shlex
import subprocess
import sys

import pytest

from propray.backends.local import LocalBackend
from propray.errors import failed_write
from tests import toy
from tests.multinode.nodes import CAN_MOUNT


def test_a_driver_that_is_overtaken_while_training_uses_the_winners_result(
    run, toy_result, monkeypatch, capsys
):
    train, others = LocalBackend.train, []

    def overtaken(self, job):
        monkeypatch.setattr(LocalBackend, "train", train)
        others.append(run("other", method__iterations=0))
        train(self, job)

    monkeypatch.setattr(LocalBackend, "train", overtaken)
    result = run(method__iterations=0)
    assert result.iterations == others[0].iterations and "Another driver finished" in capsys.readouterr().err
    assert toy.same_weights(result.model, toy_result.iterations[0]["model"])


def test_two_drivers_at_once_on_one_store_and_output_give_a_lone_runs_result(
    toy_recipe, toy_result, tmp_path
):
    command = [
        sys.executable,
        "-m",
        "propray",
        "run",
        toy_recipe,
        "--set=store=store",
        "--output=out",
        "--json",
    ]
    drivers = [subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) for _ in range(2)]
    results = [json.loads(driver.communicate()[0]) for driver in drivers]
    models = [[entry["model"] for entry in result["iterations"]] for result in results]
    assert models[0] == models[1] and toy.same_weights(tmp_path / "out/model", toy_result.model)
    assert len(list(tmp_path.glob("store/stages/train/*/attempt-*"))) == 3


@pytest.mark.skipif(not CAN_MOUNT, reason="needs a small disk")
def test_a_full_disk_is_named_and_the_run_resumes_to_a_clean_result(toy_recipe, toy_result, tmp_path):
    (tmp_path / "disk").mkdir()
    run = shlex.join(
        [sys.executable, "-m", "propray", "run", str(toy_recipe), "--set=store=disk", "--output=out"]
    )
    script = f"mount -t tmpfs -o size=450k none disk; {run}; echo exit $? >&2"
    script += f"; mount -o remount,size=50m disk; {run}"
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert "A disk is full" in done.stderr and "exit 1" in done.stderr and "Traceback" not in done.stderr
    assert done.returncode == 0 and toy.same_weights(tmp_path / "out/model", toy_result.model)


def test_a_full_disk_is_found_behind_another_librarys_error():
    error = RuntimeError("unexpected pos 64 vs 0")
    assert failed_write(error) is None
    error.__context__ = OSError(28, "No space left on device", "/store/checkpoint.pt")
    assert "full at /store/checkpoint.pt" in str(failed_write(error))
