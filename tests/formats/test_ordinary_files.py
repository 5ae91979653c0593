"""Encodings, quotes, folders, nested values and joined labels give the clean file's rows, or a remedy."""

import gzip
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from propray import api, formats
from propray.api.inputs import source_of
from propray.errors import ConfigError, DataError
from propray.formats.annotations.labels import check_not_joined, normalise_labels, unify_spelling
from propray.records import Record
from tests import toy

TEXTS = ["The café was closed.", "It cost £12 – too much."]
CHAT = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]


def read(path, **options):
    return formats.read_labelled(source_of(path, **options))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", "text,label\r\n" + "".join(f"{text},x\r\n" for text in TEXTS), {}),
        ("a.jsonl.gz", "".join(f'{{"text": "{text}"}}\n' for text in TEXTS), {}),
        ("a.json", json.dumps([{"text": text} for text in TEXTS], ensure_ascii=False), {}),
        ("a.txt", "\n".join(TEXTS), {"format": "lines"}),
        ("a.conll", "\n".join("".join(f"{word} O\n" for word in text.split()) for text in TEXTS), {}),
    ],
)
def test_the_refusal_of_an_encoding_names_the_option_that_reads_it(
    tmp_path, encoding, name, content, options
):
    data = content.encode(encoding)
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    with pytest.raises(DataError, match=f"--encoding {encoding}"):
        read(tmp_path / name, **options)
    assert [record.text for record in read(tmp_path / name, encoding=encoding, **options)] == TEXTS


def test_a_character_may_straddle_two_blocks(tmp_path):
    (tmp_path / "a.txt").write_bytes(("a" + "日本語" * 9000).encode("shift_jis"))
    assert read(tmp_path / "a.txt", encoding="shift_jis")[0].text == "a" + "日本語" * 9000


def test_a_wrong_or_unknown_encoding_is_named(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"text\nfine\nno \x81 such byte\n")
    with pytest.raises(DataError, match=r"line 3: the text is not cp1252.*latin-1"):
        read(tmp_path / "a.csv", encoding="cp1252")
    for name in ("ansi-ish", "base64"):
        with pytest.raises(ConfigError, match="No encoding has this name"):
            source_of("a.csv", encoding=name)


@pytest.mark.parametrize("header", ["", "1;2\n", "label;text\n"])
@pytest.mark.parametrize("plain_rows", [1, 30])
def test_single_quotes_are_named_and_then_read(tmp_path, header, plain_rows):
    quoted = "b;'Up; not down.'\nb;'\"So\", he said; it''s true.'\n"
    (tmp_path / "a.csv").write_text(header + "a;The match ended.\n" * plain_rows + quoted)
    options = {} if "text" in header else {"text_column": "2", "label_column": "1"}
    with pytest.raises(DataError, match=r"single quotes.*--quote"):
        read(tmp_path / "a.csv", **options)
    texts = [record.text for record in read(tmp_path / "a.csv", quote="'", **options)]
    assert texts[-3:] == ["The match ended.", "Up; not down.", '"So", he said; it\'s true.']


def test_apostrophes_are_no_quotes(tmp_path):
    (tmp_path / "a.csv").write_text("My table\ntext,label\n'Tis so,a\n'quoted',b\nthe kids',a\n")
    assert [record.text for record in read(tmp_path / "a.csv")] == ["'Tis so", "'quoted'", "the kids'"]


def test_partitions_give_back_their_columns(tmp_path):
    rows = {"text": ["a", "b", "c"], "label": ["x/y", "z z", None], "source": ["web", "web", "mail"]}
    pq.write_to_dataset(pa.table(rows), tmp_path, partition_cols=["source", "label"])
    found = sorted((record.text, record.label, record.columns["source"]) for record in read(tmp_path))
    assert found == list(zip(*rows.values(), strict=True))


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["README.TXT", "sport/1.txt", "tech/1.txt"], [None, "sport", "tech"]),
        (["alt.atheism/49960", "sci.med/57110"], ["alt.atheism", "sci.med"]),
        (["neg/1.txt", "pos/1.txt", "unsup/1.txt"], ["neg", "pos", None]),
        (["test/neg/1.txt", "train/pos/1.txt", "train/urls.txt"], ["neg", "pos", None]),
        (["test/1.txt", "train/1.txt"], [None, None]),
        (["year=1/1.txt", "year=2/1.txt"], [None, None]),
        (["all/1.txt", "all/2.txt"], [None, None]),
    ],
)
def test_a_folder_for_each_class_gives_the_labels(tmp_path, names, labels):
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("Some words.")
    assert [record.label for record in read(tmp_path)] == labels


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv"])
def test_a_dotted_path_reads_a_nested_value(tmp_path, suffix):
    row = {"page": {"id": 7, "parts": ["Title", "Body"]}, "meta": {"topic": "x"}}
    path = tmp_path / f"a.{suffix}"
    if suffix == "jsonl":
        toy.write_jsonl(path, [row])
    elif suffix == "parquet":
        pq.write_table(pa.Table.from_pylist([row]), path)
    else:
        path.write_text(f'page,meta\n"{row["page"]}",{row["meta"]}\n')
    (record,) = read(path, text_column="page.parts.-1", id_column="page.id", label_column="meta.topic")
    assert (record.id, record.text, record.label, list(record.columns)) == ("7", "Body", "x", list(row))


def test_an_object_in_the_texts_place_is_refused_with_a_path_that_works(tmp_path):
    path = toy.write_jsonl(tmp_path / "a.jsonl", [{"page": {"url": "u", "body": "Some words."}}] * 2)
    with pytest.raises(DataError, match=r"--text-column page\.body"):
        read(path, text_column="page")
    assert read(path, text_column="page.body")[0].text == "Some words."


def test_a_path_into_a_label_studio_task_keeps_its_annotations(tmp_path):
    task = {
        "id": 1,
        "data": {"a": "x", "b": "y"},
        "annotations": [{"result": [{"value": {"choices": ["c"]}}]}],
    }
    (record,) = read(toy.write_jsonl(tmp_path / "a.jsonl", [task]), text_column="data.b")
    assert (record.text, record.classes) == ("y", ("c",))


@pytest.mark.parametrize(
    "messages",
    [
        CHAT,
        [{"from": "user", "value": "Hello"}, {"from": "assistant", "value": "Hi"}],
        [
            {"role": "user", "content": [{"type": "image_url"}, {"type": "text", "text": "Hello"}]},
            {"role": "assistant", "content": None, "tool_calls": []},
            CHAT[1],
        ],
    ],
)
def test_a_chat_is_one_text_and_keeps_its_messages(tmp_path, messages):
    (record,) = read(toy.write_jsonl(tmp_path / "a.jsonl", [{"chat": messages}]), text_column="chat")
    assert (record.text, record.columns) == ("user: Hello\n\nassistant: Hi", {"chat": messages})


@pytest.mark.parametrize("options", [{}, {"label_column": "topic.responses"}, {"label_column": "topic"}])
def test_only_argillas_submitted_answers_count(tmp_path, options):
    def row(answers, statuses):
        users = list(range(len(answers)))
        names = ("topic.responses", "topic.responses.users", "topic.responses.status")
        return {"text": "a", **dict(zip(names, (answers, users, statuses), strict=True))}

    rows = [
        row(["x", "y"], ["submitted", "discarded"]),
        row(["y"], ["draft"]),
        row(["y", "y", "x"], ["submitted"] * 3),
    ]
    path = toy.write_jsonl(tmp_path / "a.jsonl", rows)
    assert [record.classes for record in read(path, **options)] == [("x",), (), ("y",)]
    assert [record.label for record in read(path, annotator="2", **options)] == [None, None, "x"]


@pytest.mark.parametrize(
    ("labels", "separator"),
    [
        (["0", "1", "0,1"], ","),
        (["3", "12", "3,12"], ","),
        (["toxic", "insult", "toxic insult"], " "),
        (["late fee", "refund", "late fee / refund"], "/"),
        (["a", "b", "a and b"], "and"),
        (["a|b", "b|c"], "|"),
        (["0", "1", "0,1", "0,8"], None),
        (["C", "C#", "C++"], None),
        (["Sport", "Sport/Tennis", "Sci/Tech"], None),
        (["Sport|Golf", "Sport|Tennis"], None),
        (["card", "lost", "lost card", "new card", "card fee"], None),
        (["1", "5", "1.5", "how", "long", "how_long"], None),
    ],
)
def test_joined_labels_are_refused_with_their_separator(labels, separator):
    records = normalise_labels([Record(label, "a", label=label) for label in labels], "gold")
    if separator is None:
        assert check_not_joined(records, "gold", None) is None
        return
    with pytest.raises(DataError, match=f"--label-separator ' ?[{separator}]+ ?'"):
        check_not_joined(records, "gold", None)


def test_a_stop_after_a_label_makes_no_class():
    records = [Record(str(n), "a", label=label) for n, label in enumerate(["late", "late", "Late.", "."])]
    assert [record.label for record in unify_spelling([records], "gold")[0]] == ["late", "late", "late", "."]


def test_a_second_separator_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\na,x|y\nb,y;x\n")
    with pytest.raises(DataError, match="one separator throughout"):
        check_not_joined(read(tmp_path / "a.csv", label_separator="|"), "gold", "|")


def test_check_tells_lists_of_numbers_from_decimal_commas(tmp_path):
    def check(labels):
        rows = "".join(f"Row {number}\t{label}\n" for number, label in enumerate(labels))
        (tmp_path / "a.tsv").write_text(f"text\tlabel\n{rows}")
        return api.check_data([str(tmp_path / "a.tsv")])

    lists = check([*range(28), *(f"{number},{number + 1}" for number in range(27))])
    assert lists["scores"] is None and lists["problems"][0]["what"] == "a label looks like several"
    decimals = check([f"{tenths / 10:g}".replace(".", ",") for tenths in range(51)])
    assert decimals["scores"]["mean"] == pytest.approx(2.5)


def test_another_tools_yaml_is_said_to_be_read_as_a_recipe(command):
    Path("nlu.yml").write_text("version: '3.1'\nnlu:\n- intent: billing\n")
    code, _, error = command("check", "nlu.yml")
    assert code == 2 and "is read as a recipe" in error
