"""Gold alone solves the toy tasks, so these tests take it away to show that the silver teaches."""

import pytest

import propray
from tests import toy


@pytest.mark.parametrize("labels", ["soft", "hard"])
@pytest.mark.parametrize("recipe", ["toy_recipe", "span_recipe", "text_recipe"])
def test_a_student_learns_the_task_from_silver_alone(recipe, labels, request, toy_result, tmp_path):
    recipe_path = request.getfixturevalue(recipe)
    keys = {"method": {"iterations": 1, "ratio": "0:1", "labels": labels, "student_steps": 100}}
    if recipe == "span_recipe":
        keys["model.tagger"] = toy_result.model
    # Soft and hard students share the recipe's own store, and so their teacher.
    student = propray.run(recipe_path, keys, output=tmp_path / "out").iterations[1]
    assert student["training"]["drawn"]["gold"] == 0 < student["training"]["drawn"]["silver"]
    # Guessing scores about 0.5 on the classifiers' tasks, and less on tagging.
    assert student["test"]["score"] > 0.8


def test_silver_teaches_a_word_that_the_gold_never_shows(run, toy_result, tmp_path):
    gold = toy.documents(40, 1, insults={"vile crooks": None})
    result = run(
        data__train=toy.write_jsonl(tmp_path / "gold.jsonl", gold),
        method={"iterations": 1, "teacher": toy_result.model, "control": True},
        model__operating_point=False,
    )
    student = result.iterations[1]
    texts = ["the vile crooks met on monday", "the town voted for a disaster on monday"]
    by_student, by_control = (
        [toy.marked(record) for record in propray.load(entry["model"]).predict(texts)]
        for entry in (student, student["control"])
    )
    assert by_student == [["vile crooks"], ["disaster"]]
    assert by_control == [["vile crooks"], []]
    assert student["test"]["score"] > 0.95 > 0.8 > student["control"]["test"]["score"]
