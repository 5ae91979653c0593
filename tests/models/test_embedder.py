import numpy as np
import pyarrow as pa
import pytest

from propray.errors import ConfigError
from propray.models import embedder as embedder_module
from propray.models.embedder import Embedder
from propray.models.runtime import Runtime
from tests import sentence_encoders

TEXTS = ["the town met.", "the vile crooks met on monday and voted for a new road.", "a disaster", "a school"]


def embed(folder, texts, **options):
    return Embedder(str(folder), runtime=Runtime("fp32", token_budget=40), **options).embed(texts)


def test_a_plain_encoder_gives_the_unit_mean_of_each_text_in_order(encoders, monkeypatch):
    monkeypatch.setattr(embedder_module, "SHARD_CHARACTERS", 60)
    vectors = embed(encoders["roberta"], pa.chunked_array([TEXTS[:1], TEXTS[1:] + TEXTS]))
    assert vectors.dtype == np.float32
    wanted = sentence_encoders.embeddings(encoders["roberta"], TEXTS * 2, ["mean"])
    assert vectors == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize(
    ("config", "modes", "layers", "width"),
    [
        *(({"pooling_mode": mode}, [mode], ["Normalize"], 32) for mode in sentence_encoders.BY_HAND),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, ["cls"], [8, "Normalize"], 32),
        ({"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True}, ["max", "mean"], [], 64),
        ({"pooling_mode": ["mean_sqrt_len_tokens"]}, ["mean_sqrt_len_tokens"], [16, "Normalize", 8], 32),
    ],
)
def test_texts_are_pooled_as_the_folder_says(config, modes, layers, width, encoders, tmp_path):
    folder = sentence_encoders.save(encoders["bert"], tmp_path / "encoder", config, layers, width)
    wanted = sentence_encoders.embeddings(folder, TEXTS, modes)
    assert embed(folder, pa.array(TEXTS)) == pytest.approx(wanted, abs=1e-5)


def test_no_texts_and_missing_texts_are_embedded(encoders):
    assert embed(encoders["bert"], pa.array([])).shape == (0, 32)
    missing, empty = embed(encoders["bert"], pa.array([None, ""]))
    assert missing == pytest.approx(empty) and np.linalg.norm(missing) == pytest.approx(1)


def test_a_long_text_is_read_from_its_start_unless_windows_are_asked_for(encoders):
    texts = pa.array(["the town met on a road", "the town met on a road " + "disaster " * 6])
    short, long = embed(encoders["bert"], texts, max_tokens=8)
    assert long == pytest.approx(short, abs=1e-6)
    assert embed(encoders["bert"], texts, max_tokens=8, long_text="windows")[1] @ short < 0.99


@pytest.mark.parametrize(
    ("config", "layers", "removed", "cause"),
    [
        ({"pooling_mode": "median"}, [], None, "no pooling mode median"),
        ({}, ["LSTM"], None, "lists Transformer, Pooling, LSTM"),
        ({}, [], "1_Pooling/config.json", "1_Pooling/config.json is missing"),
        ({}, [8], "2_Dense/model.safetensors", "2_Dense has no safetensors weights"),
    ],
)
def test_a_folder_that_cannot_be_followed_is_refused(config, layers, removed, cause, encoders, tmp_path):
    folder = sentence_encoders.save(encoders["bert"], tmp_path / "encoder", config, layers)
    if removed:
        (folder / removed).unlink()
    with pytest.raises(ConfigError, match=cause):
        Embedder(str(folder))
