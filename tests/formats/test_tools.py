"""Samples in each tool's own shape, which all hold the same two annotated texts."""

import csv
import io
import json

import datasets
import openpyxl
import pytest

from propray import DataError
from propray.formats.gold import read_with_locations
from propray.formats.notes import Notes
from propray.recipe.data import Source

TEXT, PLAIN = "😀 Ana Ruiz left Lima .", "Nothing here ."
WANTED = [(TEXT, [("Ana Ruiz", "PER"), ("Lima", "LOC")]), (PLAIN, [])]
SPANS = [[2, 10, "PER"], [16, 20, "LOC"]]
UTF16 = [[start + 1, end + 1, label] for start, end, label in SPANS]
REGIONS = [
    {"start": s, "end": e, "text": w, "labels": [n]}
    for (s, e, n), w in zip(UTF16, ("Ana Ruiz", "Lima"), strict=True)
]
TAGS = ["O", "B-PER", "I-PER", "O", "B-LOC", "O"]
TABLE = [["id", "text", "spans"], [1, TEXT, json.dumps(SPANS)], [2, PLAIN, "[]"]]


def read(path, **options):
    notes = Notes()
    records = [item.record for item in read_with_locations(Source(path=str(path), **options), notes)]
    found = [
        (one.text, None if one.spans is None else [(one.text[s.start : s.end], s.label) for s in one.spans])
        for one in records
    ]
    return found, " ".join(note["what"] for note in notes.to_list())


def lines(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def conll(tags, line="{}\t{}", top=""):
    sentences = (zip(TEXT.split(), tags, strict=True), ((token, "O") for token in PLAIN.split()))
    return top + "\n".join("".join(line.format(*pair) + "\n" for pair in pairs) for pairs in sentences)


def table(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def annotation(regions, **fields):
    return {"result": [{"type": "labels", "value": region} for region in regions], **fields}


def task(number, text, *annotations):
    return {"id": number, "data": {"ner": text}, "annotations": list(annotations), "drafts": []}


FLAT = [
    ["text", "id", "label", "annotator", "annotation_id"],
    [TEXT, 1, json.dumps(REGIONS), 1, 7],
    [PLAIN, 2, "", 1, 8],
]
ENTITIES = [{"id": 5, "label": n, "start_offset": s, "end_offset": e} for s, e, n in UTF16]
OBJECTS = [{"start": s, "end": e, "label": n} for s, e, n in SPANS]
SAMPLES = {
    "iob2.conll": conll(TAGS),
    "iob1.txt": conll(["O", "I-PER", "I-PER", "O", "I-LOC", "O"], "{} NN I-NP {}", "-DOCSTART- -X- O O\n\n"),
    "bilou.tsv": conll(["O", "B-PER", "L-PER", "O", "U-LOC", "O"]),
    "bare.conll": conll(["O", "PER", "PER", "O", "LOC", "O"], top="# sent_id = 1\n"),
    "records.json": json.dumps([{"text": TEXT, "spans": SPANS}, {"text": PLAIN, "spans": []}], indent=1),
    "table.csv": table(TABLE),
    "table.tsv": table(TABLE, "\t"),
    "studio.json": json.dumps([task(1, TEXT, annotation(REGIONS)), task(2, PLAIN, annotation([]))]),
    "studio.csv": table(FLAT),
    "doccano.jsonl": lines({"id": 1, "text": TEXT, "label": UTF16}, {"id": 2, "text": PLAIN, "label": []}),
    "relations.jsonl": lines({"text": TEXT, "entities": ENTITIES}, {"text": PLAIN, "entities": []}),
    "prodigy.jsonl": lines(
        {"text": TEXT, "spans": OBJECTS, "_input_hash": 1, "answer": "accept"},
        {"text": PLAIN, "tokens": [{"text": "Nothing"}], "_input_hash": 2, "answer": "accept"},
    ),
    "tokens.jsonl": lines(
        {"tokens": TEXT.split(), "ner_tags": TAGS}, {"tokens": PLAIN.split(), "tags": ["O"] * 3}
    ),
}
SAVED = {
    "clean": lambda text: text,
    "mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "empty rows": lambda text: f"\n{text}\n\n",
    "case": lambda text: text.replace("text", "Text", 1).replace("annotation_id", "Annotation ID"),
    "title": lambda text: f"My labelled data\n\n{text}",
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("name", SAMPLES)
def test_every_sample_reads_the_same_however_it_is_saved_or_names_the_cause(tmp_path, name, way):
    path = tmp_path / name
    path.write_bytes(SAVED[way](SAMPLES[name]).encode())
    if way == "title" and not name.startswith(("table", "studio.csv")):
        with pytest.raises(DataError, match=r"line 1: .*(title|JSON|header)"):
            read(path)
    else:
        assert read(path)[0] == WANTED


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", table(TABLE, ";")),
        ("b.csv", table(FLAT, ";")),
        ("a.conll", conll(TAGS, "{};{}", "Token;Tag\n")),
    ],
)
def test_semicolons_may_separate(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read(tmp_path / name)[0] == WANTED


def test_a_workbook_may_have_a_title_and_other_sheets_but_only_one_with_text(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    for row in [["My labels"], [], ["ID", "Text ", "SPANS"], TABLE[1], [], TABLE[2]]:
        (book["gold"] if "gold" in book else book.create_sheet("gold")).append(row)
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx")[0] == WANTED
    book.create_sheet("more").append(["text"])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(DataError, match=r"gold, more all hold text\. Name one with --sheet"):
        read(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx", sheet="gold")[0] == WANTED


@pytest.mark.parametrize("saved", ["disk", "parquet", "stream"])
def test_a_datasets_sets_class_numbers_become_names(tmp_path, saved):
    names = ["O", "B-PER", "I-PER", "B-LOC"]
    rows = {
        "tokens": [TEXT.split(), PLAIN.split()],
        "ner_tags": [[names.index(tag) for tag in TAGS], [0] * 3],
    }
    data = datasets.Dataset.from_dict(rows).cast_column(
        "ner_tags", datasets.List(datasets.ClassLabel(names=names))
    )
    if saved == "disk":
        datasets.DatasetDict(train=data, test=data).save_to_disk(tmp_path)
    else:
        data.to_parquet(tmp_path / "train.parquet")
    assert read(tmp_path, format="datasets" if saved == "stream" else None)[0] == WANTED
    (tmp_path / "a.jsonl").write_text(lines({name: values[0] for name, values in rows.items()}))
    with pytest.raises(DataError, match="ner_tags is not a list of names"):
        read(tmp_path / "a.jsonl")


def test_label_studios_skips_annotators_and_ragged_edges(tmp_path):
    ragged = [
        {"start": 1, "end": 11, "text": " Ana Ruiz ", "labels": ["PER"]},
        {"start": 16, "end": 20, "labels": ["LOC"]},
    ]
    first = annotation(REGIONS[:1], completed_by={"id": 1, "email": "a@example.com"}, updated_at="2026-02")
    tasks = [
        task(1, TEXT, first, annotation(ragged, completed_by=2, updated_at="2026-01", ground_truth=True)),
        task(2, PLAIN, annotation([], was_cancelled=True)),
        {**task(3, "Unseen"), "predictions": [annotation([{"start": 0, "end": 6, "labels": ["PER"]}])]},
    ]
    (tmp_path / "a.json").write_text(json.dumps(tasks))
    found, notes = read(tmp_path / "a.json")
    assert found == [WANTED[0], (PLAIN, None), ("Unseen", None)]
    assert all(word in notes for word in ("disagree", "skipped", "white space"))
    assert read(tmp_path / "a.json", annotator="a@example.com")[0][0] == (TEXT, [("Ana Ruiz", "PER")])
    with pytest.raises(DataError, match="no work of the annotator 'nobody'"):
        read(tmp_path / "a.json", annotator="nobody")


def test_prodigys_rejections_are_not_gold_and_a_repeated_text_comes_once(tmp_path):
    row = {"text": TEXT, "_input_hash": 1, "answer": "accept"}
    (tmp_path / "a.jsonl").write_text(
        lines(
            {**row, "spans": OBJECTS, "_timestamp": 2, "_annotator_id": "a"},
            {**row, "spans": OBJECTS[:1], "_timestamp": 1, "_annotator_id": "b"},
            {**row, "answer": "ignore", "_timestamp": 3},
            {"text": PLAIN, "_input_hash": 2, "answer": "reject", "spans": []},
        )
    )
    found, notes = read(tmp_path / "a.jsonl")
    assert found == [WANTED[0], (PLAIN, None)] and "rejected" in notes and "disagree" in notes
    assert read(tmp_path / "a.jsonl", annotator="b")[0][0] == (TEXT, [("Ana Ruiz", "PER")])


def test_doccanos_file_for_each_annotator_and_offsets_in_code_points(tmp_path):
    (tmp_path / "a.jsonl").write_text(SAMPLES["doccano.jsonl"])
    (tmp_path / "b.jsonl").write_text(lines({"id": 1, "text": TEXT, "label": []}))
    assert read(tmp_path)[0] == WANTED
    (tmp_path / "b.jsonl").write_text(lines({"id": 1, "text": TEXT, "label": SPANS}))
    with pytest.raises(DataError, match="--offsets codepoints"):
        read(tmp_path / "b.jsonl")


@pytest.mark.parametrize("way", ["clean", "mark", "crlf"])
def test_brat_joins_pieces_across_lines_and_reports_those_further_apart(tmp_path, way):
    text = "Title\nAna\nRuiz saw North and South Lima"
    marks = "T1\tPER 6 9;10 14\tAna Ruiz\nT2\tLOC 19 24;35 39\tNorth Lima\nR1\tSaw Arg1:T1 Arg2:T2\n"
    for name, content in {"a.txt": text, "a.ann": marks, "b.txt": PLAIN, "b.ann": "", "c.txt": PLAIN}.items():
        (tmp_path / name).write_bytes(SAVED[way](content).encode())
    found, notes = read(tmp_path)
    assert [" ".join(words.split()) for words, _ in found[0][1]] == ["Ana Ruiz", "North", "Lima"]
    assert (
        [spans for _, spans in found[1:]] == [[], None] and "discontinuous" in notes and "relations" in notes
    )
    (tmp_path / "a.txt").write_text("Edited " + text)
    with pytest.raises(DataError, match=r"line 1: .* but the file says 'Ana'"):
        read(tmp_path / "a.ann")


def test_line_ends_that_changed_inside_a_cell_are_named_as_the_cause(tmp_path):
    rows = [["text", "spans"], ["One\nTwo Lima", "[[8, 12]]"]]
    (tmp_path / "a.csv").write_bytes(SAVED["crlf"](table(rows)).encode())
    with pytest.raises(DataError, match="--offsets lf"):
        read(tmp_path / "a.csv")
    assert read(tmp_path / "a.csv", offsets="lf")[0][0][1] == [("Lima", None)]


def test_conll_documents_numbered_tokens_and_two_columns_of_tags(tmp_path):
    (tmp_path / "a.conll").write_text(
        "-DOCSTART-\n\n1\tLima\tB-LOC\tB-CITY\n\n1\tUp\tO\tO\n-DOCSTART-\n1\tNo\tO\tO\n"
    )
    found, notes = read(tmp_path / "a.conll")
    assert found[0] == ("Lima", [("Lima", "CITY")]) and "columns 2 and 4 are read" in notes
    assert read(tmp_path / "a.conll", tag_column=3)[0][0] == ("Lima", [("Lima", "LOC")])
    records = [item.record for item in read_with_locations(Source(path=str(tmp_path)), Notes())]
    assert records[0].doc_id == records[1].doc_id != records[2].doc_id and records[1].offset == 5


def test_wnut_has_its_published_counts(real_data):
    for name, counts in {"wnut17train.conll": (3394, 1975), "emerging.dev.conll": (1009, 836)}.items():
        found, notes = read(real_data / "wnut17" / name)
        assert (len(found), sum(len(spans) for _, spans in found)) == counts and not notes


FLAT_ROW = {"text": "Ana", "annotation_id": 1, "annotator": 1}
LIMA = [("Ana flew", [("Ana", "PER")]), ("To Lima", [("Lima", "LOC")])]


@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [
        ("a.conll", "s1 0 Ana B-PER\ns1 1 flew O\n\ns2 0 To O\ns2 1 Lima B-LOC\n", LIMA),
        ("a.conll", "s1 Ana B-PER\ns1 flew O\ns2 To O\ns2 Lima B-LOC\n", LIMA),
        ("a.tsv", "Text\tLabel\nAna\tPER\nflew\tO\n\n#\tsite\tdate\nTo\tO\nLima\tLOC\n\n", LIMA),
        ("a.conll", '",",O\n"""",O\nAna,B-PER\n', [(', " Ana', [("Ana", "PER")])]),
        ("a.csv", 'Text,,\nid,text,spans\n1,Ana,"[[0,3]]"\n', [("Ana", [("Ana", None)])]),
        ("a.csv", 'Text,Spans,Answer\nAna,"[[0,3]]",Reject\n', [("Ana", None)]),
        (
            "a.jsonl",
            lines({"text": "Ana", "_input_hash": 1, "answer": "accept", "_view_id": "choice"}),
            [("Ana", None)],
        ),
        ("a.jsonl", lines({"text": "Ana", "_input_hash": 1, "spans": [[0, 3]]}), [("Ana", None)]),
        ("a.jsonl", lines({"data": {"text": "Ana", "spans": [[0, 3]]}, "annotations": []}), [("Ana", None)]),
        ("a.conll", "Ana B-PER\n\nRuiz I-PER\n\n", "an empty row follows every token"),
        ("a.jsonl", lines({"tokens": ["Ana", "flew"], "tags": ["B-PER", "0"]}), "'0' is not a tag"),
        ("a.jsonl", lines({**FLAT_ROW, "label": "[{'start': 0"}), "not valid JSON"),
        ("a.jsonl", lines({**FLAT_ROW, "kind": [{"start": 0, "end": 3, "taxonomy": []}]}), "Labels tag"),
    ],
)
def test_look_alikes_are_read_rightly_or_refused(tmp_path, name, text, wanted):
    (tmp_path / name).write_text(text)
    if isinstance(wanted, str):
        with pytest.raises(DataError, match=wanted):
            read(tmp_path / name)
    else:
        assert read(tmp_path / name)[0] == wanted


def test_two_projects_may_both_number_their_tasks_from_one(tmp_path):
    for name in ("Ana", "Lima"):
        (tmp_path / f"{name}.jsonl").write_text(lines({"id": 1, "text": name, "label": []}))
    assert read(tmp_path)[0] == [("Ana", []), ("Lima", [])]
