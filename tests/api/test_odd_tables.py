"""Tables in memory work whatever their other columns hold, and a row without a text gets no prediction."""

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import propray

TEXTS = [None, "a vile town", None, "a kind town"]
LABELS = [None, "toxic", None, "clean"]
IMAGE = b"\xff" * 6_000_000
KINDS = {
    "pandas": pd.DataFrame,
    "pandas with NA": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "dataset": datasets.Dataset.from_dict,
    "dict": dict,
    "dicts with NaN": lambda columns: pd.DataFrame(columns).to_dict("records"),
    "dicts without the key": lambda columns: [
        {name: cell for name, cell in row.items() if cell} for row in pa.table(columns).to_pylist()
    ],
}


@pytest.fixture(scope="module")
def model(tmp_path_factory, encoders):
    folder = tmp_path_factory.mktemp("terms")
    (folder / "terms.csv").write_text("term,label\nvile,toxic\nkind,clean\n")
    keys = {"backend": "local", "tracking.enabled": False, "store": folder / "store", "method.iterations": 0}
    keys |= {
        "model.encoder": encoders["bert"],
        "model.max_tokens": 32,
        "method.teacher.terms": folder / "terms.csv",
    }
    propray.run("cpu/labels_from_terms", keys, output=folder / "out")
    return propray.load(folder / "out")


def cells(table, name):
    column = [row[name] for row in table] if isinstance(table, list) else table[name]
    column = column.to_pylist() if isinstance(column, pa.ChunkedArray) else column
    return [None if pd.isna(cell) else cell for cell in column]


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_without_a_text_gets_no_prediction_and_large_cells_pass(model, kind):
    table = KINDS[kind]({"text": TEXTS, "label": ["old"] * 4, "image": [b"1", IMAGE, b"3", b"4"]})
    annotated = model.annotate(table)
    assert cells(annotated, "label") == LABELS == [record.label for record in model.predict(table)]
    assert [p is None for p in cells(annotated, "probs.toxic")] == [True, False, True, False]
    assert cells(annotated, "input_label") == ["old"] * 4 and cells(annotated, "image")[1] == IMAGE


def test_a_table_or_a_series_may_have_no_text_at_all(model):
    assert cells(model.annotate(pd.DataFrame({"text": [None, None]})), "label") == [None, None]
    assert [record.label for record in model.predict(pd.Series(TEXTS))] == LABELS


@pytest.mark.parametrize(
    "column",
    [
        pd.arrays.SparseArray([0, 1]),
        [object(), {1, 2}],
        [1j, 2j],
        [np.zeros((2, 2)), np.ones((2, 2))],
        pd.period_range("2020", periods=2),
        pd.interval_range(0, 2),
        pd.Categorical([1, "a"]),
        pd.to_timedelta([1, None]),
        [{1: "a"}, {(2, 3): "b"}],
        [b"\xff" * 2_000_000, b""],
    ],
)
def test_any_other_column_of_a_frame_passes(model, tmp_path, column):
    frame = pd.DataFrame({"text": TEXTS[1::2], "other": column, 7: [1, 2]})
    annotated = model.annotate(frame)
    assert list(annotated["label"]) == LABELS[1::2] and annotated["other"].dtype == frame["other"].dtype
    assert [record.label for record in model.predict(frame)] == LABELS[1::2]
    propray.tag(frame, tmp_path / "out.parquet", model=model, backend="local")
    assert pq.read_table(tmp_path / "out.parquet")["label"].to_pylist() == LABELS[1::2]


def test_polars_objects_pass(model):
    frame = pl.DataFrame({"text": TEXTS, "other": pl.Series([object()] * 4, dtype=pl.Object)})
    assert cells(model.annotate(frame), "label") == LABELS


@pytest.mark.parametrize("names", [["clean", "toxic"], ["neg", "pos"]])
def test_a_datasets_features_stay_with_their_own_columns(model, names):
    features = {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=names)}
    features["grid"] = datasets.Array2D((1, 2), "int32")
    columns = {"text": TEXTS[::-1], "label": [0, 1, 1, 1], "grid": [[[1, 2]]] * 4}
    dataset = datasets.Dataset.from_dict(columns, datasets.Features(features)).select([3, 2, 1, 0])
    for formatted in (dataset, dataset.with_format("numpy"), dataset.with_format("torch", ["label"])):
        annotated = model.annotate(formatted)
        assert cells(annotated.with_format(None), "label") == LABELS
    for annotated in (model.annotate(dataset), dataset.map(model.annotate, batched=True, batch_size=1)):
        assert cells(annotated, "label") == LABELS and cells(annotated, "input_label") == [1, 1, 1, 0]
        assert [annotated.features[name] for name in ("input_label", "grid")] == [
            features["label"],
            features["grid"],
        ]


def test_a_batch_that_its_function_has_changed_keeps_the_change(model):
    def annotate(batch):
        batch["text"] = ["kind"]
        return model.annotate(batch)

    (row,) = datasets.Dataset.from_dict({"text": ["vile"]}).map(annotate, batched=True)
    assert (row["text"], row["label"]) == ("kind", "clean")


def test_gold_labels_under_another_name_are_not_read_back_as_predictions(model):
    gold = [{"text": "a vile town", "labels": ["clean"]}, {"text": "a kind town", "labels": ["toxic"]}]
    assert propray.evaluate(model.annotate(gold), gold, metric="accuracy")["score"] == 0
