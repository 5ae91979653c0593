"""A seeded teacher and student of each task, whose losses no refactoring may move.

There is no dropout or masking, since their random numbers depend on how a batch is laid out.
"""

import pytest

import propray
from propray.paths import to_path
from propray.store.events import read_events

CURVES = {
    "tagging": {
        "teacher": [4.0241, 2.0104, 0.85514, 1.084, 0.3208, 0.20304, 0.10756],
        "student": [4.0625, 1.8614, 0.84121, 0.79053, 0.34435, 0.33744, 0.26687],
    },
    "span_classification": {
        "teacher": [0.62666, 0.8446, 0.68257, 0.68099, 0.66148, 0.73598, 0.74431],
        "student": [0.67952, 0.71916, 0.68716, 0.68827, 0.68368, 0.69065, 0.68112],
    },
    "text_classification": {
        "teacher": [0.59626, 0.86046, 0.75461, 0.73222, 0.69488, 0.7008, 0.67998],
        "student": [0.73147, 0.7048, 0.69934, 0.68405, 0.71237, 0.69564, 0.69469],
    },
}


def losses_of(entry):
    events, _ = read_events(to_path(entry["model"]).parents[1] / "events.jsonl")
    return [event["metrics"]["train/loss"] for event in events if "train/loss" in event["metrics"]]


@pytest.mark.parametrize("task", CURVES)
def test_the_seeded_loss_curves_of_teacher_and_student_stay_as_they_are(task, request, tmp_path):
    fixture = {"tagging": "toy_recipe", "span_classification": "span_recipe"}.get(task, "text_recipe")
    keys = {
        "store": tmp_path / "store",
        "train": {"steps": 18, "dropout": 0, "attention_dropout": 0, "checkpoint_every": 3},
        "method": {"iterations": 1, "student_steps": "same"},
    }
    if task == "span_classification":
        keys["model.tagger"] = request.getfixturevalue("toy_result").model
    result = propray.run(request.getfixturevalue(fixture), keys, output=tmp_path / "out")
    teacher, student = map(losses_of, result.iterations)
    # Other processors round differently.
    assert teacher == pytest.approx(CURVES[task]["teacher"], rel=1e-3)
    assert student == pytest.approx(CURVES[task]["student"], rel=1e-3)
