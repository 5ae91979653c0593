"""`evaluate` and `analyze errors` score what a model predicted, and never the gold that passed through it."""

import pytest

import propray
from propray.errors import ConfigError, DataError
from tests import toy

GOLD = [
    {"id": n, "text": f"a {word} town {n}", "label": label, "score": n, "quality_score": n}
    | {"spans": [{"start": 0, "end": 1, "label": "X"}]}
    for n, (word, label) in enumerate([("vile", "clean"), ("kind", "toxic")] * 3)
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, encoders):
    """The gold, two classifiers that are always `wrong` and `right`, and a tagger that is always wrong."""
    folder = tmp_path_factory.mktemp("passed")
    toy.write_jsonl(folder / "gold.jsonl", GOLD)
    keys = {"backend": "local", "tracking.enabled": False, "store": folder / "store", "method.iterations": 0}
    keys |= {"model.encoder": encoders["bert"], "model.max_tokens": 32}
    for name, recipe, terms in [
        ("wrong", "labels_from_terms", "vile,toxic\nkind,clean"),
        ("right", "labels_from_terms", "vile,clean\nkind,toxic"),
        ("tagger", "from_terms", "town,X"),
    ]:
        (file := folder / f"{name}.csv").write_text(f"term,label\n{terms}\n")
        propray.run(f"cpu/{recipe}", keys | {"method.teacher.terms": file}, output=folder / name)
    return folder


def tagged(folder, output, model, **options):
    propray.tag(folder / "gold.jsonl", output, model=model, backend="local", **options)
    return output, folder / "gold.jsonl"


@pytest.mark.parametrize(
    ("name", "options"), [("out", {}), ("out.jsonl", {}), ("out.csv", {}), ("out.csv", {"probs": "columns"})]
)
def test_named_models_are_scored_by_their_own_columns(folder, tmp_path, name, options):
    models = {name: folder / name for name in ("wrong", "right", "tagger")}
    sides = tagged(folder, tmp_path / name, models, **options)
    for metric in ("accuracy", "auc"):
        scores = [propray.evaluate(*sides, metric=metric, model=name)["score"] for name in ("wrong", "right")]
        assert scores == [0, 1]
    assert propray.evaluate(*sides)["score"] == 0
    assert propray.evaluate(*sides, model="right")["score"] == 1
    with pytest.raises(ConfigError, match="Name one with --model"):
        propray.evaluate(*sides, metric="f1")
    with pytest.raises(ConfigError, match="Did you mean wrong"):
        propray.evaluate(*sides, model="wrnog")
    with pytest.raises(DataError, match="scores are the gold's own"):
        propray.evaluate(*sides, metric="spearman")


def test_the_only_named_model_is_scored_and_analysed(folder, tmp_path, command):
    sides = tagged(folder, tmp_path / "out", {"judge": folder / "wrong"})
    assert propray.evaluate(*sides, metric="accuracy")["score"] == 0
    assert propray.evaluate(*sides)["score"] == 0
    assert propray.analyze_errors(*sides, output=tmp_path / "errors.html")["overall"]["missed"] == 6
    with pytest.raises(DataError, match="no `spans`"):
        propray.evaluate(*sides, metric="exact")
    assert command("evaluate", *map(str, sides), "--model", "judge")[0] == 0


@pytest.mark.parametrize(("model", "metric"), [("tagger", "f1"), ("tagger", "mae"), ("right", "spearman")])
def test_what_a_single_model_does_not_predict_is_refused(folder, tmp_path, model, metric):
    with pytest.raises(DataError, match="are the gold's own"):
        propray.evaluate(*tagged(folder, tmp_path / "out", folder / model), metric=metric)


def test_a_model_that_is_always_right_and_the_gold_itself_score_one(folder, tmp_path):
    assert propray.evaluate(*tagged(folder, tmp_path / "out", folder / "right"), metric="f1")["score"] == 1
    assert [propray.evaluate(GOLD, GOLD, metric=metric)["score"] for metric in ("f1", "exact")] == [1, 1]


def test_regression_is_scored_by_name_and_never_by_the_labels_beside_it():
    gold = [{"text": text, "label": n} for n, text in enumerate("abc")]
    assert propray.evaluate([row | {"m_score": -row["label"]} for row in gold], gold)["score"] == -1
    with pytest.raises(DataError, match="labels are the gold's own"):
        propray.evaluate([row | {"score": -row["label"]} for row in gold], gold, metric="accuracy")


def test_a_span_classifier_is_scored_by_its_labels():
    span = {"start": 0, "end": 1, "label": "Y", "score": 0.9, "probs": {"X": 0.1, "Y": 0.9}}
    scores = propray.evaluate([row | {"spans": [span]} for row in GOLD], GOLD)
    assert (scores["metric"], scores["score"]) == ("technique", 0)
