import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import propray
from propray import formats
from propray.api.inputs import source_of
from propray.formats.annotations.labels import normalise_labels
from propray.record_columns import with_columns
from propray.records import from_table, to_table
from propray.tasks.classification.decisions import text_label_columns
from tests import toy


def read(path, **options):
    return normalise_labels(formats.read_labelled(source_of(path, **options)), path)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("text,label\na,x|y\nb,y\n", {"label_separator": "|"}),
        ('text,labels\na,"[""x"", ""y""]"\nb,"[""y""]"\n', {}),
        ("Tickets\n\nText;X;Y\na;1;TRUE\n;;\nb;;x\n", {"label_column": "x,y"}),
    ],
)
def test_several_labels_in_a_cell_or_in_columns(tmp_path, content, options):
    (tmp_path / "a.csv").write_text(content)
    assert [one.classes for one in read(tmp_path / "a.csv", **options)] == [("x", "y"), ("y",)]


@pytest.mark.parametrize(
    "row",
    [
        {"text": "a", "label": ["x"]},
        {
            "text": "a",
            "accept": ["x"],
            "options": [{"id": "x"}, {"id": "y"}],
            "answer": "accept",
            "_input_hash": 1,
        },
        {"id": 1, "data": {"text": "a"}, "annotations": [{"result": [{"value": {"choices": ["x"]}}]}]},
    ],
)
def test_each_tools_choices_are_labels(tmp_path, row):
    (found,) = read(toy.write_jsonl(tmp_path / "a.jsonl", [row]))
    assert (found.classes, found.spans) == (("x",), None)


def test_a_class_label_of_a_datasets_set_is_read_by_name(tmp_path):
    import datasets

    kinds = datasets.Features(
        {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=["neg", "pos"])}
    )
    datasets.Dataset.from_dict({"text": ["a", "b"], "label": [1, 0]}, kinds).to_parquet(
        tmp_path / "a.parquet"
    )
    assert [one.label for one in read(tmp_path / "a.parquet")] == ["pos", "neg"]


def test_jigsaws_files_and_its_submission(command):
    Path("train.csv").write_text(
        'id,comment_text,toxic,insult\na,"two\nlines",0.7,0.1\nb,fine,0.0,0\nc,bad,1,1\n'
    )
    found = read("train.csv")
    assert [(one.text, one.label) for one in found] == [("two\nlines", "1"), ("fine", "0"), ("bad", "1")]
    assert found[0].probs == pytest.approx({"0": 0.3, "1": 0.7})
    Path("test.csv").write_text("id,content,lang\n0,hola,es\n")
    assert [(one.id, one.text, one.lang) for one in read("test.csv")] == [("0", "hola", "es")]
    rows = [
        {**one.to_dict(), "probs": {"0": 0.5, "1": 0.5}, "ranking_score": n}
        for one, n in zip(found, (1.05, 0.2, 1.0), strict=True)
    ]
    assert command("convert", toy.write_jsonl(Path("tagged.jsonl"), rows), "out.csv", "--to=jigsaw")[0] == 0
    assert Path("out.csv").read_text() == "id,toxic\na,1.05\nb,0.2\nc,1.0\n"
    assert propray.evaluate("out.csv", "train.csv", metric="auc")["auc"] == 1


def test_nlp4ifs_sentences_count_blank_lines_and_go_back_in_the_templates_order(command, text_recipe):
    Path("dev-articles").mkdir()
    Path("dev-articles/article7.txt").write_text("a disaster.\n\nthe town met.\n")
    Path("dev-articles/article12.txt").write_text("a road.\n")
    Path("dev.template.out").write_text("7\t1\t?\n7\t2\t?\n7\t3\t?\n12\t1\t?\n")
    assert [(one.id, one.offset, one.text) for one in read("dev.template.out")][1:3] == [
        ("7:2", 12, ""),
        ("7:3", 13, "the town met."),
    ]
    model = propray.run(text_recipe, {"train.steps": 1}, output="out").model
    assert command("tag", "dev.template.out", "dev.answer.out", "--model", model, "--backend=local")[0] == 0
    lines = [line.split("\t") for line in Path("dev.answer.out").read_text().splitlines()]
    assert [line[:2] for line in lines] == [["7", "1"], ["7", "2"], ["7", "3"], ["12", "1"]]
    assert {line[2] for line in lines} <= {"toxic", "not toxic"}


def test_ptcs_techniques_go_back_in_the_templates_order_and_its_spans_without_labels(
    command, span_recipe, toy_result
):
    Path("test-articles").mkdir()
    for number in (7, 12):
        Path(f"test-articles/article{number}.txt").write_text(
            "the vile crooks met on a disaster on monday.\n"
        )
    template = "7\t?\t25\t33\n7\t?\t4\t15\n7\t?\t4\t15\n12\t?\t4\t15\n"
    Path("test-template.out").write_text(template)
    model = propray.run(span_recipe, {"train.steps": 1}, output="out").model
    assert command("tag", "test-template.out", "tc.out", "--model", model, "--backend=local")[0] == 0
    lines = [line.split("\t") for line in Path("tc.out").read_text().splitlines()]
    assert "".join(f"{a}\t?\t{start}\t{end}\n" for a, _, start, end in lines) == template
    assert {lines[1][1], lines[2][1]} == set(toy.INSULTS.values())
    assert (
        command("tag", "test-articles", "si.labels", "--model", toy_result.model, "--backend=local")[0] == 0
    )
    assert sorted(Path("si.labels").read_text().splitlines()) == [
        "12\t25\t33",
        "12\t4\t15",
        "7\t25\t33",
        "7\t4\t15",
    ]


def test_the_real_sentences_fragments_and_comments(real_data, command):
    sentences = read(real_data / "nlp4if2019/train-labels-SLC")
    assert Counter(one.label for one in sentences) == {"propaganda": 4720, "non-propaganda": 12245}
    fragments = json.loads(command("check", real_data / "nlp4if2019/train-labels-FLC", "--json")[1])
    assert len(fragments["labels"]) == 18
    assert [note["count"] for note in fragments["notes"] if "past its article" in note["what"]] == [3]
    assert Counter(one.lang for one in read(real_data / "jigsaw/validation.csv")) == {
        "tr": 3000,
        "es": 2500,
        "it": 2500,
    }


@pytest.mark.parametrize(
    ("cells", "wanted"),
    [
        (["['x', 'y']", "['y']"], [("x", "y"), ("y",)]),
        (["1,0", "0,8", "0,0"], [("1",), ("1",), ("0",)]),
        (["0.2", "NA", "1"], [("0",), (), ("1",)]),
        (["0", "nan", "1"], [("0",), (), ("1",)]),
        (["NA", "EU"], [("NA",), ("EU",)]),
        (["0.2", "unsure"], "has 'unsure'"),
        (["0.2", "0.9", "1.1"], "has '1.1'"),
        (["0E-01", "2E-01"], [("0",), ("0",)]),
        (["[0, 1, 0]"], "positions without names"),
    ],
)
def test_labels_as_pandas_r_and_spreadsheets_write_them(tmp_path, cells, wanted):
    (tmp_path / "a.csv").write_text(
        "text;label\n" + "".join(f"t{n};{cell}\n" for n, cell in enumerate(cells))
    )
    if isinstance(wanted, str):
        with pytest.raises(propray.DataError, match=wanted):
            read(tmp_path / "a.csv")
    else:
        assert [one.classes for one in read(tmp_path / "a.csv")] == wanted


def test_one_of_label_studios_fields_is_picked_by_name(tmp_path, capsys):
    result = [
        {"from_name": name, "value": {"choices": [choice]}}
        for name, choice in (("mood", "x"), ("urgent", "y"))
    ]
    tasks = [
        {"id": 1, "data": {"text": "a"}, "annotations": [{"result": result}]},
        {"id": 2, "data": {"text": "b"}},
    ]
    path = toy.write_jsonl(tmp_path / "a.jsonl", tasks)
    assert [one.classes for one in read(path, label_column="urgent")] == [("y",), ()]
    assert read(path)[0].classes == ("x", "y") and "mood and urgent" in capsys.readouterr().err


def test_jigsaws_test_labels_can_be_scored_against_but_not_run_on(command, text_recipe):
    Path("labels.csv").write_text("id,toxic\n0,0\n1,1\n")
    Path("answer.csv").write_text("id,toxic\n0,0.1\n1,0.4\n")
    assert propray.evaluate("answer.csv", "labels.csv", metric="auc")["score"] == 1
    code, _, err = command("run", text_recipe, "--set=data.test=labels.csv")
    assert code == 2 and "text" in err


def test_a_submission_and_auc_follow_the_models_positive_class(command):
    settings = {"labels": ["abusive", "clean"], "independent": False, "positive": "abusive"}
    settings["operating_point"] = {"threshold": 0.5}
    columns = text_label_columns(np.array([[0.75, 0.25], [0.25, 0.75]]), settings)
    rows = from_table(with_columns(to_table(propray.Record(name, "t") for name in ("0.75", "0.25")), columns))
    assert command("convert", toy.write_jsonl(Path("t.jsonl"), rows), "out.csv", "--to=jigsaw")[0] == 0
    assert Path("out.csv").read_text() == "id,toxic\n0.75,0.75\n0.25,0.25\n"
    ranked = [replace(one, columns={"ranking_score": float(one.id)}) for one in rows]
    for positive in settings["labels"]:
        assert propray.evaluate(ranked, rows, metric="auc", positive=positive)["score"] == 1
