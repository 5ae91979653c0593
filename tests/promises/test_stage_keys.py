"""A stage key that moves makes every user redo that stage, so the keys of each method are pinned.

If a new recipe key fails this, mark it with `UnhashedAt`; see `propray/recipe/hashing.py`. Change
`stage_keys.json` only to add a new stage, or for a stage whose version was raised on purpose.
"""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from huggingface_hub import constants
from transformers import AutoModelForTokenClassification

import propray
from propray.controller.plan.plan import make_plan
from propray.controller.run import identity
from propray.recipe.loading import load_recipe
from tests import toy

PINNED = json.loads(Path(__file__).with_name("stage_keys.json").read_text())
WHOLE_POOL = {"method.select": "all"}
ONE_STUDENT = {"method.iterations": 1, "method.silver_size": 20}
CASES = {
    "self_training": ("tagging", {"method": {"iterations": 2, "silver_size": 20, "control": True}}),
    "noised_warm_start": (
        "tagging",
        {**ONE_STUDENT, "method.warm_start": True, "method.overrides": {1: {"train": {"masking": 0.15}}}},
    ),
    "external_teacher": ("tagging", {**ONE_STUDENT, "method.teacher": "toy/tagger"}),
    "ensemble": (
        "span_classification",
        {
            "model.tagger": "toy/tagger",
            "method.name": "ensemble",
            "method.variants": {"markers": ONE_STUDENT, "cls": {"model.head": "span_cls"}},
        },
    ),
    "co_training": (
        "text_classification",
        {
            "method": {"name": "co_training", "iterations": 2, "rounds": [{"languages": "fr"}, {}]},
            "method.translated_rows": 40,
            "method.control": True,
            "method.nudge": 1.5,
        },
    ),
    "staged": (
        "text_classification",
        {
            "model.tagger": "toy/tagger",
            "method.name": "staged",
            "method.parts": 2,
            "method.phases": [{"gold": "train"}, {"gold": "train", "languages": "es", "each_language": True}],
        },
    ),
}


@pytest.fixture
def hub(encoders, tmp_path, monkeypatch):
    """Puts two models in a hub cache. A folder's key would hold its path, which differs between runs."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    for name, commit in (("encoder", "a" * 40), ("tagger", "b" * 40)):
        repository = tmp_path / "hub" / f"models--toy--{name}"
        snapshot = shutil.copytree(encoders["bert"], repository / "snapshots" / commit)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(commit)
    tagger = AutoModelForTokenClassification.from_pretrained(snapshot, id2label={0: "O", 1: "B-X", 2: "I-X"})
    tagger.classifier.bias.data[1] = 10
    tagger.save_pretrained(snapshot)


def write_recipe(task, folder):
    if task == "tagging":
        recipe = toy.write_project(folder, "toy/encoder")
    else:
        recipe = toy.write_task(folder, "toy/encoder", task, ("es", "fr"))
    os.utime(folder / "pool.jsonl", ns=(0, 0))
    return recipe


@pytest.mark.parametrize("case", CASES)
def test_each_method_stores_its_stages_under_the_pinned_keys(case, hub, tmp_path):
    task, keys = CASES[case]
    propray.run(
        write_recipe(task, tmp_path), {"train.steps": 1, **WHOLE_POOL, **keys}, output=tmp_path / "out"
    )
    stages = tmp_path / "store/stages"
    stored = [*stages.glob("*/*"), *stages.glob("predict/*/*.parquet")]
    found = sorted(path.relative_to(stages).as_posix() for path in stored)
    assert found == PINNED[case]


@pytest.mark.parametrize("case", CASES)
def test_a_run_keeps_the_identity_that_names_it_in_the_store_and_in_mlflow(case, hub, tmp_path):
    task, keys = CASES[case]
    plan = make_plan(load_recipe(write_recipe(task, tmp_path), WHOLE_POOL | keys))
    fixed_paths = {f"data.{role}": f"/{role}.jsonl" for role in ("train", "dev", "test", "pool")}
    found = identity(replace(plan, recipe=load_recipe(plan.recipe, fixed_paths)))
    assert found == PINNED["identities"][case]
