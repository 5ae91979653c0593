"""A seeded teacher and student of each task, which learn it, and whose losses no refactoring may move.

There is no dropout or masking, since their random numbers depend on how a batch is laid out.
"""

import pytest

import propray
from propray.paths import to_path
from propray.recipe.loading import load_recipe
from propray.store.events import read_events

TRAINING = {
    "tagging": {"steps": 18, "checkpoint_every": 3},
    "span_classification": {"steps": 50, "lr": 1e-2},
    "text_classification": {"steps": 30},
}
CURVES = {
    "tagging": {
        "teacher": [4.0241, 2.0104, 0.85514, 1.084, 0.3208, 0.20304, 0.10756],
        "student": [4.0625, 1.8614, 0.84121, 0.79053, 0.34435, 0.33744, 0.26687],
    },
    "span_classification": {
        "teacher": [0.68143, 0.72509, 0.69497, 0.62587, 0.35441],
        "student": [0.66531, 0.68842, 0.53845, 0.4914, 0.45334],
    },
    "text_classification": {
        "teacher": [2.3598, 0.5297, 0.33291],
        "student": [0.3439, 0.084673, 0.00084009],
    },
}


def losses_of(entry):
    events, _ = read_events(to_path(entry["model"]).parents[1] / "events.jsonl")
    return [event["metrics"]["train/loss"] for event in events if "train/loss" in event["metrics"]]


def keys_of_the_default_classifier():
    """The head and the student of the recipe `classification`, which relabels its silver as it trains."""
    recipe = load_recipe("classification", {"data.train": "gold.csv"})
    student = ("ratio", "warm_start", "relabel", "temperature", "neighbours", "balance")
    return {
        "model.head": recipe.model.head,
        **{f"method.{key}": getattr(recipe.method, key) for key in student},
    }


@pytest.mark.parametrize("task", CURVES)
def test_the_seeded_loss_curves_of_teacher_and_student_stay_as_they_are(task, request, tmp_path):
    fixture = {"tagging": "toy_recipe", "span_classification": "span_recipe"}.get(task, "text_recipe")
    keys = {
        "store": tmp_path / "store",
        "train": {"dropout": 0, "attention_dropout": 0, **TRAINING[task]},
        "method": {"iterations": 1, "student_steps": "same"},
    }
    if task == "span_classification":
        keys["model.tagger"] = request.getfixturevalue("toy_result").model
    if task == "text_classification":
        keys |= keys_of_the_default_classifier()
    result = propray.run(request.getfixturevalue(fixture), keys, output=tmp_path / "out")
    teacher, student = map(losses_of, result.iterations)
    # Other processors round differently.
    assert teacher == pytest.approx(CURVES[task]["teacher"], rel=1e-3, abs=1e-4)
    assert student == pytest.approx(CURVES[task]["student"], rel=1e-3, abs=1e-4)
    assert min(entry["dev"]["score"] for entry in result.iterations) > 0.8
