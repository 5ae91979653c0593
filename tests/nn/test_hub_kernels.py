"""On CUDA, transformers swaps layers for kernels that it downloads from the Hub, unless it is told not to."""

import pytest
import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer, PreTrainedModel, modeling_utils

import propray


@pytest.fixture
def kernel_requests(monkeypatch):
    """Makes every model report that it is on CUDA, and lists the models that kernels are then sought for."""
    requests = []
    monkeypatch.setattr(PreTrainedModel, "device", property(lambda self: torch.device("cuda")))
    monkeypatch.setattr(modeling_utils, "kernelize", lambda model, **_: requests.append(type(model).__name__))
    return requests


def test_training_scoring_and_exporting_ask_for_no_hub_kernel(run, command, kernel_requests):
    result = run(method__iterations=0, train__steps=2, model__head="linear")
    assert result.iterations[0]["training"]["steps"] == 2
    assert command("export", "model", result.model, "plain")[0] == 0
    assert kernel_requests == []


def test_a_transformers_classifier_asks_for_no_hub_kernel(encoders, tmp_path, kernel_requests):
    labels = {0: "O", 1: "B-X", 2: "I-X"}
    classifier = AutoModelForTokenClassification.from_pretrained(
        encoders["bert"], id2label=labels, use_kernels=False
    )
    classifier.save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(encoders["bert"]).save_pretrained(tmp_path)
    (record,) = propray.load(tmp_path).predict(["the town met"])
    assert record.spans is not None
    assert kernel_requests == []
