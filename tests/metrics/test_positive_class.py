"""Which of two classes `f1` scores."""

import pytest

import propray
from propray.api.inputs import recipe_of
from propray.controller.plan.plan import make_plan
from propray.metrics.labels import choose_positive_class


@pytest.mark.parametrize(
    ("positive", "negative"),
    [
        ("unsafe", "safe"),
        ("Not Safe", "SAFE"),
        ("harmful", "safe"),
        ("nsfw", "sfw"),
        ("invalid", "valid"),
        ("toxic", "non-toxic"),
        ("toxic", "clean"),
        ("spam", "ham"),
        ("relevant", "irrelevant"),
        ("related", "unrelated"),
        ("biased", "unbiased"),
        ("hate_speech", "no hate speech"),
        ("positive", "neutral"),
        ("true", "false"),
    ],
)
def test_names_decide_whichever_class_is_rarer(positive, negative):
    for counts in ((1, 9), (5, 5), (9, 1)):
        assert choose_positive_class(dict(zip((positive, negative), counts, strict=True))) == positive


@pytest.mark.parametrize(("format", "positive"), [(1, "safe"), (2, "unsafe")])
def test_a_stored_recipe_keeps_its_positive_class(encoders, tmp_path, format, positive):
    rows = [{"text": f"row {n}", "label": "safe" if n % 3 else "unsafe"} for n in range(12)]
    keys = {"format": format, "data.train": rows, "model.encoder": encoders["bert"], "store": tmp_path}
    plan = make_plan(recipe_of("cpu/classification", keys | {"model.max_tokens": 32}))
    assert plan.iterations[0].settings["positive"] == positive
    assert propray.evaluate(rows, rows)["positive"] == "unsafe"
