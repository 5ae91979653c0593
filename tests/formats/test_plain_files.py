"""Unlabelled text in plain files, dumps and folders, and the causes that refusals give."""

import bz2
import gzip
import io
import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from propray import DataError
from propray.formats import sampling
from propray.formats.files import discovery
from propray.formats.parsing import parsed
from propray.recipe.data import Source
from tests.formats.test_corpus import read, save, tar, texts


def wet(kind, body):
    return b"WARC/1.0\r\nWARC-Type: %b\r\nWARC-Target-URI: u\r\nContent-Length: %d\r\n\r\n%b\r\n\r\n" % (
        kind,
        len(body),
        body,
    )


def parquet_bytes(table):
    pq.write_table(table, sink := io.BytesIO())
    return sink.getvalue()


def test_lines_are_rows_in_a_file_of_any_size(tmp_path):
    data = "\ufeffOne \r\n\r\n".encode() + b"caf\xe9\n" + (b"x" * 9999 + b"\n") * 600
    path = save(tmp_path / "a.txt.gz", gzip.compress(data, 1))
    records, rejected = read(path, format="lines")
    assert (records[0].id, records[0].text, len(records)) == ("a.txt.gz:1", "One ", 601)
    assert [row["line"] for row in rejected] == [3]
    with pytest.raises(DataError, match="--format lines"):
        read(path)


def test_a_sample_of_lines_reads_only_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "_CHARACTERS", 500_000)
    source = Source(path=str(save(tmp_path / "a.txt", (b"x" * 1000 + b"\n") * 3000)), format="lines")
    records, _, scale = sampling.sample(discovery.parts(source), source)
    assert len(records) == 500 and len(records) * scale == pytest.approx(3000, rel=0.1)


CONTAINERS = {
    "a.warc.wet.gz": gzip.compress(wet(b"warcinfo", b"x") + wet(b"conversion", b"A & B\n\nWARC/1.0"))
    + gzip.compress(wet(b"conversion", "Café".encode())),
    "wiki_00.bz2": bz2.compress(
        b'<doc id="7" url="u" title="A">\nA &amp; B\n\nWARC/1.0\n</doc>\n'
        + '<doc id="9" revid="3" url="v" title="B">\nCafé\n</doc>\n'.encode()
    ),
    "wiki_01": b'{"id": "7", "url": "u", "text": "A & B\\n\\nWARC/1.0"}\n{"text": "Caf\\u00e9"}\n',
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_container_gives_its_documents_under_any_name(tmp_path, name):
    save(tmp_path / "folder" / name, CONTAINERS[name])
    for path in (tmp_path / "folder", save(tmp_path / "a.txt", CONTAINERS[name])):
        records, _ = read(path)
        assert [record.text for record in records] == ["A & B\n\nWARC/1.0", "Café"]
        assert records[0].columns["url"] == "u"


@pytest.mark.parametrize("name", CONTAINERS)
def test_the_format_text_makes_a_file_one_document_unless_it_is_named_like_a_dump(tmp_path, name):
    assert len(texts(save(tmp_path / "a.txt", CONTAINERS[name]), format="text")) == 1
    assert len(texts(save(tmp_path / name, CONTAINERS[name]), format="text")) == 2


@pytest.mark.parametrize("name", ["shard.txt", "shard_000"])
@pytest.mark.parametrize("rows", [1, 3])
def test_json_lines_are_recognised_however_long_they_are(tmp_path, name, rows):
    text = "word " * 9000
    path = save(tmp_path / name, (json.dumps({"body": text}) + "\n").encode() * rows)
    assert list(texts(path, text_column="body").values()) == [text] * rows


@pytest.mark.parametrize(
    "text",
    [
        '<doc id="3">The ferry left.</doc>\n',
        '{"level": "info"}\n{"level": "error"}\nIt stopped here.\n',
        '{"text": "hello"}\nSend that to the server.\n',
    ],
)
def test_a_document_that_only_starts_like_a_container_stays_whole(tmp_path, text):
    assert texts(save(tmp_path / "a.txt", text.encode())) == {"a.txt": text}


def test_the_compressed_copy_of_a_text_is_named_and_not_read(tmp_path, capsys):
    save(tmp_path / "a.txt", b"words")
    save(tmp_path / "a.txt.gz", gzip.compress(b"words"))
    assert texts(tmp_path) == {"a.txt": "words"} and "not read: a.txt.gz." in capsys.readouterr().err
    assert texts(tmp_path / "*.gz") == {"a.txt.gz": "words"}


def zipped():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", "text\na\n")
    return data.getvalue()


PARQUET = parquet_bytes(pa.table({"text": ["a"]}))
LONG_WINDOW = b"(\xb5/\xfd\x00\xa8\x09\x00\x00a"


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.jsonl.zst", LONG_WINDOW, "zstd --long"),
        ("a.csv", zipped(), "zip archive"),
        ("a.zip", zipped(), "zip archive"),
        ("a.jsonl", PARQUET, "--format parquet"),
        ("a.parquet", gzip.compress(PARQUET), "compressed as a whole"),
        ("a.parquet", b'{"text": "a"}\n', "is not a Parquet file"),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.csv", "text\na\n".encode("utf-16"), "UTF-16"),
        ("a.txt", wet(b"response", b"<html>"), "WET files"),
        ("a.wet", wet(b"conversion", b"A whole page")[:-8], "cut off"),
        ("a.tar", tar({"a.txt": wet(b"conversion", b"A page")}), "many documents"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_gives_the_true_cause(tmp_path, name, data, cause):
    with pytest.raises(DataError, match=cause):
        read(save(tmp_path / name, data))


def test_valid_files_under_misleading_names_are_read(tmp_path):
    line = b'{"text": "a"}\n'
    for path in (save(tmp_path / "a.jsonl", gzip.compress(line)), save(tmp_path / "a.jsonl.gz", line)):
        assert list(texts(path).values()) == ["a"]


def test_arrows_file_format_is_read_like_its_stream_format(tmp_path):
    table = pa.table({"text": ["a", "b"]})
    with pa.ipc.new_file(str(tmp_path / "a.arrow"), table.schema) as writer:
        writer.write_table(table, max_chunksize=1)
    assert list(texts(tmp_path / "a.arrow").values()) == ["a", "b"]


def test_each_file_of_a_folder_is_read_or_named(tmp_path, capsys):
    for name in ("a.txt", "sub/notes.md", "_draft.txt", "._a.txt", "_SUCCESS"):
        save(tmp_path / name, b"words")
    save(tmp_path / "b.txt.gz", gzip.compress(b"more"))
    (tmp_path / "gone.txt").symlink_to("nowhere.txt")
    (tmp_path / "sub/up").symlink_to("..")
    assert texts(tmp_path) == {"a.txt": "words", "b.txt.gz": "more"}
    said = capsys.readouterr().err
    assert all(f"not read: {name}." in said for name in ("sub/notes.md", "_draft.txt", "gone.txt"))
    assert said.count("Warning") == 3
    assert texts(tmp_path / "a*") and not capsys.readouterr().err
    assert texts(save(tmp_path / "c.tar", tar({"a.txt": b"x", "b.html": b"y"})))
    assert "1 .html" in capsys.readouterr().err


@pytest.mark.parametrize("value", [{"lang": 5}, {"offset": "007"}, {"labels": ["a", None]}, {"label": 1.5}])
def test_a_column_that_a_records_field_would_change_passes_through_as_it_is(tmp_path, value):
    source = Source(path=str(save(tmp_path / "a.jsonl", json.dumps({"text": "a", **value}).encode())))
    for reads_spans in (False, True):
        ((_, record),) = parsed(*discovery.parts(source), source, labelled=reads_spans, spans_only=True)
        assert record.columns == {f"input_{name}": cell for name, cell in value.items()}


def test_columns_of_probabilities_are_gathered_only_where_labels_are_read(tmp_path):
    source = Source(path=str(save(tmp_path / "a.jsonl", b'{"text": "a", "probs.x": 0.25}')))
    for reads_spans in (False, True):
        ((_, record),) = parsed(*discovery.parts(source), source, labelled=reads_spans, spans_only=True)
        assert record.columns == {"probs.x": 0.25} and record.probs is None
    ((_, record),) = parsed(*discovery.parts(source), source, labelled=True)
    assert record.probs == {"x": 0.25}


def test_tokens_and_class_numbers_pass_through_as_they_are(tmp_path):
    row = {"tokens": ["to", "Lima"], "ner_tags": [0, 1]}
    kinds = {"ner_tags": {"feature": {"_type": "ClassLabel", "names": ["O", "B-LOC"]}, "_type": "List"}}
    table = pa.Table.from_pylist([row], metadata={"huggingface": json.dumps({"info": {"features": kinds}})})
    for name, data in {"a.parquet": parquet_bytes(table), "a.jsonl": json.dumps(row).encode()}.items():
        (record,), _ = read(save(tmp_path / name, data))
        assert record.text == "to Lima" and {name: record.columns[name] for name in row} == row
