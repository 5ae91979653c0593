import csv
import errno
import json
import shutil
from pathlib import Path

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
from propray.annotate.filtering.kept import _GroupFilter
from propray.annotate.filtering.tagged_output import TaggedOutput
from propray.annotate.filtering.top_share import thresholds
from propray.api.inputs import source_of
from propray.formats.annotations.prob_columns import Prediction
from propray.records import Record, Span, to_table
from tests import toy
from tests.toy import rows_in


@pytest.fixture(scope="module")
def classifier(text_recipe):
    return propray.run(text_recipe, output=text_recipe.parent / "filtering").model


@pytest.fixture
def tag(classifier, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "SHARD_ROWS", 7)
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
    with pytest.raises(propray.ConfigError, match="holds all the tagged rows"):
        tag("out", keep="probs.toxic>0.5")
    assert len(work["shards"]) == shards

    totals = tag("kept", keep="probs.toxic>0.5")
    assert toxicity(rows_in(tmp_path / "kept")) == {name: p for name, p in scores.items() if p > 0.5}
    assert 0 < totals["kept"] == len(rows_in(tmp_path / "kept")) == 40 - totals["dropped"] < 40
    totals = tag("kept", keep_top=0.1, by="probs.toxic")
    assert set(toxicity(rows_in(tmp_path / "kept"))) == set(ranked[:4])
    assert totals["threshold"] == scores[ranked[3]]
    assert tag("kept", keep="probs.toxic>1")["kept"] == len(pq.read_table(tmp_path / "kept")) == 0
    assert tag("kept")["kept"] == 40 and rows_in(tmp_path / "kept") == rows_in(tmp_path / "out")
    assert len(work["shards"]) == 2 * shards


def test_a_condition_reads_the_input_once_and_stores_no_dropped_text(tag, tmp_path, monkeypatch):
    monkeypatch.setattr("propray.annotate.filtering.stored_rows.RowQueue", None)
    monkeypatch.setattr("propray.store.contents.whole", None)
    totals = tag("kept", keep="label=toxic")
    tables = [pq.read_table(file) for file in tmp_path.rglob("*.parquet")]
    assert sum(len(table) for table in tables if "text" in table.column_names) == totals["kept"] < 40
    assert duckdb.sql(f"select count(*) from '{tmp_path}/kept/**/*.parquet'").fetchall() == [
        (totals["kept"],)
    ]


@pytest.mark.parametrize("probs", ["struct", "columns"])
@pytest.mark.parametrize("first", ["first", "first.parquet", "first.jsonl", "first.csv"])
def test_a_second_filter_chooses_among_the_kept_rows_and_needs_no_input(tag, tmp_path, first, probs):
    tag("all")
    ranked = sorted(rows_in(tmp_path / "all"), key=lambda row: -row["probs"]["toxic"])
    tag(first, keep_top=0.5, by="probs.toxic", probs=probs)
    (tmp_path / "in.jsonl").unlink()
    totals = tag("second", input=tmp_path / first, model=None, keep_top=0.25, by="probs.not toxic")
    assert (totals["rows"], totals["kept"], sum(totals["labels"].values())) == (20, 5, 20)
    assert sorted(rows_in(tmp_path / "second"), key=lambda row: -row["probs"]["toxic"]) == ranked[15:20]


@pytest.mark.parametrize(("output", "from_output"), [("top", False), ("top.csv", False), ("top", True)])
def test_both_sides_of_the_cut_can_be_read(tag, tmp_path, output, from_output):
    tag("all")
    rows, source = (
        rows_in(tmp_path / "all"),
        {"input": tmp_path / "all", "model": None} if from_output else {},
    )
    threshold = tag(output, keep_top=0.2, by="probs.toxic", **source)["threshold"]
    opened, is_kept = TaggedOutput(tmp_path / output), [row["probs"]["toxic"] >= threshold for row in rows]
    assert [bool(one) for _, kept in opened.scores() for one in kept] == is_kept
    picked = [
        (row["id"], one)
        for table, kept in opened.rows([0, 8, 39])
        for row, one in zip(table.to_pylist(), kept, strict=True)
    ]
    assert picked == [(rows[n]["id"], is_kept[n]) for n in (0, 8, 39)]
    assert propray.export_review(tmp_path / output, tmp_path / "review.jsonl", "doccano", rows=30)["rows"] > 8

    tag(output, keep="label=toxic", **source)
    recut = TaggedOutput(tmp_path / output)
    assert recut.fingerprint != opened.fingerprint and recut.rows_fingerprint == opened.rows_fingerprint
    toy.write_jsonl(tmp_path / "in.jsonl", [{"text": "new"}])
    tag("all")
    with pytest.raises(propray.DataError, match="has changed"):
        list(recut.rows())


def test_the_default_output_loads_in_other_tools(tag, toy_result, tmp_path):
    rows = [{"text": one.text, "meta": {}} for one in toy.comments(9, 9)]
    for name, options in {"labels": {}, "spans": {"model": toy_result.model}}.items():
        tag(name, input=[*rows, {"text": None}], **options)
        folder, files = tmp_path / name, f"{tmp_path}/{name}/*.parquet"
        pd.read_parquet(folder).to_parquet(tmp_path / "copy.parquet")
        loaded = datasets.load_dataset(str(folder), cache_dir=tmp_path / "cache")["train"]
        assert len(loaded) == len(pl.read_parquet(files)) == len(duckdb.read_parquet(str(folder))) == 9
        own, again = (formats.read_labelled(source_of(path)) for path in (folder, tmp_path / "copy.parquet"))
        assert [(one.probs, one.spans) for one in again] == [(one.probs, one.spans) for one in own]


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
    tag("plain")
    tag(output, probs="columns")
    scores, kind = toxicity(rows_in(tmp_path / "plain")), "csv" if output == "out.csv" else "parquet"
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
    shutil.rmtree(tmp_path / ".top.propray")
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
        tag("all", probs="columns")
    assert sorted(tmp_path.glob("all/*.parquet")) == shards


def test_tagging_columns_of_probs_again_keeps_the_earlier_ones(tag, tmp_path):
    tag("twice.parquet", input=[{"text": "a", "probs.toxic": 7.0}], probs="columns")
    (row,) = pq.read_table(tmp_path / "twice.parquet").to_pylist()
    assert row["input_probs.toxic"] == 7 and row["probs.toxic"] <= 1


def test_a_deleted_output_gets_its_bad_rows_back_without_the_model(tag, tmp_path, work):
    with (tmp_path / "in.jsonl").open("a") as file:
        file.write("{\n")
    tag("kept", keep="label=toxic")
    rows, shards = rows_in(tmp_path / "kept"), len(work["shards"])
    shutil.rmtree(tmp_path / "kept")
    assert tag("kept", keep="label=toxic")["rejected"] == 1
    (report,) = (tmp_path / "kept/_rejected").iterdir()
    assert json.loads(report.read_text())["line"] == 41
    assert rows_in(tmp_path / "kept") == rows and len(work["shards"]) == shards


@pytest.mark.parametrize("source", ["in.jsonl", "all"])
def test_a_killed_cut_leaves_no_dropped_row_in_the_folder(tag, tmp_path, monkeypatch, source):
    def cut_and_interrupt(group_filter, task, cut=_GroupFilter.__call__):
        assert cut(group_filter, task)
        # A kill would leave the folder as it is now.
        assert not [file for file in set((tmp_path / "clean").rglob("*")) - before if "part-" in file.name]
        raise KeyboardInterrupt

    tag("all")
    tag("clean", input=tmp_path / source, keep="label!=toxic")
    before = set((tmp_path / "clean").rglob("*"))
    monkeypatch.setattr(_GroupFilter, "__call__", cut_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        tag("clean", input=tmp_path / source, keep="label=toxic")
    assert set((tmp_path / "clean").rglob("*")) == before


def test_a_folder_that_is_a_mount_point_can_be_cut_anew(tag, tmp_path, monkeypatch):
    def replace_within_a_disk(source, target, replace=Path.replace):
        if (tmp_path / "kept" in source.parents) != (tmp_path / "kept" in target.parents):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_within_a_disk)
    for label in ("toxic", "not toxic"):
        tag("kept", keep=f"label={label}")
        assert {row["label"] for row in rows_in(tmp_path / "kept")} == {label}


@pytest.mark.parametrize(("name", "read"), [("none.csv", pd.read_csv), ("none.xlsx", pd.read_excel)])
def test_a_table_that_keeps_no_row_has_a_header(tag, tmp_path, name, read):
    assert tag(name, keep="probs.toxic>1")["kept"] == 0
    table = read(tmp_path / name)
    assert list(table.columns) == ["id", "text"] and table.empty
