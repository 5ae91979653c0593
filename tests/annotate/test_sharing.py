"""Workers read their ranges in place, and only an input that cannot be split is spooled."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import propray
from propray import paths, records
from propray.annotate import spool
from propray.backends.local import LocalBackend
from propray.inference.shards import Shard
from propray.inference.worker import ShardTagger
from tests import toy

ROWS = [{"text": None if n == 77 else f"the town met {n}", "page": "x" * 200} for n in range(120)]


@pytest.fixture
def tasks(monkeypatch):
    """Makes the local backend work as two workers would, and gives the tasks that reach them."""
    seen = []

    def tag(self, job, tasks, resources, show=None):
        seen.extend(tasks)
        tagger = ShardTagger(job)

        def carry_out(task):
            steps = (step for step in task.steps() if step is not None)
            return [next(tagger([step])) if isinstance(step, Shard) else step for step in steps]

        with ThreadPoolExecutor(2) as workers:
            return [
                (n, result) for n, results in enumerate(workers.map(carry_out, tasks)) for result in results
            ]

    monkeypatch.setattr(LocalBackend, "tag", tag)
    monkeypatch.setattr(LocalBackend, "tagger_count", lambda *_: 2)
    monkeypatch.setattr(records, "SHARD_ROWS", 10)
    monkeypatch.setattr("propray.annotate.survey.MIN_RANGE_BYTES", 1)
    return seen


@pytest.mark.parametrize("where", ["disk", "s3"])
@pytest.mark.parametrize("name", ["in.jsonl", "in.parquet", "in.jsonl.gz"])
def test_each_row_is_tagged_once_and_keeps_its_line(
    toy_result, tasks, request, tmp_path, monkeypatch, name, where
):
    file, content = tmp_path / name, "\n".join(map(json.dumps, ROWS)).encode()
    if name == "in.parquet":
        pq.write_table(pa.Table.from_pylist(ROWS), file, row_group_size=15)
    else:
        file.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    if where == "s3":
        (request.getfixturevalue("s3") / name).upload(file)
        file = request.getfixturevalue("s3") / name
    spooled, write = [], spool._write

    def counting(table, file):
        write(table, file)
        spooled.append(len(paths.listing(file.parent.parent)))

    monkeypatch.setattr(spool, "_write", counting)
    totals = propray.tag(str(file), tmp_path / "out", model=toy_result.model, backend="local")
    assert [row["id"] for row in toy.rows_in(tmp_path / "out")] == [
        f"{name}:{n + 1}" for n in range(120) if n != 77
    ]
    (rejected,) = (tmp_path / "out/_rejected").iterdir()
    assert json.loads(rejected.read_text())["line"] == 78 and (totals["rows"], totals["rejected"]) == (119, 1)
    assert len(tasks) >= 4 and (8 >= max(spooled) > 0 if name.endswith(".gz") else not spooled)


def test_a_spooled_file_that_is_cut_off_is_named_and_what_was_tagged_stays(
    toy_result, tasks, tmp_path, monkeypatch
):
    monkeypatch.setattr("propray.annotate.survey._SAMPLE_BYTES", 1000)
    monkeypatch.setattr("propray.formats.blocks.BLOCK_BYTES", 2000)
    rows = [{"text": f"row {n}", "page": f"{n**50:0200}"} for n in range(400)]
    (tmp_path / "in.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode())[:-100])
    with pytest.raises(propray.DataError, match="is cut off"):
        propray.tag(tmp_path / "in.jsonl.gz", tmp_path / "out", model=toy_result.model, backend="local")
    assert toy.shards_in(tmp_path / "out")
