import json
import shutil

import pytest
import torch
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    pipeline,
)

import propray
from propray.nn.encoders import load_tokenizer
from propray.tasks import TASKS
from tests import toy

TAGS = ["I-PER", "O", "B-LOC", "B-PER", "I-LOC"]
TEXTS = [record.text.strip() for record in toy.documents(20, 7, sentences=1)] + [
    "zebras met, (crooks) voted!"
]
CODE = """
from pathlib import Path
from transformers import BertForTokenClassification

Path({!r}).touch()

class Own(BertForTokenClassification):
    pass
"""


def save_classifier(encoder, folder, kind="bert"):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    tokenizer = load_tokenizer(str(encoder))
    config = AutoConfig.for_model(kind, vocab_size=len(tokenizer), id2label=dict(enumerate(TAGS)), **sizes)
    torch.manual_seed(0)
    AutoModelForTokenClassification.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def entities(records):
    return [[(span.start, span.end, span.label) for span in record.spans] for record in records]


def by_pipeline(folder, texts):
    found = pipeline("token-classification", str(folder), aggregation_strategy="first", device="cpu")(texts)
    return [[(one["start"], one["end"], one["entity_group"]) for one in answer] for answer in found]


@pytest.mark.parametrize("kind", ["bert", "electra"])
def test_a_classifier_gives_the_pipelines_entities(encoders, tmp_path, kind):
    folder = save_classifier(encoders["bert"], tmp_path / "ner", kind)
    wanted = by_pipeline(folder, TEXTS)
    assert (
        sum(map(len, wanted)) > 50
        and entities(propray.load(folder, precision="fp32").predict(TEXTS)) == wanted
    )
    source = toy.write_jsonl(tmp_path / "in.jsonl", [{"text": text} for text in TEXTS])
    for _ in range(2):
        propray.tag(source, tmp_path / "out", model=folder, backend="local", precision="fp32")
    assert [
        [(s["start"], s["end"], s["label"]) for s in row["spans"]] for row in toy.rows_in(tmp_path / "out")
    ] == wanted


def test_a_classifiers_own_code_runs_only_when_trusted(encoders, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder, witness = save_classifier(encoders["bert"], tmp_path / "ner"), tmp_path / "ran"
    wanted = by_pipeline(folder, TEXTS)
    (folder / "own.py").write_text(CODE.format(str(witness)))
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps({**config, "auto_map": {"AutoModelForTokenClassification": "own.Own"}})
    )
    with pytest.raises(propray.ConfigError, match="--trust-remote-code"):
        propray.load(folder)
    assert not witness.exists()
    assert entities(propray.load(folder, precision="fp32", trust_remote_code=True).predict(TEXTS)) == wanted
    assert witness.exists()


def test_a_bare_encoder_is_not_taken_for_a_classifier(encoders):
    with pytest.raises(propray.ConfigError, match="BertModel, not a token or text classifier"):
        propray.load(encoders["bert"])


def test_an_exported_model_agrees_with_propray_and_teaches_under_other_labels(
    run, command, toy_recipe, tmp_path, work
):
    typed = {
        f"data__{name}": toy.write_jsonl(tmp_path / f"{name}.jsonl", toy.documents(40, seed, typed=True))
        for seed, name in enumerate(("train", "dev", "test"))
    }
    result = run(
        **typed, model__head="linear", method__iterations=0, train__steps=120, data__credits="A_ team"
    )
    assert command("export", "model", "out", "plain")[0] == 0
    found = entities(propray.load(result.model).predict(TEXTS[:10]))
    assert any(found) and by_pipeline(tmp_path / "plain", TEXTS[:10]) == found
    card = (tmp_path / "plain/README.md").read_text()
    assert all(
        words in card for words in ("| Train | train.jsonl | 40 |", "| test | Loaded |", r"- A\_ team")
    )
    assert str(tmp_path) not in card

    config = tmp_path / "plain/config.json"
    config.write_text(config.read_text().replace("Loaded", "Charged"))
    keys = {**typed, "method__teacher": tmp_path / "plain", "method__iterations": 1}
    with pytest.raises(propray.ConfigError, match="labels that the gold lacks: Charged"):
        run("taught", **keys)
    work["trainings"].clear()
    keys = {key.replace("__", "."): value for key, value in keys.items()}
    keys |= {"store": tmp_path / "store", "method.teacher_labels": {"Charged": "Loaded"}, "train.steps": 8}
    swept = propray.sweep(toy_recipe, {"seed": [0, 1, 2]}, keys, output=tmp_path / "taught")
    assert swept["settings"][0]["test"] == pytest.approx(result.test["f1"], abs=0.05)
    assert len(work["trainings"]) == 6 and len({shard.output.parent for shard in work["shards"]}) == 1
    assert entities(propray.load(tmp_path / "taught/cells/seed=0").predict(TEXTS[:10]))


def test_a_propray_model_can_be_the_first_teacher(run, toy_result, work, tmp_path):
    teacher = shutil.copytree(toy_result.model, tmp_path / "teacher")
    result = run(method__teacher=teacher, method__iterations=1)
    assert result.iterations[0]["test"] == toy_result.test and len(work["trainings"]) == 1


def test_a_crf_is_not_exported_and_the_message_says_why(command, toy_result, tmp_path):
    code, _, error = command("export", "model", toy_result.model, "plain")
    assert code == 2 and "CRF" in error and not (tmp_path / "plain").exists()


def save_text_model(encoder, folder, kind="bert", **options):
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.3}
    tokenizer = load_tokenizer(str(encoder))
    config = AutoConfig.for_model(kind, vocab_size=len(tokenizer), **sizes, **options)
    torch.manual_seed(0)
    AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def test_several_regression_outputs_are_refused_and_never_softmaxed(encoders, tmp_path):
    save_text_model(encoders["bert"], tmp_path, problem_type="regression", id2label={0: "depth", 1: "tone"})
    with pytest.raises(propray.ConfigError, match=r"regression model with 2 outputs \(depth, tone\)"):
        propray.load(tmp_path)


def test_scores_do_not_tie_when_the_encoder_computes_in_16_bits(encoders, tmp_path):
    save_text_model(encoders["bert"], tmp_path, problem_type="regression", num_labels=1)
    scores = torch.tensor(
        [one.columns["score"] for one in propray.load(tmp_path, precision="bf16").predict(TEXTS)]
    )
    assert (scores != scores.bfloat16()).all()


def test_a_causal_classifier_without_a_padding_token_takes_batches(encoders, tmp_path):
    save_text_model(encoders["bert"], tmp_path, "gpt2", problem_type="regression", num_labels=1)
    model, tokenizer = (
        AutoModelForSequenceClassification.from_pretrained(tmp_path),
        load_tokenizer(str(tmp_path)),
    )
    wanted = [model(tokenizer(text, return_tensors="pt").input_ids).logits.item() for text in TEXTS]
    found = [one.columns["score"] for one in propray.load(tmp_path, precision="fp32").predict(TEXTS)]
    assert found == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("kind", ["roberta", "xlm-roberta"])
def test_a_separator_in_a_text_is_plain_text_for_an_nli_model(kind, encoders, tmp_path):
    outputs = {0: "contradiction", 1: "entailment"}
    save_text_model(encoders[kind], tmp_path / "encoder", kind, id2label=outputs)
    recipe = propray.Recipe(task="text_classification")
    settings = TASKS[recipe.task].settings_for(recipe, [propray.Record("", "", label=one) for one in "ab"])
    description = {"format": 1, "kind": "nli", "task": recipe.task, "settings": settings}
    (tmp_path / "propray.json").write_text(json.dumps({**description, "hypotheses": {"a": "a", "b": "b"}}))
    model, read = propray.load(tmp_path, precision="fp32"), []
    model._predictor._network.register_forward_pre_hook(
        lambda _, __, inputs: read.extend(inputs["input_ids"]), with_kwargs=True
    )
    model.predict(["the town", "the </s> town </s>"])
    separator = load_tokenizer(str(encoders[kind])).sep_token_id
    assert [int((ids == separator).sum()) for ids in read] == [3] * 4
