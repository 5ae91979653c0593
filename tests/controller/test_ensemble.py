import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import propray
from propray import Record, Span, formats
from propray.api.inputs import source_of
from tests import toy

VARIANTS = {
    "plain": {},
    "cls": {"model.head": "span_cls", "model.span_layers": 1, "train.class_weights": "inverse"},
    "self": {"method.iterations": 1, "method.keep": "last", "seed": 1},
}


def read(path):
    return formats.read_labelled(source_of(path))


def table(records):
    return np.array([list(span.probs.values()) for record in records for span in record.spans])


@pytest.fixture(scope="module")
def out(span_recipe, toy_result):
    keys = {"method.name": "ensemble", "method.variants": VARIANTS, "model.tagger": toy_result.model}
    keys |= {"model.context": 1, "train.steps": 6}
    return Path(propray.run(span_recipe, keys, output=span_recipe.parent / "ensemble").model).parent


def test_the_saved_ensemble_averages_its_variants(out, span_recipe, command):
    members = [
        read(out / f"predictions/{name}.test.parquet")
        for name in ("plain.teacher", "cls.teacher", "self.student-1")
    ]
    found = propray.load(out, precision="fp32").predict(read(span_recipe.parent / "test.jsonl"))
    assert table(found) == pytest.approx(np.mean(list(map(table, members)), 0), abs=1e-6)
    assert not np.allclose(table(members[0]), table(members[1]), atol=1e-3)
    report = json.loads(command("report", out, "--json")[1])
    ensemble = report["settings"][-1]
    assert (ensemble["label"], ensemble["against"], ensemble["covers_seeds"]) == ("ensemble", "first", False)
    assert ensemble["low"] <= ensemble["gain"] <= ensemble["high"]
    best = json.loads(command("analyze", "ensembles", out, "--json")[1])["ensembles"]
    assert len(best) == 4 and max(best, key=lambda subset: len(subset["members"]))["score"] == pytest.approx(
        ensemble["test"]
    )


def test_silver_is_the_taggers_spans_and_the_chain_takes_raw_text_to_typed_spans(out, toy_result, command):
    student = json.loads((out / "result.json").read_text())["iterations"][-2]
    assert student["training"]["examples"]["silver"] == student["silver"]["spans"] > 30
    texts = ["the vile crooks met on monday", "the town met"]
    chained = propray.load(out / "chain").predict(texts)
    assert chained == propray.load(out).predict(propray.load(toy_result.model).predict(texts))
    assert chained == propray.load([toy_result.model, out]).predict(texts)
    assert toy.marked(chained[0]) == ["vile crooks"] and chained[0].spans[0].label in toy.INSULTS.values()
    with pytest.raises(propray.DataError, match="labels given spans"):
        propray.load(out).predict(texts)
    code, _, error = command("export", "model", out, "backwards", "--then", toy_result.model)
    assert code == 2 and "Put a tagger first" in error


def test_members_whose_labels_differ_are_refused_before_training(run, tmp_path, work):
    gold = toy.write_jsonl(tmp_path / "typed.jsonl", toy.documents(9, 9, typed=True))
    variants = {"typed": {}, "untyped": {"model.typed": False}}
    with pytest.raises(propray.ConfigError, match="typed and untyped differ in labels"):
        run(data__train=gold, method={"name": "ensemble", "variants": variants, "iterations": 0})
    assert not work["trainings"]


def test_taggers_with_other_tokenizers_are_averaged(run, encoders):
    variants = {"bert": {}, "xlm": {"model.encoder": encoders["xlm-roberta"], "model.head": "linear"}}
    result = run(method={"name": "ensemble", "variants": variants, "iterations": 0})
    assert result.test["score"] > 0.95 and result.iterations[result.best_iteration]["role"] == "ensemble"


def test_a_label_not_seen_in_training_is_named_and_counts_as_an_error(span_recipe, tmp_path, capsys):
    test = toy.write_jsonl(tmp_path / "test.jsonl", [Record("t", "a disaster", spans=[Span(2, 10, "Rare")])])
    result = propray.run(span_recipe, {"data.test": test, "train.steps": 1}, output=tmp_path / "out")
    assert result.test["score"] == 0 and "No training example has Rare (1)" in capsys.readouterr().err


def test_cross_validation_scores_each_span_once_and_every_subset_without_training(
    span_recipe, command, work, browser
):
    variants = {f"<i>{n}": {"train.lr": 1e-3 * n, "model.context": n} for n in range(1, 5)}
    keys = {"data.folds": 2, "train.steps": 3, "sweep.variants": variants, "metric": "macro-f1"}
    swept = propray.sweep(span_recipe, {"data.fold": [0, 1]}, keys, output="folds")
    assert [row["deviation"] is not None for row in swept["settings"]] == [True] * 4
    cells = [
        [Path("folds/cells", cell["name"], "predictions") for cell in swept["cells"][fold::2]]
        for fold in (0, 1)
    ]
    pooled = [one.id for name in ("train", "test") for one in read(span_recipe.parent / f"{name}.jsonl")]
    assert sorted(one.id for cell in cells for one in read(cell[0] / "gold/test.parquet")) == sorted(pooled)

    def score(subset, folders):
        gold, labels = read(folders[0] / "gold/test.parquet"), sorted(toy.INSULTS.values())
        best = iter(np.mean([table(read(folders[n] / "teacher.test.parquet")) for n in subset], 0).argmax(1))
        found = [
            Record(r.id, r.text, spans=[Span(s.start, s.end, labels[next(best)]) for s in r.spans])
            for r in gold
        ]
        return propray.evaluate(found, gold, metric="macro-f1")["score"]

    work["trainings"].clear()
    found = json.loads(command("analyze", "ensembles", "folds", "--json")[1])
    subsets = [subset for size in (2, 3, 4) for subset in combinations(range(4), size)]
    wanted = [np.mean([score(subset, folders) for folders in cells]) for subset in subsets]
    assert [subset["score"] for subset in found["ensembles"]] == pytest.approx(sorted(wanted, reverse=True))
    rho = stats.spearmanr([0 in subset for subset in subsets], wanted).statistic
    assert found["variants"][0]["rho"] == pytest.approx(rho) and not work["trainings"]
    page = browser.new_page()
    page.goto(Path(found["output"]).as_uri())
    assert "<i>1" in page.locator("#variants").inner_text() and page.locator("img").evaluate(
        "i => i.naturalWidth"
    )


def test_variants_that_are_one_model_and_an_unread_pool_are_named(command, span_recipe):
    method = "--set=method={name: ensemble, variants: {one: {}, other: {seed: 0}}}"
    out = command("check", span_recipe, method)[1]
    assert "one and other are the same model" in out and "data.pool is not read" in out
