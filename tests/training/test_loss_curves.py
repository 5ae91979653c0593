"""A seeded teacher and student of each task, whose losses no refactoring may move."""

import pytest

import propray
from propray.paths import to_path
from propray.store.events import read_events

CURVES = {
    "tagging": {
        "teacher": [4.1916, 2.3388, 1.0487, 1.3834, 0.48053, 0.30378, 0.1598],
        "student": [4.665, 2.5404, 1.8333, 1.6131, 0.79906, 0.92188, 0.51505],
    },
    "span_classification": {
        "teacher": [0.6339, 0.85032, 0.68582, 0.67226, 0.6671, 0.75181, 0.74489],
        "student": [0.67282, 0.72414, 0.6931, 0.69463, 0.69075, 0.68838, 0.67686],
    },
    "text_classification": {
        "teacher": [0.58302, 0.85353, 0.75514, 0.77107, 0.69776, 0.69121, 0.67117],
        "student": [0.73084, 0.70681, 0.70121, 0.6725, 0.70795, 0.69784, 0.69274],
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
        "train": {"steps": 18, "dropout": 0.1, "checkpoint_every": 3},
        "method": {"iterations": 1, "student_steps": "same", "overrides": {1: {"train": {"masking": 0.15}}}},
    }
    if task == "span_classification":
        keys["model.tagger"] = request.getfixturevalue("toy_result").model
    result = propray.run(request.getfixturevalue(fixture), keys, output=tmp_path / "out")
    teacher, student = map(losses_of, result.iterations)
    # Other processors round differently.
    assert teacher == pytest.approx(CURVES[task]["teacher"], rel=1e-3)
    assert student == pytest.approx(CURVES[task]["student"], rel=1e-3)
