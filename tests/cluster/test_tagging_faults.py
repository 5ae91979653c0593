import os
import time

import pytest

import propray
from propray.backends import open_backend
from propray.backends.base import Needs, Resources, map_unless_small
from propray.backends.ray.tagging import Ledger
from propray.inference.worker import Shard, TagJob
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
            return [propray.Record(f"row-{self.number}", "the vile crooks met")]

    return [Shard(Rows(number), folder / f"{number}.parquet") for number in range(6)]


def tag(job, shards, tmp_path):
    with open_backend("ray", tmp_path / "ray.log", Needs()) as ray:
        return sorted(index for index, _ in ray.tag(job, shards, Resources(1)))


@pytest.mark.soak
def test_a_shard_that_kills_every_worker_is_named_after_a_few(toy_result, tmp_path):
    poisoned = shards(tmp_path, lambda _: os._exit(1))
    with pytest.raises(propray.ProprayError, match=r"^4 workers died or hung on the shard .*2\.parquet"):
        tag(TagJob(propray.paths.to_path(toy_result.model), "fp32"), poisoned, tmp_path)
    assert (tmp_path / "attempts").read_text() == "xxxx"
    assert toy.shards_in(tmp_path)[:2] == ["0.parquet", "1.parquet"]


def test_a_worker_that_hangs_is_replaced(toy_result, tmp_path):
    hanging = shards(tmp_path, lambda attempt: time.sleep(10_000 * (attempt == 1)))
    job = TagJob(propray.paths.to_path(toy_result.model), "fp32", patience=5)
    assert tag(job, hanging, tmp_path) == list(range(6))
    assert [row["id"] for row in toy.rows_in(tmp_path)] == [f"row-{number}" for number in range(6)]


def test_lost_nodes_use_up_no_attempts(monkeypatch):
    monkeypatch.setattr(Ledger, "_alive", lambda self: {"steady"})
    ledger = Ledger()
    nodes = [*(f"lost-{number}" for number in range(5)), "steady", "steady", "steady"]
    assert [ledger.begin([7], node) for node in nodes] == [0, 0, 0, 0, 0, 0, 1, 2]


def test_every_stage_runs_on_ray_with_the_store_in_s3(run, s3, toy_recipe, tmp_path, monkeypatch):
    monkeypatch.setattr("propray.pool.prepare.SLICE_BYTES", 2000)
    monkeypatch.setattr("propray.formats.corpus.BUNDLE_BYTES", 1)
    monkeypatch.setattr("propray.controller.stages.train._SHARDS_PER_FILE", 1)
    for module in ("controller.stages.train", "pool.prepare"):
        monkeypatch.setattr(
            f"propray.{module}.spread",
            lambda on, work, items, _: map_unless_small(on, work, items, False),
        )
    pool = [toy.write_jsonl(tmp_path / f"{seed}.jsonl", toy.documents(40, seed)) for seed in (5, 6)]
    on_ray = run(backend="ray", store=str(s3), data__pool=pool, method__iterations=1)
    local = run("local", data__pool=pool, method__iterations=1)
    assert on_ray.pool == local.pool
    assert on_ray.iterations[1]["training"]["drawn"] == local.iterations[1]["training"]["drawn"]
    assert on_ray.iterations[1]["test"]["f1"] > 0.9
