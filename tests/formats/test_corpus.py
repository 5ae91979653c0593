import bz2
import gzip
import io
import json
import lzma
import random
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from propray import DataError
from propray.formats import sampling
from propray.formats.corpus import RowCounts, read_corpus
from propray.formats.files import discovery
from propray.recipe.data import Source
from tests.toy import BAD_LINES, GOOD, write_jsonl

COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def read(path, max_rejected=0.05, **options):
    """The records, and the rows that were set aside."""
    source, row_counts, rejects = Source(path=str(path), **options), RowCounts(), io.StringIO()
    records = [
        record
        for _, record in read_corpus(discovery.parts(source), source, max_rejected, row_counts, rejects)
    ]
    row_counts.check(max_rejected)
    rejected = [json.loads(line) for line in rejects.getvalue().splitlines()]
    assert (row_counts.accepted, row_counts.rejected) == (len(records), len(rejected))
    return records, rejected


def texts(path, **options):
    return {record.id: record.text for record in read(path, **options)[0]}


def save(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def tar(members):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def test_bad_rows_are_set_aside_with_file_line_and_reason(tmp_path):
    path = save(tmp_path / "pool.jsonl", b"".join(line + GOOD for line in BAD_LINES.values()))
    records, rejected = read(path)
    assert [record.id for record in records] == [f"pool.jsonl:{line}" for line in range(2, 13, 2)]
    assert [(row["file"], row["line"]) for row in rejected] == [(str(path), n) for n in range(1, 12, 2)]
    assert all(reason in row["reason"] for reason, row in zip(BAD_LINES, rejected, strict=True))


def test_a_corpus_fails_past_the_stated_share(tmp_path):
    path = save(tmp_path / "pool.jsonl", GOOD * 100 + BAD_LINES["null"] * 11)
    with pytest.raises(DataError, match=r"(?s)line 101.*11 bad rows among 111.*5%"):
        read(path)
    assert len(read(path, max_rejected=0.1)[0]) == 100


def test_a_wrong_column_name_is_refused_without_reading_on(tmp_path):
    with pytest.raises(DataError, match=r"(?s)no column 'body'.*1,000 bad rows among 1,000"):
        read(save(tmp_path / "pool.jsonl", GOOD * 5000), text_column="body")


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_lines_are_read_whole_or_named_as_cut_off(tmp_path, suffix):
    lines = [json.dumps({"id": n, "text": f"{random.Random(n).random()}"}) for n in range(3000)]
    data = COMPRESSORS[suffix]("\n".join(lines).encode())
    assert list(texts(save(tmp_path / f"a.jsonl.{suffix}", data))) == list(map(str, range(3000)))
    for kept in (len(data) // 2, len(data) - 2):
        with pytest.raises(DataError, match=f"a.jsonl.{suffix} is cut off"):
            read(save(tmp_path / f"a.jsonl.{suffix}", data[:kept]))


def test_cut_off_parquet_is_named(tmp_path):
    pq.write_table(pa.table({"text": ["a"] * 100}), tmp_path / "a.parquet")
    with pytest.raises(DataError, match=r"a.parquet is cut off"):
        read(save(tmp_path / "a.parquet", (tmp_path / "a.parquet").read_bytes()[:-20]))


def test_openwebtext_reads_the_same_nested_and_as_inner_shards(tmp_path):
    shards = {
        f"openwebtext/urlsf_subset00-{n}_data.xz": lzma.compress(
            tar({f"{n}-a.txt": "Café.\r\n".encode(), f"{n}-b.txt": b"Two.", f"{n}-c.txt": b"caf\xe9"})
        )
        for n in (1, 2)
    }
    for name, data in shards.items():
        save(tmp_path / name, data)
    nested = save(tmp_path / "openwebtext.tar.xz", lzma.compress(tar(shards)))
    wanted = {"1-a": "Café.\r\n", "1-b": "Two.", "2-a": "Café.\r\n", "2-b": "Two."}
    assert texts(nested) == texts(tmp_path / "openwebtext") == wanted
    assert [row["reason"][:7] for row in read(nested)[1]] == ["1-c.txt", "2-c.txt"]


@pytest.mark.parametrize("kept", [700, 1024, 1300, 2048])
def test_a_tar_that_is_cut_anywhere_is_named(tmp_path, kept):
    data = tar({"a.txt": b"x" * 500, "b.txt": b"y" * 500})[:kept]
    with pytest.raises(DataError, match=r"a.tar is cut off"):
        read(save(tmp_path / "a.tar", data))
    with pytest.raises(DataError, match=r"outer.tar is cut off"):
        read(save(tmp_path / "outer.tar", tar({"urlsf_subset00-1_data.xz": lzma.compress(data)})))


def test_patterns_choose_files_and_a_file_named_twice_comes_once(tmp_path):
    for name in ("2019/a.jsonl", "2020/a.jsonl", "2020/deep/b.jsonl", "2020/_hidden.jsonl", "[x].jsonl"):
        save(tmp_path / name, GOOD)
    assert list(texts(tmp_path / "*/a.jsonl")) == ["2019/a.jsonl:1", "2020/a.jsonl:1"]
    assert list(texts(tmp_path / "2020/**/*.jsonl")) == ["a.jsonl:1", "deep/b.jsonl:1"]
    assert list(texts(tmp_path / "[x].jsonl")) == ["[x].jsonl:1"]
    assert len(discovery.parts(Source(path=[str(tmp_path / "2020"), str(tmp_path / "*/a.jsonl")]))) == 3
    with pytest.raises(DataError, match="matches no file"):
        read(tmp_path / "*.parquet")


def test_a_datasets_set_is_streamed_by_split(tmp_path):
    (tmp_path / "set/data").mkdir(parents=True)
    for name in ("train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001"):
        pq.write_table(pa.table({"body": [name]}), tmp_path / f"set/data/{name}.parquet")
    options = {"format": "datasets", "text_column": "body"}
    assert texts(tmp_path / "set", **options) == {
        "set/train-0:1": "train-00000-of-00002",
        "set/train-1:1": "train-00001-of-00002",
    }
    assert list(texts(tmp_path / "set", split="test", **options).values()) == ["test-00000-of-00001"]
    for split in ("dev", "train+test"):
        with pytest.raises(DataError, match=r"has no split .*, only train, test"):
            read(tmp_path / "set", split=split, **options)


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.parquet"])
def test_a_sample_gives_the_number_of_rows_to_a_tenth(tmp_path, name, monkeypatch):
    monkeypatch.setattr(sampling, "_CHARACTERS", 2_000_000)
    rows = [{"text": random.Random(n).randbytes(500).hex()} for n in range(10_000)]
    save(tmp_path / "a.jsonl.gz", gzip.compress(write_jsonl(tmp_path / "a.jsonl", rows).read_bytes(), 1))
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    source = Source(path=str(tmp_path / name))
    records, _, scale = sampling.sample(discovery.parts(source), source)
    assert len(records) == 2000 and len(records) * scale == pytest.approx(10_000, rel=0.1)
