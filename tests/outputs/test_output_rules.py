"""The rules that keep every command from losing or mixing anything."""

import os
import shutil
import subprocess
import sys
import threading
from itertools import groupby
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import propray
from propray import paths, records
from propray.annotate.output import model_digest
from propray.backends.local import LocalBackend
from propray.inference import shards
from propray.models.folder import find_model
from propray.outputs import lock, output
from propray.outputs.manifest import MANIFEST
from propray.records import Record, Span
from propray.store.files import atomic_write
from tests import toy


@pytest.fixture
def tag(toy_result, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "SHARD_ROWS", 2)
    monkeypatch.chdir(tmp_path)
    for month in ("jan", "feb"):
        toy.write_jsonl(tmp_path / f"{month}.jsonl", [{"text": f"{month} {n}"} for n in range(5)])

    def tag(source, output, **options):
        return propray.tag(source, output, **{"model": toy_result.model, "backend": "local", **options})

    return tag


@pytest.fixture
def rerun(toy_recipe, toy_result, tmp_path):
    """Runs the toy recipe from its finished stages. With no student, the result is another model."""

    def rerun(keys=None, output="out"):
        return propray.run(toy_recipe, keys, output=tmp_path / output)

    return rerun


TEACHER_ONLY = {"method.iterations": 0}
LAST_STUDENT = {"method.keep": "last"}


def snapshot(folder):
    return {str(file): file.is_file() and file.read_bytes() for file in Path(folder).rglob("*")}


def test_tag_keeps_an_edited_file_and_another_inputs_rows(tag, tmp_path):
    tag("jan.jsonl", "out.csv")
    with pytest.raises(propray.ConfigError, match="holds the tagged rows of"):
        tag("feb.jsonl", "out.csv")
    with Path("out.csv").open("a") as file:
        file.write("my,corrections\n")
    toy.write_jsonl(tmp_path / "jan.jsonl", [{"text": "new"}])
    before = snapshot(tmp_path)
    with pytest.raises(propray.ConfigError, match="has been changed since"):
        tag("jan.jsonl", "out.csv")
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("read", [pq.read_table, lambda shard: pq.ParquetFile(shard).read()])
def test_tag_removes_neither_users_files_nor_a_shard_that_they_rewrote(tag, tmp_path, read):
    tag("jan.jsonl", "out")
    (tmp_path / "out/_rejected").mkdir()
    mine = [tmp_path / "out/part-00000-spark.snappy.parquet", tmp_path / "out/_rejected/mine.jsonl"]
    for file in mine:
        file.touch()
    toy.write_jsonl(tmp_path / "jan.jsonl", [{"text": "new"}])
    assert tag("jan.jsonl", "out")["rows"] == 1 and all(file.exists() for file in mine)
    (shard,) = tmp_path.glob("out/part-000000-*")
    pq.write_table(read(shard).drop_columns("lang"), shard)
    toy.write_jsonl(tmp_path / "jan.jsonl", [{"text": "newer"}])
    with pytest.raises(propray.ConfigError, match="has been changed since"):
        tag("jan.jsonl", "out")


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_a_failed_update_leaves_the_whole_output_and_then_resumes(tag, request, tmp_path, monkeypatch, where):
    output = request.getfixturevalue("s3") if where == "s3" else tmp_path / "out"
    tag("jan.jsonl", str(output))
    before, write, begun = toy.rows_in(output), shards.write_shard, []
    shutil.copy("feb.jsonl", "jan.jsonl")

    def second_fails(table, totals, path, **options):
        begun.append(len(table))
        assert len(begun) != 2, "the worker is lost"
        write(table, totals, path, **options)

    monkeypatch.setattr(shards, "write_shard", second_fails)
    with pytest.raises(AssertionError, match="is lost"):
        tag("jan.jsonl", str(output))
    assert toy.rows_in(output) == before
    assert tag("jan.jsonl", str(output))["rows"] == 5 and begun == [2, 2, 2, 1]
    assert [row["text"] for row in toy.rows_in(output)] == [f"feb {n}" for n in range(5)]


def test_outputs_need_no_hard_links(tag, rerun, monkeypatch):
    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    assert propray.load(rerun().model).labels == []
    assert tag("jan.jsonl", "all")["rows"] == tag("jan.jsonl", "kept.csv", keep="spans<9")["kept"] == 5


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_another_writer_is_refused_and_the_same_command_waits(request, tmp_path, where):
    output, order = request.getfixturevalue("s3") if where == "s3" else tmp_path / "new/out", []

    def same_command():
        with lock.sole_writer(output, "a"):
            order.append("second")

    with lock.sole_writer(output, "a"):
        waiting = threading.Thread(target=same_command)
        waiting.start()
        with pytest.raises(propray.ConfigError, match="Another propray"), lock.sole_writer(output, "b"):
            order.append("rival")
        order.append("first")
    waiting.join()
    assert order == ["first", "second"] and not paths.listing(output)


def test_a_writer_to_s3_that_was_killed_here_holds_nobody_up(s3):
    code = "import os, sys; from propray import paths; from propray.outputs.lock import sole_writer\n"
    code += "with sole_writer(paths.to_path(sys.argv[1]), 'a'): os._exit(9)"
    assert subprocess.run([sys.executable, "-c", code, str(s3)]).returncode == 9 and paths.listing(s3)
    with lock.sole_writer(s3, "b"):
        assert len(paths.listing(s3)) == 1


def test_every_command_asks_to_be_the_sole_writer(tag, rerun, toy_recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "_LOOKS_BEFORE_REFUSING", 1)
    commands = [
        rerun,
        lambda: tag("jan.jsonl", "out"),
        lambda: propray.sweep(toy_recipe, {"seed": [0]}, output="out"),
    ]
    for command in commands:
        with lock.sole_writer(tmp_path / "out", "a"), pytest.raises(propray.ConfigError, match="Another"):
            command()
    with (
        lock.sole_writer(tmp_path / ".new.csv.propray", "a"),
        pytest.raises(propray.ConfigError, match="Another"),
    ):
        propray.convert("jan.jsonl", "new.csv")


@pytest.mark.parametrize("has_record", [True, False])
def test_a_run_replaces_its_own_files_and_keeps_the_users(rerun, tmp_path, has_record):
    rerun(LAST_STUDENT)
    if not has_record:
        (tmp_path / "out" / MANIFEST).unlink()
    (tmp_path / "out/model/onnx").mkdir()
    mine = [
        tmp_path / "out" / name for name in ("model/LICENSE", "model/onnx/model.onnx", "predictions/a.csv")
    ]
    for file in mine:
        file.touch()
    result = rerun(TEACHER_ONLY)
    assert all(file.exists() for file in mine) and not list(tmp_path.glob("out/predictions/student*"))
    assert toy.same_weights(result.model, result.iterations[0]["model"])


def test_a_run_keeps_an_edited_card_and_another_jobs_model(rerun, toy_recipe, tmp_path):
    rerun()
    with pytest.raises(propray.ConfigError, match="learned from other gold"):
        rerun({"name": "other", "data.train": toy_recipe.with_name("dev.jsonl")})
    recipe = tmp_path / "out/recipe.yaml"
    recipe.write_text(recipe.read_text().replace("iterations: 2", "iterations: 0"))
    assert len(propray.run(recipe, output=tmp_path / "out").iterations) == 1
    (tmp_path / "out/model/README.md").write_text("My card")
    before = snapshot(tmp_path)
    with pytest.raises(propray.ConfigError, match=r"README.md has been changed"):
        rerun()
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_a_model_that_is_half_replaced_loads_as_the_new_one(
    toy_recipe, toy_result, request, tmp_path, monkeypatch, where
):
    folder = request.getfixturevalue("s3") if where == "s3" else tmp_path / "out"
    propray.run(toy_recipe, LAST_STUDENT, output=str(folder))
    copy, teacher = output._copy, model_digest(Path(toy_result.iterations[0]["model"]))

    def dies_at_the_head(source, target):
        assert target.name != "head.safetensors", "killed"
        copy(source, target)

    with monkeypatch.context() as patch, pytest.raises(AssertionError, match="killed"):
        patch.setattr(output, "_copy", dies_at_the_head)
        patch.setattr(output, "_exchanged", lambda *_: False)
        propray.run(toy_recipe, TEACHER_ONLY, output=str(folder))
    assert model_digest(find_model(folder)) == model_digest(find_model(folder / "model")) == teacher
    assert not (folder / "result.json").exists()
    propray.run(toy_recipe, TEACHER_ONLY, output=str(folder))
    assert model_digest(folder / "model") == teacher and not (folder / "_staging").exists()


def test_a_models_folder_holds_the_old_or_the_new_model_at_every_moment(rerun, tmp_path, monkeypatch):
    model, seen = Path(rerun(LAST_STUDENT).model), []
    if not paths.exchange(model / "README.md", model / "propray.json"):
        pytest.skip("this disk cannot swap two paths")
    paths.exchange(model / "README.md", model / "propray.json")
    (model / "LICENSE").write_text("mine")
    old = snapshot(model)

    def watched(change):
        return lambda *arguments, **options: seen.append(snapshot(model)) or change(*arguments, **options)

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, watched(getattr(os, name)))
        rerun(TEACHER_ONLY)
    new = snapshot(model)
    assert old != new and new[str(model / "LICENSE")] == b"mine"
    assert [state for state, _ in groupby(seen)] == [old, new]


def test_an_output_is_never_an_input_however_it_is_spelled(tag, rerun, tmp_path):
    rerun()
    Path("corpus").mkdir()
    shutil.copy("jan.jsonl", "corpus")
    Path("run").symlink_to("out")
    Path("texts").symlink_to("corpus")
    commands = [
        lambda: rerun({"method.teacher": "./run"}),
        lambda: rerun({"data.pool": "texts"}, "corpus/run"),
        lambda: rerun({"data.test": "run/predictions/gold/test.parquet"}),
        lambda: tag("texts", "corpus/tagged"),
        lambda: tag("corpus/*.jsonl", "texts/../texts/tagged.jsonl"),
        lambda: tag("corpus", "run/model/tagged", model="out"),
        lambda: propray.convert("texts", "corpus/all.jsonl"),
    ]
    for command in commands:
        with pytest.raises(propray.ConfigError, match="is the input"):
            command()


def test_equal_name_size_and_time_do_not_hide_a_new_pool_or_encoder(
    run, toy_recipe, encoders, tmp_path, work
):
    pool, encoder = tmp_path / "pool.jsonl", tmp_path / "encoder"
    shutil.copy(toy_recipe.with_name("pool.jsonl"), pool)
    shutil.copytree(encoders["bert"], encoder)

    def trainings():
        for file in (pool, *encoder.iterdir()):
            os.utime(file, (0, 0))
        work["trainings"].clear()
        keys = {"method__iterations": 1, "method__student_steps": 1, "method__silver_size": 10}
        run(data__pool=pool, model__encoder=encoder, train__steps=1, data__dev=None, **keys)
        return len(work["trainings"])

    assert trainings() == 2
    assert trainings() == 0
    pool.write_text(pool.read_text().replace("the", "eht"))
    assert trainings() == 1
    weights = (encoder / "model.safetensors").read_bytes()
    (encoder / "model.safetensors").write_bytes(weights[:-4] + b"\0\0\0\x3f")
    assert trainings() == 2


def test_rows_of_one_document_without_offsets_are_not_laid_on_each_other():
    texts, span = ["John wrote first", "Mary answered him", "Pete closed it"], [Span(0, 4)]
    gold = [Record(f"g{n}", text, "thread", spans=span) for n, text in enumerate(texts)]
    predicted = [Record(f"p{n}", text, "thread", spans=span * (n == 2)) for n, text in enumerate(texts[::-1])]
    assert propray.evaluate(predicted, gold)["recall"] == pytest.approx(1 / 3)
    with pytest.raises(propray.DataError, match="does not hold the text"):
        propray.evaluate(predicted[1:], gold)
    with pytest.raises(propray.DataError, match="predicted row 'p0' does not hold the text"):
        propray.evaluate(predicted[:1], gold[:1])


def test_labelled_rows_with_other_ids_are_paired_by_their_texts():
    gold = [Record("1", "good", label="a"), Record("2", "bad", label="b")]
    predicted = [Record("1", "bad", label="b"), Record("x", "good", label="a")]
    assert propray.evaluate(predicted, gold, metric="accuracy")["score"] == 1


def test_an_output_that_cannot_be_written_is_found_before_the_work(tag, run, work):
    for command in (
        lambda: run("jan.jsonl/out"),
        lambda: tag("feb.jsonl", "jan.jsonl/out"),
        lambda: propray.convert("feb.jsonl", "jan.jsonl/out.csv"),
    ):
        with pytest.raises(propray.ConfigError, match=r"Cannot write .*jan.jsonl/out.*: Not a directory"):
            command()
    assert work == {"trainings": [], "shards": []}


def test_a_failed_write_names_the_file_and_the_cause(tmp_path):
    with (
        pytest.raises(propray.ProprayError, match=r"at .*/big.pt: File too large"),
        atomic_write(tmp_path / "big.pt"),
    ):
        raise RuntimeError("unexpected pos") from OSError(27, "File too large")


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_a_new_folder_that_was_half_moved_in_is_not_read_and_is_written_again(
    place, request, tmp_path, monkeypatch
):
    if place == "disk":
        (tmp_path / "empty").mkdir()
        (output := tmp_path / "link").symlink_to("empty")
    else:
        output = request.getfixturevalue("s3") / "new"
    rows, move = [{"id": name, "text": "ab", "spans": [[0, 2, "X"]]} for name in "ab"], paths.move

    def dies_after_one_document(source, target):
        move(source, target)
        if target.name == "a.txt":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(paths, "move", dies_after_one_document)
        propray.convert(rows, str(output), to="brat")
    for spelling in (str(output), f"{output}/*.ann"):
        with pytest.raises(propray.DataError, match="is unfinished"):
            propray.convert(spelling, tmp_path / "all.jsonl")
    propray.convert(rows, str(output), to="brat")
    names = [paths.relative(file.path, output) for file in paths.listing(output)]
    assert names == ["a.ann", "a.txt", "annotation.conf", "b.ann", "b.txt"]
    assert propray.convert(str(output), tmp_path / "all.jsonl")["rows"] == 2


def test_a_page_is_drawn_again_unless_it_has_been_edited(tmp_path):
    rows, page = [{"id": "a", "text": "ab", "spans": [[0, 2, "X"]]}], tmp_path / "errors.html"
    propray.analyze_errors(rows, rows, output=page)
    drawn = page.read_bytes()
    # The first release kept no manifest.
    shutil.rmtree(tmp_path / ".errors.html.propray")
    propray.analyze_errors(rows, rows, output=page)
    propray.analyze_errors(rows, rows, output=page)
    assert page.read_bytes() == drawn
    page.write_bytes(drawn + b"<p>My notes")
    with pytest.raises(propray.ConfigError, match="has been changed since"):
        propray.analyze_errors(rows, rows, output=page)
    assert page.read_bytes().endswith(b"My notes")


def test_a_filtered_output_that_has_no_rows_yet_says_that_it_is_unfinished(tag, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(LocalBackend, "tag", None)
        tag("jan.jsonl", "out", keep="spans>0")
    with pytest.raises(propray.DataError, match="is unfinished"):
        propray.convert("out", "all.csv")
