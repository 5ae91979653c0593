import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import propray
from propray import records
from propray.formats import corpus
from propray.inference import shards
from tests import toy
from tests.toy import rows_in


@pytest.fixture
def tag(toy_result, monkeypatch):
    monkeypatch.setattr(records, "CHUNK_ROWS", 4)

    def tag(source, output, **options):
        return propray.tag(source, output, **{"model": toy_result.model, "backend": "local", **options})

    return tag


def test_ids_and_other_columns_are_kept_under_one_schema(tag, tmp_path):
    rows = [{"key": n, "body": "the town met", "meta": {}} for n in range(4)]
    rows += [
        {"key": 4, "body": "the vile crooks met", "spans": "mine", "text": "other", "views": 1.5},
        {"body": None},
    ]
    totals = tag(
        toy.write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / "out", text_column="body", id_column="key"
    )
    assert (totals["rows"], totals["rejected"], totals["spans"]) == (5, 1, 1)
    first, second = sorted((tmp_path / "out").rglob("*.parquet"))
    assert pq.read_schema(first).equals(pq.read_schema(second))
    found = pq.read_table(tmp_path / "out").to_pylist()
    assert [row["id"] for row in found] == ["0", "1", "2", "3", "4"]
    assert (found[4]["input_spans"], found[4]["input_text"], found[4]["views"]) == ("mine", "other", 1.5)
    assert [(span["start"], span["end"]) for span in found[4]["spans"]] == [(4, 15)]
    (rejected,) = (tmp_path / "out/_rejected").iterdir()
    assert json.loads(rejected.read_text())["line"] == 6


def test_parquet_columns_keep_their_types_and_tagged_output_can_be_tagged_again(tag, tmp_path):
    table = pa.table(
        {
            "text": ["the disaster met on monday"],
            "n": pa.array([1], pa.int8()),
            "at": pa.array([10**9 + 1], pa.timestamp("ns")),
        }
    )
    pq.write_table(table, tmp_path / "in.parquet")
    tag(tmp_path / "in.parquet", tmp_path / "once")
    tag(tmp_path / "once", tmp_path / "twice.parquet")
    twice = pq.read_table(tmp_path / "twice.parquet")
    assert twice.select(["text", "n", "at"]).equals(table)
    assert twice["input_spans"].to_pylist() == twice["spans"].to_pylist() != [[]]


def test_a_column_whose_type_differs_between_files_names_both(tag, tmp_path):
    (tmp_path / "in").mkdir()
    toy.write_jsonl(tmp_path / "in/a.jsonl", [{"text": "a", "year": 2020}])
    toy.write_jsonl(tmp_path / "in/b.jsonl", [{"text": "b", "year": "unknown"}])
    with pytest.raises(propray.DataError, match=r"'year' is int64 in .*a.jsonl but string in .*b.jsonl"):
        tag(tmp_path / "in", tmp_path / "out")


@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.gz", "out.parquet"])
def test_a_file_output_is_in_input_order_and_reads_back(tag, tmp_path, name):
    gold = toy.write_jsonl(tmp_path / "gold.jsonl", toy.documents(10, 5))
    assert tag(gold, tmp_path / name) == tag(gold, tmp_path / name)
    written = propray.formats.read_labelled(propray.api.source_of(tmp_path / name))
    assert [record.id for record in written] == [f"5-{n}" for n in range(10)]
    assert propray.evaluate(tmp_path / name, gold)["f1"] > 0.95


def test_a_rerun_after_a_failure_tags_only_unfinished_shards(tag, tmp_path, monkeypatch, work):
    source = toy.write_jsonl(tmp_path / "in.jsonl", toy.documents(15, 5))
    write = shards.write_shard

    def third_fails(table, totals, path, **options):
        assert not path.stem.endswith("2"), "the disk fails"
        write(table, totals, path, **options)

    with monkeypatch.context() as patch, pytest.raises(AssertionError, match="the disk fails"):
        patch.setattr(shards, "write_shard", third_fails)
        tag(source, tmp_path / "out")
    resumed, again = tag(source, tmp_path / "out"), tag(source, tmp_path / "out")
    assert [int(shard.output.stem[-6:]) for shard in work["shards"]] == [0, 1, 2, 3, 2, 3]
    assert resumed["spans"] == again["spans"] == tag(source, tmp_path / "clean")["spans"]
    assert rows_in(tmp_path / "out") == rows_in(tmp_path / "clean")


def test_a_folder_that_has_grown_costs_only_its_new_files(tag, tmp_path, work):
    (tmp_path / "in").mkdir()
    toy.write_jsonl(tmp_path / "in/b.jsonl", [{"text": "the disaster met", "views": 1}] * 6)
    tag(tmp_path / "in", tmp_path / "out")
    work["shards"].clear()
    toy.write_jsonl(tmp_path / "in/a.jsonl", [{"text": "a road", "views": 0.5, "site": "x"}, {"text": None}])
    totals = tag(tmp_path / "in", tmp_path / "out")
    assert [len(shard.rows) for shard in work["shards"]] == [1]
    assert (totals["rows"], totals["rejected"]) == (7, 1)
    assert len({pq.read_schema(file).to_string() for file in tmp_path.glob("out/*.parquet")}) == 1
    found = [(row["views"], row["site"]) for row in rows_in(tmp_path / "out")]
    assert found == [(1.0, None)] * 6 + [(0.5, "x")]


def test_a_removed_or_changed_file_costs_only_its_bundle(tag, tmp_path, work, monkeypatch):
    monkeypatch.setattr(corpus, "BUNDLE_BYTES", 1)
    (tmp_path / "in").mkdir()
    for name in "abc":
        toy.write_jsonl(tmp_path / f"in/{name}.jsonl", [{"id": "same", "text": name}, {"text": None}])
    assert tag(tmp_path / "in", tmp_path / "out")["rows"] == 3
    (tmp_path / "in/a.jsonl").unlink()
    toy.write_jsonl(tmp_path / "in/b.jsonl", [{"id": "same", "text": "new"}])
    assert (
        tag(tmp_path / "in", tmp_path / "out")["rejected"] == len(list(tmp_path.glob("out/_rejected/*"))) == 1
    )
    assert sorted(row["text"] for row in rows_in(tmp_path / "out")) == ["c", "new"]
    assert len(work["shards"]) == 4


def test_a_cut_off_input_is_named_every_time_until_it_is_whole(tag, tmp_path):
    whole = gzip.compress(toy.write_jsonl(tmp_path / "in.jsonl", toy.documents(400, 5)).read_bytes())
    (tmp_path / "in.jsonl.gz").write_bytes(whole[:-200])
    for _ in range(2):
        with pytest.raises(propray.DataError, match=r"in.jsonl.gz is cut off"):
            tag(tmp_path / "in.jsonl.gz", tmp_path / "out")
    (tmp_path / "in.jsonl.gz").write_bytes(whole)
    assert tag(tmp_path / "in.jsonl.gz", tmp_path / "out")["rows"] == len(rows_in(tmp_path / "out")) == 400


def test_the_real_openwebtext_shard_is_tagged(tag, real_data, tmp_path):
    totals = tag(real_data / "openwebtext", tmp_path / "out")
    assert (totals["rows"], totals["rejected"]) == (149, 0)
    assert len({row["id"] for row in rows_in(tmp_path / "out")}) == 149


def test_a_changed_input_leaves_nothing_stale(tag, tmp_path):
    tag(toy.write_jsonl(tmp_path / "in.jsonl", toy.documents(15, 5)), tmp_path / "out")
    tag(toy.write_jsonl(tmp_path / "in.jsonl", toy.documents(2, 6)), tmp_path / "out")
    assert [row["id"] for row in rows_in(tmp_path / "out")] == ["6-0", "6-1"]


def test_outputs_that_would_lose_something_are_refused(tag, toy_result, tmp_path):
    source = toy.write_jsonl(tmp_path / "in.jsonl", toy.documents(2, 5))
    tag(source, tmp_path / "out", model=toy_result.iterations[0]["model"])
    with pytest.raises(propray.ConfigError, match="another model"):
        tag(source, tmp_path / "out", model=toy_result.iterations[1]["model"])
    with pytest.raises(propray.ConfigError, match="is the input"):
        tag(source, source)
    with pytest.raises(propray.ConfigError, match="not written by"):
        tag(source, toy.write_jsonl(tmp_path / "mine.jsonl", [{"text": "keep"}]))
