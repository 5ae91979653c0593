import json

import numpy as np
import pytest
from transformers import pipeline

import propray
from propray import Record
from propray.deploy import predict
from propray.tasks.classification.long_texts import join_windows
from tests import toy
from tests.deploy.test_exports import save_untrained
from tests.promises.storing import save_hub_classifier

# With its two special tokens, each passage fills one window.
PASSAGES = ["the town met on a road", "vile crooks vile crooks a disaster", "voted for a new school and"]
PAGE = " ".join(PASSAGES)
LOCAL = {"backend": "local", "precision": "fp32"}


@pytest.fixture(scope="module")
def model(encoders, tmp_path_factory):
    folder, gold = (
        tmp_path_factory.mktemp("model"),
        [Record("", "a", label=one) for one in ("toxic", "clean")],
    )
    save_untrained(folder, encoders["bert"], "text_classification", gold, {"max_tokens": 8}, {})
    return folder


def toxicity(model, texts, **options):
    return [one.probs["toxic"] for one in propray.load(model, precision="fp32", **options).predict(texts)]


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({"labels": ["a", "b"], "positive": "a"}, [0.9, 0.1]),
        ({"labels": ["a", "b"], "positive": "b"}, [0.3, 0.7]),
        ({"labels": ["a", "b"], "independent": True}, [0.9, 0.7]),
        ({"labels": ["a", "b"]}, [9 / 16, 7 / 16]),
        ({"labels": [], "predicts": "score"}, [0.9, 0.7]),
    ],
)
def test_the_maximum_is_the_same_in_an_export_and_silver_gets_the_mean(settings, wanted):
    settings = {"long_text": "max", "predicts": "labels", "independent": False, "positive": None, **settings}
    windows, bounds = np.array([[0.5, 0.5], [0.9, 0.1], [0.3, 0.7]]), np.array([0, 1, 3])
    assert join_windows(windows, bounds, settings, False) == pytest.approx(np.array([[0.5, 0.5], wanted]))
    assert predict.join_windows(windows[1:], settings) == pytest.approx(wanted)
    assert join_windows(windows, bounds, settings, True)[1] == pytest.approx([0.6, 0.4])


def test_a_page_scores_as_its_worst_passage_unless_another_reading_is_named(model):
    alone = toxicity(model, PASSAGES)
    wanted = {"auto": max(alone), "max": max(alone), "windows": np.mean(alone), "start": alone[0]}
    assert np.ptp(alone) > 1e-3
    for long_text, score in wanted.items():
        assert toxicity(model, [PAGE], long_text=long_text) == pytest.approx([score], abs=1e-5)


def test_tag_counts_each_long_row_once_and_never_mixes_two_readings(model, command, tmp_path):
    source = toy.write_jsonl(tmp_path / "in.jsonl", [{"text": text} for text in (PAGE, PASSAGES[0], PAGE)])
    assert propray.tag(source, tmp_path / "both", model={"a": model, "b": model}, **LOCAL)["long_rows"] == 2
    options = ("--model", model, "--backend=local", "--precision=fp32")
    code, out, _ = command("tag", source, "out", *options, "--long-text=start")
    assert code == 0 and "2 rows were longer than the model's window" in out
    start = toxicity(model, PASSAGES[:1]) * 3
    assert [dict(row["probs"])["toxic"] for row in toy.rows_in(tmp_path / "out")] == pytest.approx(start)
    assert command("tag", source, "out", *options, "--long-text=start")[0] == 0
    assert command("tag", source, "out", *options, "--long-text=windows")[0] == 2
    lines = command("tag", source, "-", *options, "--long-text=start")[1].splitlines()
    assert [json.loads(line)["probs"]["toxic"] for line in lines] == pytest.approx(start)


def test_a_hub_classifier_can_be_read_from_the_start_as_transformers_reads_it(encoders, tmp_path):
    folder, text = save_hub_classifier(encoders["bert"], tmp_path, ["clean", "toxic"]), f"{PAGE} " * 9
    found = pipeline("text-classification", str(folder))(text, truncation=True, max_length=64, top_k=None)
    wanted = [one["score"] for one in found if one["label"] == "toxic"]
    assert toxicity(folder, [text], long_text="start") == pytest.approx(wanted, abs=1e-5)
    assert toxicity(folder, [text]) != pytest.approx(wanted, abs=1e-4)


def test_an_unknown_reading_and_a_model_that_has_none_are_refused(model, encoders, tmp_path):
    with pytest.raises(propray.ConfigError, match="Did you mean start"):
        propray.load(model, long_text="strat")
    save_untrained(tmp_path, encoders["bert"], "tagging", [], {}, {})
    with pytest.raises(propray.ConfigError, match="this model has none"):
        propray.load(tmp_path, long_text="start")
