import pytest
import torch
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer

import propray
from propray import api
from propray.nn.cosine import CosineClassifier
from propray.nn.encoders import load_encoder
from propray.nn.losses import Loss
from tests import toy

TEXTS = ["the vile crooks met on monday and voted for a new road.", "the town met.", "a disaster"]


def started_head(encoder, targets, independent):
    """A head for embeddings that share a large offset, in which each label moves one coordinate a little."""
    noise = 0.05 * torch.randn(len(targets), 32, generator=torch.Generator().manual_seed(0))
    pooled = 10 + noise + torch.nn.functional.pad(targets, (0, 32 - targets.shape[1]))
    loss = Loss([1.0] * targets.shape[1], targets.mean(0).tolist(), independent)
    network = CosineClassifier(load_encoder(str(encoder)), loss)
    network.start_at_class_means(pooled[::2], targets[::2])
    return network.logits(pooled[1::2])


def test_before_any_training_new_rows_get_the_class_of_the_nearest_mean(encoders):
    targets = torch.eye(5).repeat(4, 1)
    assert started_head(encoders["bert"], targets, False).argmax(1).equal(targets[1::2].argmax(1))


def test_before_any_training_independent_labels_are_told_apart_at_a_threshold_of_a_half(encoders):
    targets = (torch.rand(80, 4, generator=torch.Generator().manual_seed(0)) < 0.3).float()
    is_right = (started_head(encoders["bert"], targets, True) > 0) == targets[1::2].bool()
    assert is_right.float().mean() > 0.95


def test_a_run_starts_its_head_from_the_gold(text_recipe, tmp_path):
    rows = [
        propray.Record(f"{word}{n}", f"{word} " * (n + 3), label=word) for word in toy.PLAIN for n in range(4)
    ]
    data = {"train": toy.write_jsonl(tmp_path / "train.jsonl", [row for row in rows if row.id[-1] != "1"])}
    data |= {"test": toy.write_jsonl(tmp_path / "test.jsonl", rows[1::4]), "dev": None, "dev_share": 0}
    keys = {"data": data, "model.head": "cosine", "train": {"steps": 1, "lr": 1e-9}}
    assert propray.run(text_recipe, keys, output=tmp_path / "out").test["accuracy"] == 1


@pytest.mark.parametrize(
    ("family", "multi_label"), [("bert", False), ("bert", True), ("roberta", False), ("distilbert", False)]
)
def test_an_export_gives_the_same_probabilities_with_stock_transformers(
    family, multi_label, encoders, text_recipe, tmp_path
):
    encoder = encoders.get(family, tmp_path / "encoder")
    if family == "distilbert":
        tokenizer = AutoTokenizer.from_pretrained(encoders["bert"])
        config = AutoConfig.for_model(
            family, vocab_size=len(tokenizer), dim=32, hidden_dim=64, n_layers=1, n_heads=2
        )
        AutoModel.from_config(config).save_pretrained(encoder)
        tokenizer.save_pretrained(encoder)
    keys = {
        "model": {"head": "cosine", "encoder": encoder, "threshold": 0.5, "max_tokens": 64},
        "train.steps": 3,
    }
    result = propray.run(text_recipe, {**keys, "data.multi_label": multi_label}, output=tmp_path / "out")
    api.export_model([result.model], tmp_path / "plain", "transformers")

    plain = AutoModelForSequenceClassification.from_pretrained(tmp_path / "plain")
    inputs = AutoTokenizer.from_pretrained(tmp_path / "plain")(TEXTS, padding=True, return_tensors="pt")
    logits = plain(inputs["input_ids"], attention_mask=inputs["attention_mask"]).logits
    exported = logits.sigmoid() if multi_label else logits.softmax(1)
    for record, row in zip(
        propray.load(result.model, precision="fp32").predict(TEXTS), exported.tolist(), strict=True
    ):
        assert dict(zip(plain.config.id2label.values(), row, strict=True)) == pytest.approx(
            record.probs, abs=2e-3
        )
