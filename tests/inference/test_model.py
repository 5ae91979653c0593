import json
import platform
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import propray
from propray.arrays import Ragged
from propray.tasks.batching import sorted_batches
from tests import toy


@pytest.fixture(scope="module")
def model(toy_result):
    return propray.load(toy_result.model)


@pytest.mark.parametrize(
    ("kind", "head", "typed"),
    [("bert", "linear", True), ("xlm-roberta", "crf", True), ("roberta", "crf", False)],
)
def test_a_model_overfits_saves_loads_and_predicts_the_same(run, encoders, tmp_path, kind, head, typed):
    gold = toy.documents(10, 9, typed=typed)
    files = {
        f"data__{name}": toy.write_jsonl(tmp_path / f"{name}.jsonl", toy.documents(30, seed, typed=typed))
        for seed, name in enumerate(("train", "dev"))
    }
    result = run(
        **files,
        data__test=toy.write_jsonl(tmp_path / "test.jsonl", gold),
        model__encoder=encoders[kind],
        model__head=head,
        train__steps=150,
        train__eval_every=150,
        method__iterations=1,
    )
    assert result.test["metric"] == ("typed-overlap" if typed else "overlap")
    assert all(entry["test"]["f1"] > 0.8 for entry in result.iterations)
    moved = shutil.move(result.model, tmp_path / "moved")
    shutil.rmtree(tmp_path / "store")
    predicted = propray.load(moved, precision="fp32").predict(gold)
    assert propray.evaluate(predicted, gold, metric=result.test["metric"]) == result.test


def test_nothing_is_cut_off_in_3000_words(model):
    # The toy window holds 30 words, so some of these lie across every kind of window edge.
    texts = []
    for position in range(1490, 1521):
        words = ["road"] * 3000
        words[position : position + 2] = ["vile", "crooks"]
        words[-3] = "disaster"
        texts.append(" ".join(words))
    assert list(map(toy.marked, model.predict(texts))) == [["vile crooks", "disaster"]] * len(texts)


def test_odd_texts_get_one_row_each(model):
    texts = [
        "",
        " ",
        "x" * 100_000,
        "\ufeff\x00",
        "\u0301",
        "\ufeff😀 e\u0301\r\nthe vile crooks met on monday",
    ]
    records = model.predict(texts)
    assert [(record.id, record.text) for record in records] == [
        (str(n), text) for n, text in enumerate(texts)
    ]
    assert records[0].spans == records[1].spans == ()
    assert toy.marked(records[-1]) == ["vile crooks"]
    assert model.predict([]) == [] and model.predict([""])[0].spans == ()


@pytest.mark.parametrize("texts", ["one text", [7], ["half \ud83d"]])
def test_what_is_no_list_of_texts_is_refused(model, texts):
    with pytest.raises(propray.DataError):
        model.predict(texts)


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_lower_precisions_find_the_same_spans(toy_result, model, precision):
    if precision == "int8" and platform.machine() != "x86_64":
        pytest.skip("int8 needs x86-64")
    gold = toy.documents(10, 9)
    assert (
        propray.evaluate(
            propray.load(toy_result.model, precision=precision).predict(gold), model.predict(gold)
        )["f1"]
        > 0.99
    )


def test_running_out_of_memory_halves_the_batches(toy_result, model):
    texts = [record.text for record in toy.documents(30, 9)]
    small = propray.load(toy_result.model)
    limit, sizes = 100, []

    def allocate(network, arguments):
        sizes.append(len(arguments[0].tensors["input_ids"]))
        if sizes[-1] > limit:
            raise torch.OutOfMemoryError

    small._predictor.network.register_forward_pre_hook(allocate)
    assert list(map(toy.marked, small.predict(texts))) == list(map(toy.marked, model.predict(texts)))
    assert 0 < sum(size > limit for size in sizes) <= 9
    limit = 1
    with pytest.raises(propray.ProprayError, match="out of memory on a single text"):
        small.predict(texts)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("precision", "rows"), [("fp32", 0), ("bf16", 0), ("fp16", 0), ("bf16", 10**9)])
def test_a_gpu_finds_the_spans_that_a_cpu_does(toy_result, precision, rows):
    gold = toy.documents(200, 9)
    on_gpu = propray.Model(toy_result.model, precision, "cuda", expected_rows=rows).predict(gold)
    on_cpu = propray.load(toy_result.model, precision="fp32", device="cpu").predict(gold)
    assert propray.evaluate(on_gpu, on_cpu)["f1"] > 0.99


def test_batches_are_sorted_and_stay_under_the_token_budget():
    examples = {"input_ids": Ragged.from_lengths(np.zeros(168), [5, 90, 20, 6, 21, 7, 19])}
    assert [rows.tolist() for rows in sorted_batches(examples, 50)] == [[1], [4, 2], [6, 5], [3, 0]]


def test_nan_is_never_turned_into_labels(toy_result, tmp_path):
    folder = shutil.copytree(toy_result.model, tmp_path / "model")
    head = {name: tensor * float("nan") for name, tensor in load_file(folder / "head.safetensors").items()}
    save_file(head, folder / "head.safetensors")
    with pytest.raises(propray.ProprayError, match="NaN"):
        propray.load(folder).predict(["the town"])


def test_a_damaged_or_newer_model_is_refused(toy_result, tmp_path):
    folder = shutil.copytree(toy_result.model, tmp_path / "model")
    (folder / "head.safetensors").write_bytes(b"cut")
    with pytest.raises(propray.ConfigError, match="damaged"):
        propray.load(folder)
    (folder / "propray.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(propray.ConfigError, match="format 99"):
        propray.load(folder)


def test_training_and_predicting_locally_need_neither_ray_nor_mlflow(toy_recipe, tmp_path):
    script = """
import sys
sys.modules.update(ray=None, mlflow=None, datasets=None, boto3=None)
import propray
result = propray.run(sys.argv[1], {"store": "store", "method.iterations": 1})
(span,) = propray.load(result.model).predict(["the vile crooks met on monday"])[0].spans
print(span.start, span.end)
"""
    done = subprocess.run(
        [sys.executable, "-c", script, toy_recipe], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "4 15\n", done.stderr
