"""Labelled files as corpora and tools really write them. Each is read rightly, or refused."""

import json

import openpyxl
import pytest

from propray import DataError
from propray.formats.gold import read_with_locations
from propray.formats.notes import Notes
from propray.recipe.data import Source

TRIP = [("Ana Ruiz flew", [("Ana Ruiz", "PER")]), ("I saw Lima", [("Lima", "LOC")])]


@pytest.fixture
def read(tmp_path):
    """Saves the content, and gives each text with its spans or else its labels, and all the notes."""

    def read(name, content, **options):
        if isinstance(content, list):
            content = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in content)
        if content is not None:
            (tmp_path / name).write_bytes(content.encode())
        notes = Notes()
        placed = read_with_locations(Source(path=str(tmp_path / name), **options), notes)
        found = [
            (
                record.text,
                list(record.classes)
                if record.spans is None
                else [(record.text[span.start : span.end], span.label) for span in record.spans],
            )
            for record in (one.record for one in placed)
        ]
        return found, " ".join(note["what"] for note in notes.to_list())

    return read


def token_lines(line, sentence_break="\n"):
    sentences = [
        [("Ana", "B-PER"), ("Ruiz", "I-PER"), ("flew", "O")],
        [("I", "O"), ("saw", "O"), ("Lima", "B-LOC")],
    ]
    return sentence_break.join(
        "".join(
            line.format(token=token, tag=tag, n=n, sentence=f"Sentence: {s}", first="" if n > 1 else s) + "\n"
            for n, (token, tag) in enumerate(tokens, 1)
        )
        for s, tokens in enumerate(sentences, 1)
    )


CONLLU = "{n}\t{token}\t_\tX\t_\t_\t0\tdep\t_\t"
TOKEN_FILES = {
    "comments": "# text = I o u\n" + token_lines("{n} {token} {tag} -", "\n# a b I\n#doc 2\n"),
    "tag first": token_lines("{tag}\t{token}"),
    "conllu": "1-2\tAnaRuiz" + "\t_" * 8 + "\n" + token_lines(CONLLU + "Lang=es|NE={tag}"),
    "prefix": token_lines("es:{token}\t{tag}"),
    "blank tokens": token_lines("{token} {tag}").replace("flew O\n", " O\nflew O\nO\n"),
    "empty cells": token_lines("{n}\t{token}\t{tag}").replace("2\tRuiz", "9\t\tI-PER\n2\tRuiz"),
    "comma and space": token_lines("{token}, {tag}"),
    "all quoted": token_lines('"{token}";"{tag}"'),
    "named on each line": "Sentence #,Word,Tag\n" + token_lines("{sentence},{token},{tag}", ""),
    "named once": "My data\n\nSentence;Word;Tag\n" + token_lines("{first};{token};{tag}", ""),
    "named once, tabs": token_lines("{first}\t{token}\t{tag}", ""),
    "pandas": ",word,sentence_id,tag\n" + token_lines("{n},{token},{sentence},{tag}", ""),
    "chunks": token_lines("{token} I-NP {tag}"),
    "empty nested layer": token_lines("{token}\t{tag}\tO\t_"),
}


@pytest.mark.parametrize("dialect", TOKEN_FILES)
def test_conll_dialects_give_the_same_sentences(read, dialect):
    assert read("a.conll", TOKEN_FILES[dialect])[0] == TRIP


@pytest.mark.parametrize("dialect", ["tag first", "blank tokens", "empty nested layer"])
def test_conll_dialects_are_recognised_in_a_txt_file(read, dialect):
    assert read("a.txt", (TOKEN_FILES[dialect] + "\n") * 4)[0] == TRIP * 4


@pytest.mark.parametrize("word", ["text", "context"])
def test_a_token_is_not_taken_for_the_header_of_a_table_of_texts(read, word):
    found, _ = read("a.csv", f"Sentence #,Word,Tag\n1,No,O\n,{word},O\n2,In,O\n,Lima,B-LOC\n,now,O\n")
    assert found == [(f"No {word}", []), ("In Lima now", [("Lima", "LOC")])]


def test_a_table_of_texts_may_have_a_column_that_looks_like_tags(read):
    found, _ = read("a.tsv", "text\tblood\tlabel\nfaint\tO\tx\ndizzy\tB-neg\ty\npale\tO\tx\n")
    assert found == [("faint", ["x"]), ("dizzy", ["y"]), ("pale", ["x"])]


def test_only_conllus_features_for_entities_give_spans(read):
    content = CONLLU.format(n=1, token="my") + "_\n" + CONLLU.format(n=2, token="tshirt")
    assert read("a.conllu", content + "CorrectForm=U-neck\n")[0] == [("my tshirt", [])]
    assert read("a.conllu", content + "Mine=B-X\n", tag_column=10)[0] == [("my tshirt", [("tshirt", "X")])]


def test_the_outer_of_two_layers_is_read_and_both_are_counted(read):
    content = "Bank\tB-ORG\tO\nof\tI-ORG\tO\nPeru\tI-ORG\tB-LOC\nshut\tO\tO\n"
    found, notes = read("a.conll", content)
    assert found[0][1] == [("Bank of Peru", "ORG")] and "3 in column 2, 1 in column 3" in notes
    named = "token\touter\tinner\n" + content
    assert read("a.conll", named, tag_column="Inner")[0][0][1] == [("Peru", "LOC")]


def test_conllu_gives_its_own_spacing(read):
    content = CONLLU.format(n=1, token="Lima") + "SpaceAfter=No|name=B-LOC\n" + CONLLU.format(n=2, token="!")
    assert read("a.conllu", content + "_\n")[0] == [("Lima!", [("Lima", "LOC")])]


@pytest.mark.parametrize(
    ("tokens", "text"),
    [
        (list("東京で2020年のセール"), "東京で2020年のセール"),
        (["東京", "で", "New", "York", "の", "セール", "。"], "東京でNew Yorkのセール。"),
        (["東京", "is", "a", "city"], "東京 is a city"),
        (list("서울 가요"), "서울 가요"),
    ],
)
def test_tokens_are_joined_as_their_script_is_written(read, tokens, text):
    tags = ["B-LOC", "E-LOC"] if len(tokens[0]) == 1 else ["S-LOC"]
    tags += ["O"] * (len(tokens) - len(tags))
    wanted = [(text, [(text[:2], "LOC")])]
    assert read("a.conll", "".join(f"{a}\t{b}\n" for a, b in zip(tokens, tags, strict=True)))[0] == wanted
    assert read("a.jsonl", [{"tokens": tokens, "ner_tags": tags}])[0] == wanted


PAIRS = [["Ana Ruiz flew", {"entities": [[0, 8, "PER"]]}], ["I saw Lima", {"entities": [[6, 10, "LOC"]]}]]
ROWS = [{"text": text, **annotations} for text, annotations in PAIRS]
BY_TOKEN = [
    {"tokens": ["Ana", "Ruiz", "flew"], "entities": [{"start": 0, "end": 2, "type": "PER"}]},
    {"tokens": ["I", "saw", "Lima"], "entities": [{"start": 2, "end": 3, "type": "LOC"}]},
]
SPAN_FILES = {
    "pairs.json": json.dumps(PAIRS),
    "pairs.jsonl": PAIRS,
    "annotator.json": json.dumps({"classes": ["PER", "LOC"], "annotations": [PAIRS[0], None, PAIRS[1]]}),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}, indent=1),
    "tokens.jsonl": BY_TOKEN,
    "tokens-and-text.jsonl": [{**row, "text": " ".join(row["tokens"])} for row in BY_TOKEN],
    "characters-beside-tokens.jsonl": [{**row, "tokens": row["text"].split()} for row in ROWS],
    "python.csv": "tokens;tags\n['Ana', 'Ruiz', 'flew'];['B-PER', 'I-PER', 'O']\n"
    "\"['I' 'saw'\n 'Lima']\";['O' 'O' 'B-LOC']\n",
    "tuples.csv": "text;entities\nAna Ruiz flew;[(0, 8, 'PER')]\nI saw Lima;[(6, 10, 'LOC')]\n",
    "dataturks.json": [
        {"content": text, "annotation": [{"label": [label], "points": [{"start": start, "end": end - 1}]}]}
        for text, annotations in PAIRS
        for start, end, label in annotations["entities"]
    ],
}


@pytest.mark.parametrize("name", SPAN_FILES)
def test_span_layouts_give_the_same_spans(read, name):
    assert read(name, SPAN_FILES[name])[0] == TRIP


def test_spans_may_list_their_characters(read):
    assert read("a.csv", "text;spans\nso bad a day;[3, 4, 5, 7]\nfine;[]\n")[0] == [
        ("so bad a day", [("bad", None), ("a", None)]),
        ("fine", []),
    ]
    with pytest.raises(DataError, match="cannot read the spans"):
        read("a.csv", "text;spans\nso bad a day;[3, 6]\n")


def test_token_offsets_without_tokens_name_the_option(read):
    rows = [{"text": " ".join(row["tokens"]), "spans": row["entities"]} for row in BY_TOKEN]
    with pytest.raises(DataError, match="--offsets tokens"):
        read("a.jsonl", rows)
    assert read("a.jsonl", rows, offsets="tokens")[0] == TRIP


@pytest.mark.parametrize("key", ["entities", "spans"])
@pytest.mark.parametrize("first", [{}, {"text": None}, {"text": "Ana Ruiz flew"}])
def test_a_row_without_a_text_makes_the_file_count_tokens_and_says_so(read, key, first):
    rows = [{"tokens": row["tokens"], key: row["entities"]} for row in BY_TOKEN]
    found, notes = read("a.jsonl", [{**rows[0], **first}, rows[1]])
    assert found == TRIP and "--offsets codepoints" in notes


def test_a_text_that_looks_like_a_list_is_tokens_only_beside_tags(read):
    for column in ("label", "labels"):
        assert read("a.csv", f"text;{column}\n['x', 'y'];['code']\n")[0] == [("['x', 'y']", ["code"])]
    assert read("a.csv", "text;tags\n['x', 'y'];['O', 'B-V']\n")[0] == [("x y", [("y", "V")])]


def test_utf16_together_with_crlf(read):
    text, wanted = "😀😀😀\r\nin Lima today", [("Lima", "LOC")]
    for column in ("label", "spans"):
        with pytest.raises(DataError, match="--offsets utf16-lf"):
            read("a.jsonl", [{"text": text, column: [[10, 14, "LOC"]]}])
        assert read("a.jsonl", None, offsets="utf16-lf")[0][0][1] == wanted
    assert "--offsets utf16-lf" in read("a.jsonl", None, offsets="lf")[1]
    for start in (10, 7):
        doccano = [{"text": text, "label": [[start, start + 4, "LOC"]]}]
        assert read("a.jsonl", doccano, offsets="lf")[0][0][1] == wanted


def test_crlf_in_a_script_without_spaces_names_the_option(read):
    assert "--offsets lf" in read("a.jsonl", [{"text": "题目\r\n我在上海工作", "spans": [[5, 7]]}])[1]
    assert read("a.jsonl", None, offsets="lf") == ([("题目\r\n我在上海工作", [("上海", None)])], "")


def task(text, *values, field="topic"):
    result = [{"from_name": field, "type": next(iter(value)), "value": value} for value in values]
    return {"data": {"text": text}, "annotations": [{"result": result}]}


def test_label_studios_taxonomies_and_unanswered_fields(read):
    tasks = [
        task("a", {"taxonomy": [["Sport", "Golf"], ["Money"]]}),
        task("b", {"text": ["unsure"]}, field="remark"),
        {"data": {"text": "c"}, "annotations": [{"result": None}]},
    ]
    wanted = [("a", ["Sport/Golf", "Money"]), ("b", []), ("c", [])]
    for options in ({}, {"label_column": "topic"}):
        found, notes = read("a.jsonl", tasks, **options)
        assert found == wanted and "the text of the field remark is not read" in notes
    flat = [
        {"text": "b", "annotator": 1, "annotation_id": 1},
        {"text": "a", "annotator": 1, "annotation_id": 2, "topic": [{"taxonomy": [["Money"]]}]},
        {"text": "c"},
    ]
    assert read("a.jsonl", flat, label_column="topic")[0] == [("b", []), ("a", ["Money"]), ("c", [])]
    with pytest.raises(DataError, match="no label column 'mood'"):
        read("a.jsonl", flat, label_column="mood")


def test_label_studios_stale_quote_and_missing_text(read):
    region = {"labels": ["PER"], "start": 0, "end": 8, "text": "na Ru"}
    assert read("a.jsonl", [task("Ana Ruiz flew", region)])[0] == TRIP[:1]
    with pytest.raises(DataError, match="may have been edited"):
        read("a.jsonl", [task("Ana Ruiz flew", {**region, "text": "Ruiz"})])
    with pytest.raises(DataError, match="in place of the text"):
        read("a.jsonl", [task("/data/upload/1/a.txt", {"choices": ["x"]})])


def test_prodigys_yes_and_no_need_no_interface_name(read):
    rows = [{"text": answer, "label": "BUG", "answer": answer} for answer in ("accept", "reject", "ignore")]
    assert read("a.jsonl", rows)[0] == [("accept", ["BUG"]), ("reject", ["not-BUG"]), ("ignore", [])]
    assert read("a.jsonl", None, label_column="label") == ([(row["text"], ["BUG"]) for row in rows], "")
    rows = [{**row, "_input_hash": number} for number, row in enumerate(rows)]
    assert read("a.jsonl", rows)[0] == [("accept", ["BUG"]), ("reject", ["not-BUG"]), ("ignore", [])]
    imported = [rows[0], {**rows[0], "text": "more", "label": "IDEA"}]
    assert read("a.jsonl", imported)[0] == [("accept", ["BUG"]), ("more", ["IDEA"])]
    with pytest.raises(DataError, match="one of BUG, IDEA"):
        read("a.jsonl", [*imported, rows[1]])


def test_a_table_of_several_labels_may_have_a_column_of_answers(read):
    found, notes = read("a.csv", "text,label,answer\nlate,post,accept\ntorn,goods,reject\nhm,post,ignore\n")
    assert found == [("late", ["post"]), ("torn", ["goods"]), ("hm", ["post"])]
    assert "--label-column label" in notes and read("a.csv", None, label_column="label") == (found, "")


@pytest.mark.parametrize(
    "columns",
    [
        {"label": {"city": {"Lima": [[0, 3]]}}},
        {"job-output": {"found": [{"startOffset": 0, "endOffset": 4}]}, "label": "x"},
        {"sentiment": "good"},
    ],
)
def test_an_unread_column_that_looks_like_annotation_is_named(read, columns):
    notes = read("a.jsonl", [{"text": "Lima", "site": "a", **columns}])[1]
    assert f"the column {next(iter(columns))} looks like annotat" in notes and "site" not in notes


MAIL = [("see you, then", ["2"]), ("win now", ["1"]), ("call me", ["2"])]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", "2\tsee you, then\n1\twin now\n2\tcall me\n"),
        ("a.csv", 'My mail\n\n2,"see you, then"\n1,win now\n,\n2,call me\n'),
        ("mail", "Label;Text\r\n2;see you, then\r\n1;win now\r\n2;call me"),
    ],
)
def test_columns_may_be_named_by_number(read, name, content):
    assert read(name, content, text_column=2, label_column=1)[0] == MAIL
    with pytest.raises(DataError, match="Give a number"):
        read(name, content, text_column=3)


def test_a_workbooks_columns_too_and_a_number_in_a_header_stays_a_name(read, tmp_path):
    book = openpyxl.Workbook()
    for text, (label,) in MAIL:
        book.active.append([int(label), text])
    book.save(tmp_path / "a.xlsx")
    assert read("a.xlsx", None, text_column=2, label_column=1)[0] == MAIL
    assert read("a.csv", "0,1\nx,win now\n", text_column="1", label_column="0")[0] == [("win now", ["x"])]


@pytest.mark.parametrize("content", ["0,1\nx,win now\ny,500\n", ",0,1\n0,x,win now\n1,y,500\n"])
def test_a_first_row_that_counts_from_zero_is_a_header(read, content):
    assert read("a.csv", content, text_column=1, label_column="0")[0] == [("win now", ["x"]), ("500", ["y"])]


def test_a_markdown_fence_around_a_table_is_no_row(read):
    assert read("a.csv", "```csv\ntext,label\nwin now,x\n```\n")[0] == [("win now", ["x"])]


@pytest.mark.parametrize(
    "texts", [['"Fine"', '"No" it is', 'a 5" nail'], ['"Opens', "between", 'closes"'], ["a", '"never ends']]
)
def test_a_tsv_without_quoting_keeps_its_quotes(read, texts):
    found, notes = read("a.tsv", "text\tlabel\n" + "".join(f"{text}\tx\n" for text in texts))
    assert [text for text, _ in found] == texts and "quotes are read as text" in notes


def test_a_tsv_with_quoting_that_is_cut_off_is_refused(read):
    with pytest.raises(DataError, match=r"line 3: .*Close the quote"):
        read("a.tsv", 'label\ttext\nx\t"say ""hi"""\ny\t"cut of')


def test_fasttext_labels(read):
    content = "__label__a __label__b It's #1.\r\n\r\nNo label.\r\nAt the end __label__a\r\n"
    wanted = [("It's #1.", ["a", "b"]), ("No label.", []), ("At the end", ["a"])]
    assert read("food.train", content)[0] == read("a.txt", content, format="lines")[0] == wanted


def test_error_cells_and_a_repeated_header_are_no_classes(read):
    found, notes = read("a.csv", "text,label\na,x\nb,#N/A\n\ufeffText,Label\nc,#REF!\nd,['x' 'y']\n")
    assert found == [("a", ["x"]), ("b", []), ("c", []), ("d", ["x", "y"])] and "header comes again" in notes
