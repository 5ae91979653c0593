import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import propray
from tests import toy


def test_a_run_leaves_the_best_model_its_result_and_its_recipe(toy_result):
    output = Path(toy_result.model).parent
    result = json.loads((output / "result.json").read_text())
    assert result == toy_result.to_dict()
    assert [entry["training"]["drawn"]["silver"] for entry in result["iterations"]] == [0, 320, 320]
    assert [entry["training"]["drawn"]["gold"] for entry in result["iterations"]] == [480, 160, 160]
    assert result["test"]["f1"] > 0.95 and not result["dev_selected"]
    assert propray.run(output / "recipe.yaml", output=output) == toy_result


def test_the_best_model_on_dev_is_the_result(run):
    result = run(
        train__steps=1,
        method__overrides={1: {"train": {"steps": 60}}, 2: {"train": {"steps": 1}}},
        method__ratio="9:1",
    )
    assert [entry["training"]["steps"] for entry in result.iterations] == [1, 60, 1]
    assert result.best_iteration == 1 and result.dev == result.iterations[1]["dev"]
    assert toy.same_weights(result.model, result.iterations[1]["model"])


def test_each_iteration_tags_fresh_rows_and_running_again_does_nothing(run, work):
    first = run()
    assert (len(work["trainings"]), len(work["shards"])) == (3, 8)
    assert (
        len({row for shard in work["shards"] for row in pq.read_table(shard.output)["id"].to_pylist()}) == 200
    )
    again = run("elsewhere", name="other", tag__workers=3, train__workers=2, train__checkpoint_every=7)
    assert (len(work["trainings"]), len(work["shards"])) == (3, 8)
    assert again.iterations == first.iterations


def test_a_change_redoes_only_what_depends_on_it(run, work, tmp_path):
    def counts(**changes):
        run(method__iterations=1, train__steps=3, **changes)
        found = len(work["trainings"]), len(work["shards"])
        work["trainings"].clear(), work["shards"].clear()
        return found

    pool = toy.write_jsonl(tmp_path / "pool.jsonl", toy.documents(80, 4))
    assert counts(data__pool=pool) == (2, 4)
    assert counts(data__pool=pool, method__ratio="1:1") == (1, 0)
    assert counts(data__pool=pool, method__labels="hard") == (1, 0)
    assert counts(data__pool=pool, method__silver_size=200) == (1, 4)
    assert counts(
        data__pool=pool, data__test=toy.write_jsonl(tmp_path / "test.jsonl", toy.documents(5, 7))
    ) == (0, 0)
    assert counts(data__pool=toy.write_jsonl(pool, toy.documents(80, 5))) == (1, 4)
    assert counts(
        data__pool=pool, data__train=toy.write_jsonl(tmp_path / "gold.jsonl", toy.documents(9, 8))
    ) == (2, 4)


def test_ratio_size_and_length_are_separate(run):
    result = run(train__steps=2, method__silver_size="0.5x", method__ratio=["natural", "1:4"])
    drawn = [
        (e["training"]["steps"], e["training"]["drawn"]["gold"], e["training"]["drawn"]["silver"])
        for e in result.iterations
    ]
    assert drawn == [(2, 16, 0), (23, 122, 62), (10, 16, 64)]


def test_students_may_have_another_encoder_or_start_from_their_teacher(run, encoders):
    result = run(method__iterations=1, method__overrides={1: {"model": {"encoder": encoders["xlm-roberta"]}}})
    assert "xlm-roberta" in Path(result.iterations[1]["model"], "encoder/config.json").read_text()
    still = {1: {"train": {"lr": 1e-12, "steps": 1}}}
    for warm in (True, False):
        teacher, student = run(
            method__iterations=1, method__warm_start=warm, method__overrides=still
        ).iterations
        assert toy.same_weights(teacher["model"], student["model"], tolerance=1e-6) == warm


def test_selection_by_confidence_keeps_the_rows_that_reach_it(run, work):
    run(method__iterations=1, method__labels="hard")
    confidences = sorted(
        c for shard in work["shards"] for c in pq.read_table(shard.output)["confidence"].to_pylist()
    )
    result = run(method__iterations=1, method__labels="hard", method__min_confidence=confidences[70])
    assert (
        result.iterations[1]["training"]["examples"]["silver"]
        == sum(c >= confidences[70] for c in confidences)
        < 40
    )
    with pytest.raises(propray.DataError, match="min_confidence"):
        run(method__iterations=1, method__min_confidence=1)


def test_a_small_pool_is_tagged_again_and_the_run_says_so(run, capsys):
    result = run(train__steps=2, method__silver_size="all")
    assert [entry["silver"]["rows"] for entry in result.iterations[1:]] == [240, 240]
    assert "too few for 2 iterations" in capsys.readouterr().err


def test_picking_on_test_is_labelled(run):
    result = run(method__iterations=0, train__steps=2, data__dev=None, data__pick_on_test=True)
    assert result.dev_selected and result.dev == result.test


def test_gold_in_both_train_and_test_is_refused(run, toy_recipe):
    with pytest.raises(propray.DataError, match=r"also in data\.train"):
        run(data__test=toy_recipe.parent / "train.jsonl")


def test_an_output_folder_with_the_users_own_files_is_left_alone(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/recipe.yaml").write_text("mine")
    with pytest.raises(propray.ConfigError, match="not written by propray"):
        run()
    assert (tmp_path / "out/recipe.yaml").read_text() == "mine"
