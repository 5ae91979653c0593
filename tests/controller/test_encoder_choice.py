"""`model.encoder: auto`."""

from dataclasses import replace

import numpy as np
import pytest
from safetensors.torch import load_file, save_file
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import propray
from propray.controller.plan import encoder_choice
from propray.controller.plan.plan import make_plan
from propray.controller.plan.warnings import plan_warnings
from propray.errors import ConfigError
from propray.recipe.loading import load_recipe
from tests import toy

RUSSIAN = "Мне дважды списали деньги за одну и ту же покупку, и никто не отвечает"


@pytest.fixture(scope="module")
def blind_and_wide(tmp_path_factory):
    """An encoder to which all words look alike, and one of twice its width that tells them apart."""
    blind = toy.save_encoder("bert", tmp_path_factory.mktemp("blind"))
    weights = load_file(blind / "model.safetensors")
    weights["embeddings.word_embeddings.weight"].zero_()
    save_file(weights, blind / "model.safetensors", {"format": "pt"})
    return str(blind), str(toy.save_encoder("bert", tmp_path_factory.mktemp("wide"), width=64))


@pytest.fixture
def keys(blind_and_wide, encoders, tmp_path):
    return {
        "backend": "local",
        "store": tmp_path / "store",
        "tracking.enabled": False,
        "data.train": toy.write_jsonl(tmp_path / "gold.jsonl", toy.comments(58, 1)),
        "model.candidates": {"english": list(blind_and_wide), "multilingual": encoders["xlm-roberta"]},
        "model.max_tokens": 32,
    }


def planned(keys, name="cpu/classification"):
    return make_plan(load_recipe(name, keys)).recipe


def test_the_better_encoder_is_named_pinned_and_kept_on_resuming(
    keys, blind_and_wide, tmp_path, capsys, monkeypatch
):
    keys["train.steps"] = 2
    propray.run("cpu/classification", keys, output=tmp_path / "out")
    assert f"Encoder: {blind_and_wide[1]}. The text is English." in capsys.readouterr().err
    pinned = load_recipe(tmp_path / "out/recipe.yaml")
    assert (pinned.model.encoder, pinned.train.lr) == (blind_and_wide[1], 5e-5)

    monkeypatch.delattr(encoder_choice, "_choose")
    for resumed in (planned(keys), planned({}, tmp_path / "out/recipe.yaml")):
        assert (resumed.model, resumed.train.lr) == (pinned.model, 5e-5)


def test_a_slower_encoder_that_is_no_better_is_not_taken(keys, blind_and_wide, encoders):
    keys["model.candidates"] = {"english": [encoders["bert"], blind_and_wide[0], "never/downloaded"]}
    recipe = planned(keys)
    assert (recipe.model.encoder, recipe.train.lr) == (str(encoders["bert"]), 1e-4)


def test_a_run_is_shortened_for_an_encoder_that_wins_and_one_that_never_fits_is_not_loaded(
    keys, blind_and_wide, tmp_path, monkeypatch
):
    rows = [{"text": one.text} for one in toy.comments(8000, 2)]
    keys["data.pool"] = toy.write_jsonl(tmp_path / "pool.jsonl", rows)
    recipe = planned({**keys, "model.candidates.max_teraflops": 0.07})
    assert recipe.model.encoder == blind_and_wide[1] and 2000 <= recipe.method.min_silver < 8000

    monkeypatch.delattr(encoder_choice, "_embed")
    assert planned({**keys, "model.candidates.max_teraflops": 0.01}).model.encoder == blind_and_wide[0]


def test_many_classes_get_a_graph_encoder_if_the_run_can_afford_it(keys, blind_and_wide, tmp_path):
    keys["model.candidates"] = {"english": blind_and_wide[0], "graph": blind_and_wide[1]}
    keys["data.pool"] = toy.write_jsonl(tmp_path / "pool.jsonl", toy.comments(2000, 2))
    assert planned(keys).method.graph_encoder is None
    rows = [{"text": one.text, "label": f"class {n % 10}"} for n, one in enumerate(toy.comments(58, 1))]
    toy.write_jsonl(tmp_path / "gold.jsonl", rows)
    assert planned(keys).method.graph_encoder == blind_and_wide[1]
    for key, value in (("model.candidates.max_teraflops", 0.005), ("method.neighbours", 0)):
        assert planned({**keys, key: value}).method.graph_encoder is None
    with pytest.raises(ConfigError, match="not/there"):
        planned({**keys, "method.graph_encoder": "not/there"})


def test_a_candidate_that_cannot_be_loaded_is_passed_over(keys, blind_and_wide, capsys):
    keys["model.candidates"] = {"english": [blind_and_wide[0], "not/there"]}
    assert planned(keys).model.encoder == blind_and_wide[0]
    assert "not/there is passed over" in capsys.readouterr().err


def test_other_languages_get_a_multilingual_encoder_or_a_warning(keys, encoders, tmp_path):
    toy.write_jsonl(
        tmp_path / "gold.jsonl", [replace(one, text=f"{RUSSIAN} {one.id}") for one in toy.comments(20, 1)]
    )
    assert planned(keys).model.encoder == str(encoders["xlm-roberta"])
    for kind, cause in (("bert", "tokens are unknown"), ("roberta", "byte by byte")):
        (warning,) = plan_warnings(
            make_plan(load_recipe("cpu/classification", {**keys, "model.encoder": encoders[kind]}))
        )
        assert "`ru`" in warning and cause in warning


def test_without_gold_the_pool_gives_the_language(keys, encoders, tmp_path):
    (tmp_path / "terms.csv").write_text("term,label\nденьги,money\n", encoding="utf-8")
    del keys["data.train"]
    keys |= {"method.teacher.terms": tmp_path / "terms.csv"}
    keys["data.pool"] = toy.write_jsonl(tmp_path / "pool.jsonl", [{"text": RUSSIAN}] * 3)
    assert planned(keys, "cpu/from_terms").model.encoder == str(encoders["xlm-roberta"])


def test_auto_is_refused_in_an_override(keys, tmp_path):
    keys |= {"data.pool": tmp_path / "gold.jsonl", "method.overrides.1.model.encoder": "auto"}
    with pytest.raises(ConfigError, match="name an encoder"):
        planned(keys)


def test_the_frozen_score_equals_refitting_without_each_row():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(20, 5))
    targets = vectors[:, :2] + rng.normal(size=(20, 2))
    errors = [
        np.square(cross_val_predict(Ridge(penalty), vectors, targets, cv=LeaveOneOut()) - targets).mean()
        for penalty in np.logspace(-2, 2, 9) * vectors.var(0).sum()
    ]
    assert encoder_choice.frozen_score(vectors, targets) == pytest.approx(
        1 - min(errors) / targets.var(0).mean()
    )
