"""Tables in memory, wherever data goes in."""

import pickle
import shutil
from datetime import datetime

import datasets
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import propray
from propray.formats.files import parquet
from propray.formats.files.in_memory import rows_of
from propray.records import Record, Records, Span
from tests import toy

KINDS = {
    "pandas": lambda rows: pd.DataFrame(rows, index=[7] * len(rows)),
    "polars": pl.DataFrame,
    "arrow": pa.Table.from_pylist,
    "datasets": lambda rows: datasets.Dataset.from_list(rows[::-1]).select(range(len(rows))[::-1]),
    "list": list,
}
ROWS = [{"Body": one.text, "label": one.label, "n": n} for n, one in enumerate(toy.comments(6, 9))]
TEXTS = [row["Body"] for row in ROWS]


@pytest.fixture(scope="module")
def result(text_recipe):
    return propray.run(text_recipe, output=text_recipe.parent / "tables")


@pytest.fixture(scope="module")
def model(result):
    return propray.load(result.model, precision="fp32")


@pytest.mark.parametrize("kind", [*KINDS, "columns"])
def test_predict_and_annotate_answer_each_row(model, kind):
    table = KINDS[kind](ROWS) if kind in KINDS else pa.Table.from_pylist(ROWS).to_pydict()
    wanted, found = model.predict(TEXTS), model.predict(table, text_column="body")
    assert [(one.id, one.text, one.probs) for one in found] == [
        (one.id, one.text, one.probs) for one in wanted
    ]
    annotated = model.annotate(table, text_column="body")
    assert type(annotated) is type(table) and list(rows_of(table)) == ROWS
    assert list(rows_of(annotated)) == [
        {"Body": row["Body"], "input_label": row["label"], "n": row["n"], "label": one.label}
        | {f"probs.{label}": pytest.approx(p) for label, p in one.probs.items()}
        | {"confidence": pytest.approx(one.columns["confidence"])}
        for row, one in zip(ROWS, wanted, strict=True)
    ]
    assert kind != "pandas" or list(annotated.index) == [7] * 6


@pytest.mark.parametrize("kind", KINDS)
def test_tag_and_evaluate_take_tables(model, kind, tmp_path, work):
    table = KINDS[kind](ROWS)
    for _ in range(2):
        totals = propray.tag(table, tmp_path / "out", model=model, text_column="Body", backend="local")
    assert (totals["rows"], totals["precision"], len(work["shards"])) == (6, "fp32", 1)
    predictions = model.annotate(KINDS[kind]([{"text": text} for text in TEXTS]))
    right = sum(one.label == row["label"] for one, row in zip(model.predict(TEXTS), ROWS, strict=True))
    for predicted in (predictions, tmp_path / "out"):
        assert propray.evaluate(predicted, table, metric="accuracy", text_column="Body")["score"] == right / 6


def test_a_run_caches_tables_by_content(run, work, tmp_path):
    gold = [
        {"text": one.text, "spans": [(s.start, s.end, "X") for s in one.spans]} for one in toy.documents(9, 1)
    ]
    pool = [{"body": one.text} for one in toy.documents(9, 4)]

    def trainings(gold, pool):
        work["trainings"].clear()
        keys = {"data__dev": None, "data__test": None, "data__dev_share": 0, "data__test_share": 0}
        keys |= {"train__steps": 1, "method__iterations": 1, "method__student_steps": 1}
        run(data__train=gold, data__pool={"path": pool, "text_column": "body"}, **keys)
        return len(work["trainings"])

    assert trainings(pd.DataFrame(gold), pa.Table.from_pylist(pool)) == 2
    assert trainings(gold, pa.concat_tables(pa.Table.from_pylist([row]) for row in pool)) == 0
    assert trainings(gold, pool[1:]) == 1
    assert len(propray.run(tmp_path / "out/recipe.yaml", output=tmp_path / "again").iterations) == 2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"body": ["a"]}), "Row 0 has no column 'text', only 'body'"),
        (pd.DataFrame({"text": ["a", 7]}), "Row 1: the text is 7"),
        ({"text": "one row"}, r"For one row, give \[row\]"),
        (datasets.DatasetDict(), "Give one of its splits"),
    ],
)
def test_what_is_no_table_of_texts_is_refused(model, data, message):
    with pytest.raises(propray.DataError, match=message):
        model.predict(data)


def test_an_empty_frame_gets_the_columns(model):
    assert list(model.annotate(pd.DataFrame({"text": []}))) == [
        "text",
        "label",
        "probs.not toxic",
        "probs.toxic",
        "confidence",
    ]


def test_a_pickled_model_works_where_its_folder_is_not(result, toy_result, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    shutil.copytree(result.model, tmp_path / "model")
    model, named = propray.load(tmp_path / "model"), propray.load({"a": result.model, "b": toy_result.model})
    assert (model.task, model.labels) == ("text_classification", ["not toxic", "toxic"])
    assert named.task == {"a": "text_classification", "b": "tagging"} and named.labels["b"] == []
    pickled = pickle.dumps(model)
    shutil.rmtree(tmp_path / "model")
    assert pickle.loads(pickled).predict(TEXTS) == model.predict(TEXTS)
    assert pickle.loads(pickle.dumps(named)).predict(TEXTS) == named.predict(TEXTS)
    with pytest.raises(propray.ConfigError, match="has changed since"):
        pickle.dumps(model)


def test_a_model_maps_over_a_dataset(model):
    mapped = datasets.Dataset.from_dict({"text": TEXTS}).map(model.annotate, batched=True, batch_size=4)
    assert list(mapped["label"]) == [one.label for one in model.predict(TEXTS)]


def test_a_span_gives_its_text_in_each_record_that_holds_it():
    span = Span(0, 2, "X")
    first, second = Record("1", "ab c", spans=[span]), Record("2", "de f", spans=[span])
    assert (first.spans[0].text, second.spans[0].text, span.text) == ("ab", "de", None)
    assert first.spans[0] == span and first.to_dict()["spans"] == [{"start": 0, "end": 2, "label": "X"}]


def test_records_draw_themselves_with_their_text_escaped():
    markup = "<i>x</i>"
    record = Record(
        markup, f"{markup} and", spans=[Span(0, 8, markup), Span(3, 12)], columns={markup: markup}
    )
    page = Records([record] * 25)._repr_html_()
    assert "<i>" not in page and page.count("<mark>") == 3 * 20 and "The first 20 of 25" in page
    assert "&lt;i&gt;" in record._repr_html_()


def test_dates_and_bytes_survive_beside_a_column_of_mixed_types(tmp_path):
    rows = [{"text": "a", "at": datetime(2020, 1, 1), "raw": b"\0a", "mixed": value} for value in (1, "one")]
    propray.convert(pd.DataFrame(rows), tmp_path / "out.parquet")
    assert [{"text": "a", **one.columns} for one in parquet.records(tmp_path / "out.parquet")] == rows
