import csv
import json
import shutil

import datasets
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import propray
from propray import formats, records
from propray.annotate.filtering.condition import parse_condition
from propray.annotate.filtering.top_share import thresholds
from propray.api.inputs import source_of
from propray.formats.prob_columns import Prediction
from propray.records import Record, Span, to_table
from tests import toy
from tests.toy import rows_in


@pytest.fixture(scope="module")
def classifier(text_recipe):
    return propray.run(text_recipe, output=text_recipe.parent / "filtering").model


@pytest.fixture
def tag(classifier, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "CHUNK_ROWS", 7)
    source = toy.write_jsonl(tmp_path / "in.jsonl", [{"text": one.text} for one in toy.comments(40, 9)])

    def tag(output, **options):
        options = {"model": classifier, "backend": "local", "precision": "fp32", **options}
        return propray.tag(options.pop("input", source), tmp_path / output, **options)

    return tag


def toxicity(rows):
    return {row["id"]: dict(row["probs"])["toxic"] for row in rows}


def test_changing_the_cut_never_runs_the_model_again(tag, tmp_path, work):
    totals = tag("out")
    scores, shards = toxicity(rows_in(tmp_path / "out")), len(work["shards"])
    ranked = sorted(scores, key=lambda name: -scores[name])
    cuts = totals["distribution"]["cuts"]["probs.toxic"]
    assert (cuts[0], cuts[-1]) == (min(scores.values()), max(scores.values()))

    assert tag("half", input=tmp_path / "out", keep_top=0.5, by="probs.toxic")["kept"] == 20
    totals = tag("out", keep="probs.toxic>0.5")
    assert toxicity(rows_in(tmp_path / "out")) == {name: p for name, p in scores.items() if p > 0.5}
    assert 0 < totals["kept"] == len(rows_in(tmp_path / "out")) == 40 - totals["dropped"] < 40
    totals = tag("out", keep_top=0.1, by="probs.toxic")
    assert set(toxicity(rows_in(tmp_path / "out"))) == set(ranked[:4])
    assert totals["threshold"] == scores[ranked[3]]
    assert tag("out", keep="probs.toxic>1")["kept"] == len(pq.read_table(tmp_path / "out")) == 0

    tag("top.jsonl", input=tmp_path / "out", keep_top=0.5, by="probs.toxic", model=None)
    assert {json.loads(line)["id"] for line in (tmp_path / "top.jsonl").open()} == set(ranked[:20])
    assert tag("out")["kept"] == 40 and toxicity(rows_in(tmp_path / "out")) == scores
    assert len(work["shards"]) == shards


def test_a_file_can_be_cut_anew_too(tag, tmp_path, work):
    tag("out.csv")
    work["shards"].clear()
    totals = tag("out.csv", keep="label = not toxic")
    labels = [row["label"] for row in csv.DictReader((tmp_path / "out.csv").open(encoding="utf-8-sig"))]
    assert labels == ["not toxic"] * totals["labels"]["not toxic"] and not work["shards"]


def test_a_wrong_name_is_refused_before_any_work(command, classifier, tmp_path):
    toy.write_jsonl(tmp_path / "in.jsonl", [{"text": "a"}])
    code, _, said = command("tag", "in.jsonl", "out", "--model", classifier, "--keep", "probs.toxci>0.9")
    assert code == 2 and "Did you mean probs.toxic?" in said and not (tmp_path / "out").exists()


def test_the_summary_and_the_pipe_show_what_was_kept(command, classifier, tmp_path):
    toy.write_jsonl(tmp_path / "in.jsonl", [{"text": one.text} for one in toy.comments(20, 9)])
    options = ["--model", classifier, "--keep", "probs.toxic>0.5", "--probs", "columns"]
    summary = command("tag", "in.jsonl", "out", *options, "--backend", "local")[1]
    piped = [json.loads(line) for line in command("tag", "in.jsonl", "-", *options)[1].splitlines()]
    assert [row["id"] for row in piped] == [row["id"] for row in rows_in(tmp_path / "out")]
    assert min(row["probs.toxic"] for row in piped) > 0.5
    assert f"{len(piped)} rows" in summary and f"{20 - len(piped)} dropped" in summary and "10%" in summary


LABELS = ["food and drink", ">50K", "a"]
PREDICTIONS = {kind: Prediction(kind, LABELS) for kind in ("spans", "label", "probs")}
TABLE = to_table(
    [
        Record("0", "xy", label=LABELS[0], probs=dict(zip(LABELS, [0.75, 0.25, 0], strict=True)), spans=[]),
        Record("1", "xy", label=">50K", probs={">50K": 1}, spans=[Span(0, 1, "a"), Span(1, 2, ">50K")]),
        Record("2", "xy"),
    ]
)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("probs.food and drink>0.5", [0]),
        ("probs.>50K >= .25", [0, 1]),
        ("probs.'a' != 1", [0, 1]),
        ("spans>1 and spans.a==1", [1]),
        ("spans=0 OR spans>5 and probs.a<1", [0]),
        ("label=food and drink or label == '>50K'", [0, 1]),
        ("label!=a and spans<1", [0]),
    ],
)
def test_conditions(text, kept):
    assert np.flatnonzero(parse_condition(text, PREDICTIONS).passes(TABLE)).tolist() == kept


@pytest.mark.parametrize("name", ["probs.a", "score"])
@pytest.mark.parametrize("number", [0.9, 0.1])
def test_a_stored_number_equals_that_number_in_a_condition(name, number):
    record = Record("0", "x", probs={"a": number}, columns={"score": number})
    table = to_table([record], [pa.field("score", pa.float32())])
    predictions = {**PREDICTIONS, "score": Prediction("score", [])}
    signs = ["<", "<=", "==", "!=", ">=", ">"]
    met = [sign for sign in signs if parse_condition(f"{name}{sign}{number}", predictions).passes(table)[0]]
    assert met == ["<=", "==", ">="]


@pytest.mark.parametrize("text", ["", "probs.a", "probs.a>90", "label=b", "spans>1 and", "exit(3)>0", "1>0"])
def test_what_is_no_condition_is_refused(text):
    with pytest.raises(propray.ConfigError, match="--keep"):
        parse_condition(text, PREDICTIONS)


SCORES = st.sampled_from([-0.0, 0.0, 0.5, 1e-300]) | st.floats(allow_nan=False)


@given(st.lists(st.lists(SCORES, max_size=6), min_size=1, max_size=4), st.floats(0.01, 1))
def test_the_top_share_equals_that_of_a_stable_sort(shards, share):
    shards = list(map(np.array, shards))
    found = thresholds(reversed(list(enumerate(shards))), share)
    kept = np.concatenate([threshold.passes(scores) for threshold, scores in zip(found, shards, strict=True)])
    ranked = np.argsort(-np.concatenate(shards), kind="stable")
    assert set(np.flatnonzero(kept)) == set(ranked[: max(1, round(share * len(kept)))])


@pytest.mark.parametrize("output", ["out", "out.parquet", "out.csv"])
def test_probs_as_columns_load_in_other_tools_and_read_back(tag, tmp_path, output):
    tag("maps")
    tag(output, probs="columns")
    scores, kind = toxicity(rows_in(tmp_path / "maps")), "csv" if output == "out.csv" else "parquet"
    files = str(tmp_path / ("out/*.parquet" if output == "out" else output))
    columns = [
        datasets.load_dataset(kind, data_files=files, cache_dir=tmp_path / "cache")["train"]["probs.toxic"],
        getattr(pd, f"read_{kind}")(tmp_path / output)["probs.toxic"],
        getattr(pl, f"read_{kind}")(files)["probs.toxic"],
        duckdb.sql(f"""select "probs.toxic" from '{files}' """).fetchnumpy()["probs.toxic"],
        [record.probs["toxic"] for record in formats.read_labelled(source_of(tmp_path / output))],
    ]
    for column in columns:
        assert list(column) == pytest.approx(list(scores.values()))


def test_no_map_is_left_in_spans_or_other_columns(toy_result, span_recipe, tmp_path):
    classifier = propray.run(span_recipe, output=span_recipe.parent / "filtering").model
    rows = [{"text": one.text, "meta": {}} for one in toy.documents(3, 5)]
    models = {"plain": toy_result.model, "typed": [toy_result.model, classifier]}
    propray.tag(rows, tmp_path / "out.parquet", model=models, probs="columns", backend="local")
    table = pq.read_table(tmp_path / "out.parquet")
    assert "map<" not in str(table.schema)
    span = next(span for spans in table["typed_spans"].to_pylist() for span in spans)
    assert max(span["probs"], key=span["probs"].get) == span["label"]
    assert formats.read_labelled(source_of(tmp_path / "out.parquet"))[0].columns["meta"] == {}


def test_a_cut_loses_nothing_that_it_cannot_make_again(tag, tmp_path):
    tag("top", keep="label=toxic")
    shutil.rmtree(tmp_path / "top/_tagged")
    with pytest.raises(propray.ConfigError, match="holds the tagged rows of"):
        tag("top", input=[{"text": "other"}], keep="label=toxic")

    tag("all.csv")
    with pytest.raises(propray.ConfigError, match="no reading option"):
        tag("new", input=tmp_path / "all.csv", model=None, keep="label=toxic", text_column="title")
    (tmp_path / "all.csv").write_text("text,label\nmy correction,toxic\n")
    with pytest.raises(propray.ConfigError, match="unedited"):
        tag("new", input=tmp_path / "all.csv", model=None, keep="label=toxic")

    tag("all")
    shards = sorted(tmp_path.glob("all/*.parquet"))
    pq.write_table(pq.read_table(shards[0]).slice(1), shards[0])
    with pytest.raises(propray.ConfigError, match="has been changed"):
        tag("all", keep="label=toxic")
    assert sorted(tmp_path.glob("all/*.parquet")) == shards


def test_tagging_columns_of_probs_again_keeps_the_earlier_ones(tag, tmp_path):
    tag("twice.parquet", input=[{"text": "a", "probs.toxic": 7.0}], probs="columns")
    (row,) = pq.read_table(tmp_path / "twice.parquet").to_pylist()
    assert row["input_probs.toxic"] == 7 and row["probs.toxic"] <= 1
