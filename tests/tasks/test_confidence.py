import numpy as np
import pytest
import torch
from scipy.special import softmax

import propray
from propray.metrics.labels import everything_else
from propray.nn.familiarity import Familiarity
from propray.tasks.classification import calibration
from propray.tasks.classification.decisions import text_label_columns
from tests import toy

THREE = {"labels": ["a", "b", "other"], "independent": False, "positive": None}


def confidence(table, settings, familiarity=None):
    return text_label_columns(np.array(table), settings, familiarity)["confidence"].to_pylist()


def test_a_model_that_was_not_calibrated_gives_the_probability_of_its_answer():
    assert confidence([[0.2, 0.7, 0.1]], THREE) == pytest.approx([0.7])
    several = {**THREE, "independent": True, "operating_point": {"threshold": 0.3}}
    assert confidence([[0.4, 0.9, 0.2]], several) == pytest.approx([0.4 * 0.9 * 0.8])


def test_an_unfamiliar_text_can_surely_belong_only_to_the_class_for_everything_else():
    settings = {**THREE, "confidence": {"temperature": 0.5, "everything_else": "other"}}
    found = confidence([[0.6, 0.2, 0.2], [0.2, 0.2, 0.6]], settings, np.array([0.1, 0.1]))
    assert found == pytest.approx([0.1 * 36 / 44, 36 / 44])


def test_a_text_far_from_every_class_is_unfamiliar_though_its_softmax_is_sure():
    torch.manual_seed(0)
    means = 4 * torch.eye(3, 32)

    def texts(count, offset=0.0):
        pooled = means[torch.arange(count) % 3] + 0.3 * torch.randn(count, 32) + offset
        return pooled, 5 * pooled @ means.T

    familiarity, far = Familiarity(32, 3, independent=False), texts(200, 2 * torch.eye(32)[20] * 2)
    familiarity.fit(texts(600), texts(300), 0.15)
    assert far[1].softmax(1).max(1).values.min() > 0.99
    assert familiarity(*far).max() < 0.05 and familiarity(*texts(500)).mean() > 0.93


def test_the_familiarity_of_a_training_in_bf16_is_fitted_in_fp32():
    torch.manual_seed(0)
    seen, unseen = ((torch.randn(200, 32), torch.randn(200, 3)) for _ in range(2))
    plain, autocast = (Familiarity(32, 3, independent=False) for _ in range(2))
    plain.fit(seen, unseen, 0.15)
    with torch.autocast("cpu", torch.bfloat16):
        autocast.fit(seen, unseen, 0.15)
    assert torch.equal(autocast(*unseen), plain(*unseen))


def test_dev_finds_the_temperature_that_made_the_model_too_sure():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(4000, 3))
    truth = np.eye(3, dtype=bool)[(logits + rng.gumbel(size=logits.shape)).argmax(1)]
    settings = {**THREE, "confidence": {"everything_else": None}}
    found = calibration.best_temperature(softmax(3 * logits, 1), np.ones(4000), truth, settings, 1.5)
    assert found == pytest.approx(3, rel=0.12)


@pytest.mark.parametrize(("agreement", "expected"), [(1.0, 0.93), (0.6, 0.63)])
def test_without_dev_a_student_is_hardly_surer_than_it_agrees_with_its_teacher(agreement, expected):
    logits = torch.tensor([[5.0, 0, 0]] * 100)
    taught = np.eye(3, dtype=np.float32)[(np.arange(100) >= 100 * agreement).astype(int)]
    settings = {**THREE, "confidence": {"everything_else": None}}
    found = calibration.temperature_on_silver(logits.softmax(1).numpy(), taught, settings, 1.5)
    assert softmax(logits[0].numpy() / found)[0] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("labels", "positive", "shares", "expected"),
    [
        (["not toxic", "toxic"], "toxic", [0.5, 0.5], "not toxic"),
        (["negative", "positive"], "positive", [0.5, 0.5], None),
        (["cats", "dogs"], "dogs", [0.9, 0.1], "cats"),
        (["cats", "dogs"], "dogs", [0.6, 0.4], None),
        (["Out_of_scope", "fees", "loans"], None, [0.2, 0.4, 0.4], "Out_of_scope"),
    ],
)
def test_the_class_for_everything_else_is_known_by_its_name_or_its_share(labels, positive, shares, expected):
    assert everything_else({"labels": labels, "positive": positive, "shares": shares}) == expected


def test_a_trained_classifier_doubts_strange_text_in_python_and_in_a_filter(encoders, tmp_path):
    recipe = toy.write_task(tmp_path, encoders["bert"], "text_classification")
    names = {"toxic": "insult", "not toxic": "town"}
    for role, rows in (("train", toy.comments(100, 0)), ("dev", toy.comments(80, 1))):
        toy.write_jsonl(tmp_path / f"{role}.jsonl", [{"text": r.text, "label": names[r.label]} for r in rows])
    keys = {"data.test": None, "model.head": "cosine", "train.steps": 30}
    model = propray.load(propray.run(recipe, keys, output=tmp_path / "run").model, precision="fp32")
    texts = [row.text for row in toy.comments(20, 5)] + ["7 % ; 9 # q z x ! 4 4 ?"]
    *usual, strange = (record.columns["confidence"] for record in model.predict(texts))
    assert np.median(usual) > 0.6 and strange < 0.1
    source = toy.write_jsonl(tmp_path / "in.jsonl", [{"text": text, "confidence": "mine"} for text in texts])
    propray.tag(
        source, tmp_path / "out", model=model, keep="confidence>0.5", backend="local", precision="fp32"
    )
    kept = toy.rows_in(tmp_path / "out")
    assert [row["text"] for row in kept] == [t for t, c in zip(texts, usual, strict=False) if c > 0.5]
    assert kept[0]["input_confidence"] == "mine"
