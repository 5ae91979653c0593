import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import propray
from propray import Record, formats
from propray.api.inputs import source_of
from propray.controller.methods.co_training import blend_weights
from propray.controller.methods.staged import routes
from propray.gold.gold import read_gold
from propray.gold.splits import one_version_each
from propray.models.ranking import apply_trend, fitted, ranked
from propray.recipe.loading import load_recipe
from propray.recipe.method import Round
from tests import toy


def read(path):
    return formats.read_labelled(source_of(path))


def toxic(model, records):
    return np.array([one.probs["toxic"] for one in propray.load(model, precision="fp32").predict(records)])


def test_the_blend_after_three_rounds():
    rounds = [Round(weight=0.5), Round(weight=0.25, languages="fr"), Round(weight=0.1)]
    weights, trend = blend_weights(rounds, ["fr"])
    predictions = [0.2, 0.6, 0.8, 1.0]
    # French goes 0.2, 0.4, 0.5, 0.55. Other languages skip the second round: 0.2, 0.4, 0.46.
    assert [np.dot(weights[name], predictions) for name in ("fr", "*")] == pytest.approx([0.55, 0.46])
    assert [np.dot(trend[name], predictions) for name in ("fr", "*")] == pytest.approx([0.35 / 3, 0.26 / 2])


def test_both_branches_of_the_nudge():
    assert apply_trend(np.array([0.9, 0.9, 0.9]), np.array([0.1, -0.1, 0]), 1.5) == pytest.approx(
        [0.915, 0.765, 0.9]
    )


def test_multipliers_go_by_language_and_are_not_clipped():
    found = ranked(np.array([0.99, 0.5, 0.5]), np.zeros(3), ["es", "it", "xx"], 0, {"es": 1.06, "it": 0.97})
    assert found == pytest.approx([1.0494, 0.485, 0.5])


def test_fitted_multipliers_mend_a_language_that_scores_too_high():
    scores, languages, truth = (
        np.array([0.5, 0.55, 0.6, 0.65]),
        ["es", "es", "fr", "fr"],
        np.array([0, 1, 0, 1]) > 0,
    )
    best = fitted(scores, np.zeros(4), languages, truth, {"nudge": 0, "multipliers": "fit"})
    found = ranked(scores, np.zeros(4), languages, **best)
    assert found[truth].min() > found[~truth].max()


def test_the_write_ups_routing():
    found = routes(load_recipe("toxicity_staged").method.phases, ["en"])
    alone = {language: (2, language) for language in ("tr", "it", "es")}
    assert found == {"ru": (0, ""), "pt": (1, ""), "fr": (1, ""), "en": (1, ""), "*": (1, ""), **alone}


def test_each_comment_is_once_in_each_of_seven_stratified_parts():
    languages = ["en", "es", "fr", "it", "pt", "ru", "tr"]
    rows = [
        Record(f"{n}{lang}", "", str(n), lang=lang, label=str(int(n < 14)))
        for n in range(70)
        for lang in languages
    ]
    parts = [one_version_each(rows, 0, part) for part in range(7)]
    assert sorted(one.id for part in parts for one in part) == sorted(one.id for one in rows)
    for part in parts:
        assert sorted(int(one.doc_id) for one in part) == list(range(70))
        wanted = {(lang, label): count for lang in languages for label, count in (("1", 2), ("0", 8))}
        assert Counter((one.lang, one.label) for one in part) == wanted


def test_a_co_trained_model_reproduces_the_running_blend_and_takes_any_language(text_recipe, command, work):
    rounds = [{"weight": 0.5}, {"weight": 0.25, "languages": "fr"}, {"weight": 0.1}]
    method = {"name": "co_training", "rounds": rounds, "iterations": 3, "keep": "last", "control": True}
    method |= {
        "nudge": 1.5,
        "multipliers": {"es": 1.06},
        "translated_rows": 20,
        "upsample": 2,
        "ratio": "natural",
    }
    test = [
        replace(one, lang="tr") if one.label == "toxic" and one.lang == "it" else one
        for one in toy.comments(30, 7, ("es", "it"))
    ]
    keys = {
        "method": method,
        "metric": "auc",
        "train.steps": 8,
        "data.test": toy.write_jsonl(Path("test.jsonl"), test),
    }
    keys["data.in_language"] = toy.write_jsonl(Path("own.jsonl"), toy.comments(10, 8, ("es", "fr")))
    result = propray.run(text_recipe, keys, output="out")
    examples = [entry["training"]["examples"] for entry in result.iterations]
    assert [(counts["gold"], counts["silver"]) for counts in examples] == [
        (120, 0),
        (30, 60),
        (25, 20),
        (30, 60),
    ]
    assert work["trainings"][1].sources[0].share == pytest.approx(30 / (30 + 2 * 60))

    running = read(work["shards"][-1].output)
    students = [job.output / "model" for job in work["trainings"] if job.sources[1].files]
    wanted = 0.9 * np.array([one.probs["toxic"] for one in running]) + 0.1 * toxic(students[2], running)
    assert toxic("out", running) == pytest.approx(wanted, abs=1e-5)

    rows = [
        {"text": "a disaster", **({"lang": lang} if lang else {})} for lang in ("es", "ES-mx", "de", None)
    ]
    toy.write_jsonl(Path("new.jsonl"), rows)
    code, out, _ = command("tag", "new.jsonl", "new", "--model=out", "--backend=local", "--precision=fp32")
    assert code == 0 and "2 rows have no language or another one" in out
    spanish, mexican, german, none = (row["ranking_score"] for row in toy.rows_in(Path("new")))
    assert [spanish, mexican, none] == pytest.approx([1.06 * german, 1.06 * german, german])
    page = Path("out/report.html").read_text()
    assert "The rows of tr hold one class" in page and "control 1" in page.partition('id="languages"')[2]
    assert "no AUC for it, tr" in command("run", "out/recipe.yaml", "--output=out")[1]


def test_a_staged_model_routes_each_language_to_its_phase_and_averages_the_parts(text_recipe, command, work):
    phases = [
        {"gold": "train", "languages": "ru"},
        {"languages": "pt"},
        {"languages": "es", "each_language": True},
    ]
    keys = {
        "method": {"name": "staged", "parts": 2, "phases": phases},
        "train.steps": 4,
        "train.negatives": 1,
    }
    keys["data.in_language"] = toy.write_jsonl(Path("own.jsonl"), toy.comments(40, 8, ("es", "fr")))
    result = propray.run(text_recipe, keys, output="out")
    models = [Path(entry["model"]) for entry in result.iterations[:-1]]
    assert [job.warm_start for job in work["trainings"]] == [None, *models[:2], None, *models[3:5]]
    for language, phase in {"ru": 0, "pt": 1, None: 1, "es": 2}.items():
        rows = [Record("r", "a new disaster", lang=language)]
        assert toxic("out", rows) == pytest.approx(
            np.mean([toxic(model, rows) for model in models[phase::3]])
        )
    report = json.loads(command("report", "out", "--json")[1])
    assert [list(row["scores"]) for row in report["languages"]["models"]][2] == ["es"]


def test_no_row_whose_label_is_scored_is_learned_even_in_translation(text_recipe, tmp_path):
    rows = [
        replace(one, lang=lang, text=f"{lang} {one.text}")
        for lang in ("en", "es")
        for one in toy.comments(80, 8)
    ]
    keys = {"data.train": toy.write_jsonl(tmp_path / "t.jsonl", rows), "data.dev": None, "data.test": None}
    gold = read_gold(load_recipe(text_recipe, keys))
    assert not {one.doc_id for one in gold.training_records} & {
        one.doc_id for one in gold.test.records + gold.dev.records
    }
    with pytest.raises(propray.DataError, match="trained labels"):
        read_gold(load_recipe(text_recipe, {"data.in_language": text_recipe.parent / "test.jsonl"}))


def test_translations_in_another_source_are_not_learned_and_mere_equal_ids_are(text_recipe, tmp_path):
    def taught(others):
        sources = {"train": (toy.comments(80, 8), "en"), "in_language": (others, "es")}
        keys = {"data.dev": None, "data.test": None}
        for role, (rows, lang) in sources.items():
            translated = [
                {"id": n, "text": f"{lang} {r.text}", "label": r.label, "lang": lang}
                for n, r in enumerate(rows)
            ]
            keys[f"data.{role}"] = toy.write_jsonl(tmp_path / f"{role}.jsonl", translated)
        gold = read_gold(load_recipe(text_recipe, keys))
        return len(gold.train.records), len(gold.in_language.records)

    english, spanish = taught(toy.comments(80, 8))
    assert english == spanish < 80
    assert (
        taught(
            [replace(r, label="toxic" if n % 2 else "not toxic") for n, r in enumerate(toy.comments(80, 9))]
        )[0]
        == 80
    )
    with pytest.raises(propray.DataError, match="the same names"):
        taught([replace(one, label=str(int(one.label == "toxic"))) for one in toy.comments(80, 9)])


@pytest.mark.parametrize("recipe", ["toxicity_staged", "toxicity_co_training"])
def test_the_write_ups_recipes_know_each_files_language(tmp_path, recipe):
    for ending in ("", "-google-tr", "-google-es-cleaned"):
        (tmp_path / f"jigsaw-toxic-comment-train{ending}.csv").write_text("id,comment_text,toxic\na,text,1\n")
    source = load_recipe(recipe, {"data.train": f"{tmp_path}/*.csv"}).data.train
    assert sorted(one.lang for one in formats.read_labelled(source)) == ["en", "es", "tr"]


def test_two_stages_learn_every_row_of_a_document(text_recipe, tmp_path):
    rows = [replace(one, doc_id=str(n % 3)) for n, one in enumerate(toy.comments(30, 8))]
    keys = {"method": {"name": "staged", "phases": [{"gold": "train"}]}, "train.steps": 1}
    keys["data.train"] = toy.write_jsonl(tmp_path / "t.jsonl", rows)
    result = propray.run(text_recipe, keys, output=tmp_path / "out")
    assert result.iterations[0]["training"]["examples"]["gold"] == 30


def test_a_round_without_pool_text_in_its_language_is_refused_before_training(text_recipe, tmp_path, work):
    method = {"name": "co_training", "iterations": 1, "rounds": [{"languages": "ru"}]}
    with pytest.raises(propray.DataError, match="no row has the language ru"):
        propray.run(text_recipe, {"method": method, "store": tmp_path}, output=tmp_path / "out")
    assert not work["trainings"]
