"""A network pools its encoder's tokens as the encoder was trained to, from the first step to every export."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModel, AutoTokenizer, pipeline

import propray
from propray import Record, api
from propray.controller.plan.plan import make_plan
from propray.deploy import predict
from propray.models import folder as model_folder
from propray.models.single import new_network, save_model
from propray.models.teachers import class_names
from propray.recipe.loading import load_recipe
from propray.tasks import TASKS, build_task
from tests import sentence_encoders

TEXTS = ["the vile crooks met on monday and voted for a new road.", "the town met.", "the disaster"]
GOLD = [Record("", "a", label="no"), Record("", "b", label="yes")]
FIRST_TOKEN = {"pooling_mode_cls_token": True}


def settings_of(**keys):
    recipe = propray.Recipe(task="text_classification", model={"max_tokens": 64, "threshold": 0.5, **keys})
    return recipe.model, TASKS[recipe.task].settings_for(recipe, GOLD)


def save_new_model(encoder, folder, head):
    model, settings = settings_of(encoder=str(encoder), head=head)
    task = build_task("text_classification", model, settings)
    torch.manual_seed(0)
    save_model(folder, "text_classification", task, new_network(task, model), {})
    return folder


def probabilities(model):
    return np.array([one.probs["yes"] for one in propray.load(model, precision="fp32").predict(TEXTS)])


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def test_dense_layers_are_fine_tuned_stored_and_exported(encoders, text_recipe, tmp_path):
    encoder = sentence_encoders.save(
        encoders["bert"], tmp_path / "encoder", FIRST_TOKEN, [16, "Normalize", 8]
    )
    keys = {"model": {"encoder": encoder, "head": "cosine", "max_tokens": 64}, "train.steps": 3}
    propray.run(text_recipe, keys, output=tmp_path / "out")
    model, dense = tmp_path / "out/model", "2_Dense/model.safetensors"
    before, after = (load_file(folder / dense)["linear.weight"] for folder in (encoder, model / "encoder"))
    assert 0 < (before - after).abs().max() < 0.05

    predicted = [one.probs for one in propray.load(model, precision="fp32").predict(TEXTS)]
    head = {name: value.numpy() for name, value in load_file(model / "head.safetensors").items()}
    centred = sentence_encoders.pooled(model / "encoder", TEXTS, ["cls"]).numpy() - head["center"]
    logits = (
        12 * unit(centred - centred.mean(1, keepdims=True)) @ unit(head["class_vectors"]).T + head["bias"]
    )
    wanted = torch.from_numpy(logits).softmax(1).numpy()
    assert np.array([[one[label] for label in sorted(one)] for one in predicted]) == pytest.approx(
        wanted, abs=1e-3
    )

    api.export_model([model], tmp_path / "onnx", "onnx")
    for exported, probs in zip(predict.Model(tmp_path / "onnx").predict(TEXTS), predicted, strict=True):
        assert exported["probs"] == pytest.approx(probs, abs=1e-3)
    with pytest.raises(propray.ConfigError, match=r"pooling cls \+ Dense \+ Normalize \+ Dense.*--to onnx"):
        api.export_model([model], tmp_path / "plain", "transformers")


def test_a_pooling_that_cannot_be_followed_is_refused_before_any_training(encoders, text_recipe, tmp_path):
    encoder = sentence_encoders.save(encoders["bert"], tmp_path / "encoder", {}, ["LSTM"])
    with pytest.raises(propray.ConfigError, match="lists Transformer, Pooling, LSTM"):
        make_plan(load_recipe(text_recipe, {"model.encoder": str(encoder)}))


def test_a_transformers_export_reads_the_first_token_if_the_encoder_does(encoders, tmp_path):
    encoder = sentence_encoders.save(encoders["bert"], tmp_path / "encoder", FIRST_TOKEN)
    model = save_new_model(encoder, tmp_path / "model", "cosine")
    api.export_model([model], tmp_path / "plain", "transformers")
    found = pipeline("text-classification", str(tmp_path / "plain"))(TEXTS, top_k=None)
    exported = [one["score"] for answer in found for one in answer if one["label"] == "yes"]
    assert exported == pytest.approx(probabilities(model), abs=1e-3)
    averaged = save_new_model(encoders["bert"], tmp_path / "averaged", "cosine")
    assert exported != pytest.approx(probabilities(averaged), abs=1e-2)


def test_a_causal_encoder_is_read_at_its_last_token(encoders, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(encoders["bert"])
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "initializer_range": 0.5}
    AutoModel.from_config(AutoConfig.for_model("gpt2", vocab_size=len(tokenizer), **sizes)).save_pretrained(
        tmp_path / "gpt"
    )
    tokenizer.save_pretrained(tmp_path / "gpt")
    model = save_new_model(tmp_path / "gpt", tmp_path / "model", "linear")
    head, last = (
        load_file(model / "head.safetensors"),
        sentence_encoders.pooled(tmp_path / "gpt", TEXTS, ["lasttoken"]),
    )
    hidden = (last @ head["dense.weight"].T + head["dense.bias"]).tanh()
    wanted = (hidden @ head["projection.weight"].T + head["projection.bias"]).softmax(1)[:, 1].numpy()
    assert np.ptp(wanted) > 1e-3 and probabilities(model) == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("shift", [0, 1000])
def test_a_direction_that_all_embeddings_share_does_not_flatten_the_class_name_teacher(
    shift, encoders, tmp_path
):
    encoder = AutoModel.from_pretrained(encoders["bert"])
    encoder.encoder.layer[-1].output.LayerNorm.bias.data[0] = shift
    encoder.save_pretrained(tmp_path / "encoder")
    AutoTokenizer.from_pretrained(encoders["bert"]).save_pretrained(tmp_path / "encoder")
    model, settings = settings_of(encoder=str(tmp_path / "encoder"))
    class_names.write_nearest_class_model(
        {"yes": "vile crooks", "no": "town met"}, model, settings, tmp_path / "model"
    )
    assert probabilities(tmp_path / "model")[1] < 0.1


def test_embeddings_that_share_no_direction_get_no_centre():
    assert not class_names._shared_part(torch.eye(16) + 0.01).any()


def test_hidden_files_are_no_part_of_a_model_and_its_pooling_is(encoders, tmp_path):
    encoder = sentence_encoders.save(encoders["bert"], tmp_path / ".cache/encoder", FIRST_TOKEN, [8])
    digest, files = model_folder.weights_digest(encoder), model_folder.encoder_files(encoder)
    assert {encoder / "1_Pooling/config.json", encoder / "2_Dense/model.safetensors"} < set(files)
    (encoder / ".git").mkdir()
    for name in (".DS_Store", "1_Pooling/._config.json", ".git/index"):
        (encoder / name).write_text("x")
    assert (model_folder.weights_digest(encoder), model_folder.encoder_files(encoder)) == (digest, files)
    (encoder / "1_Pooling/config.json").write_text("{}")
    assert model_folder.weights_digest(encoder) != digest
