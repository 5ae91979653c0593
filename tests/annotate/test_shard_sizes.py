import json
import sys
from contextlib import nullcontext

import pyarrow.parquet as pq
import pytest

import propray
from propray import records
from propray.backends.local import LocalBackend
from propray.backends.ray.session import RaySession


def write_rows(path, count, **columns):
    path.write_text(
        "".join(json.dumps({"id": n, "text": "the town met", **columns}) + "\n" for n in range(count))
    )
    return path


def shard_rows(folder):
    return [pq.read_metadata(file).num_rows for file in sorted(folder.glob("*.parquet"))]


@pytest.mark.parametrize("value", ["x" * 1000, {"pages": ["x" * 1000]}])
def test_other_columns_count_towards_a_shards_size(toy_result, tmp_path, monkeypatch, value):
    monkeypatch.setattr(records, "SHARD_BYTES", 4000)
    source = write_rows(tmp_path / "in.jsonl", 10, html=value)
    propray.tag(source, tmp_path / "out", model=toy_result.model, backend="local")
    assert shard_rows(tmp_path / "out") == [4, 4, 2]


@pytest.mark.parametrize(("large_from", "wanted"), [(100, [16, 4]), (10_000, [2] * 10)])
def test_a_gpu_gets_larger_shards_of_a_large_input(toy_result, tmp_path, monkeypatch, large_from, wanted):
    monkeypatch.setattr("propray.annotate.job._LARGE_INPUT_BYTES", large_from)
    monkeypatch.setattr(records, "SHARD_ROWS", 2)
    monkeypatch.setattr(LocalBackend, "uses_gpus", lambda *_: True)
    propray.tag(
        write_rows(tmp_path / "in.jsonl", 20), tmp_path / "out", model=toy_result.model, backend="local"
    )
    assert shard_rows(tmp_path / "out") == wanted


def test_a_lost_shard_is_cut_as_before_though_the_limits_have_changed(toy_result, tmp_path, monkeypatch):
    source, output = write_rows(tmp_path / "in.jsonl", 10), tmp_path / "out"
    for limit in (4, 3):
        monkeypatch.setattr(records, "SHARD_ROWS", limit)
        for shard in sorted(output.glob("*.parquet"))[1:2]:
            shard.unlink()
        propray.tag(source, output, model=toy_result.model, backend="local")
        assert pq.read_table(output)["id"].to_pylist() == list(map(str, range(10)))
        assert shard_rows(output) == [4, 4, 2]


@pytest.mark.parametrize(
    ("rows", "options", "starts_ray"),
    [(4, {}, False), (5, {}, True), (4, {"backend": "ray"}, True), (4, {"workers": 1}, True)],
)
def test_ray_is_started_for_a_single_shard_only_on_request(
    toy_result, tmp_path, monkeypatch, rows, options, starts_ray
):
    def refuse(session):
        raise ConnectionAbortedError

    monkeypatch.setattr(records, "SHARD_ROWS", 4)
    monkeypatch.setattr(RaySession, "connect", refuse)
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ConnectionAbortedError) if starts_ray else nullcontext():
        propray.tag(
            write_rows(tmp_path / "in.jsonl", rows), tmp_path / "out", model=toy_result.model, **options
        )
    assert shard_rows(tmp_path / "out") == ([] if starts_ray else [rows])
