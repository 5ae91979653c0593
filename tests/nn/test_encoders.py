import copy
import platform
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from propray import ConfigError
from propray.arrays import Ragged
from propray.nn.batch import pack
from propray.nn.encoders import load_encoder
from propray.nn.int8 import Int8Linear, smoothing_factors
from propray.nn.precision import for_inference
from tests import toy


def test_both_dropouts_reach_the_encoder(encoders):
    layer = load_encoder(str(encoders["roberta"]), dropouts=(0.25, 0.0)).encoder.layer[0]
    assert (layer.output.dropout.p, layer.attention.self.dropout.p) == (0.25, 0.0)


def test_pickled_weights_are_refused_before_anything_trains(encoders, tmp_path, run, work):
    folder = shutil.copytree(encoders["bert"], tmp_path / "pickled")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(ConfigError, match="safetensors"):
        load_encoder(str(folder))
    with pytest.raises(ConfigError, match="save_pretrained"):
        run(method__overrides={2: {"model": {"encoder": folder}}})
    assert not work["trainings"]


def test_missing_weights_are_refused_and_not_filled_at_random(encoders, tmp_path):
    folder = shutil.copytree(encoders["bert"], tmp_path / "partial")
    weights = load_file(encoders["bert"] / "model.safetensors")
    save_file(
        {key: weight for key, weight in weights.items() if "pooler" not in key}, folder / "model.safetensors"
    )
    load_encoder(str(folder))
    save_file(
        {key: weight for key, weight in weights.items() if "query" not in key}, folder / "model.safetensors"
    )
    with pytest.raises(ConfigError, match=r"no weights for .*query"):
        load_encoder(str(folder))


@pytest.mark.parametrize("kind", toy.KINDS)
def test_the_fused_encoder_computes_what_the_original_does(encoders, kind):
    encoder = load_encoder(str(encoders[kind])).eval()
    for parameter in encoder.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    mask = torch.arange(9) < torch.tensor([[9], [4], [1]])
    inputs = {"input_ids": torch.randint(5, 30, (3, 9)).masked_fill(~mask, encoder.config.pad_token_id)}
    inputs["attention_mask"] = mask.long()
    batch = pack({"input_ids": Ragged.from_lengths(inputs["input_ids"][mask].numpy(), [9, 4, 1])})
    with torch.no_grad():
        wanted = encoder(**inputs).last_hidden_state[mask]
        for precision, tolerance in (("fp32", 1e-5), ("bf16", 0.03), ("int8", 0.06)):
            if precision != "int8" or platform.machine() == "x86_64":
                fused = for_inference(copy.deepcopy(encoder), precision, torch.device("cpu"), 0)
                assert type(fused) is not type(encoder)
                assert (fused(batch) - wanted).norm() < tolerance * wanted.norm()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="int8 needs x86-64")
def test_int8_is_close_to_fp32_and_a_row_does_not_depend_on_its_batch():
    torch.manual_seed(0)
    linear = torch.nn.Linear(256, 64)
    inputs = torch.randn(3, 5, 256) + 2
    inputs[0] *= 100
    inputs[2, 0] = 0
    with torch.no_grad():
        exact, quantized = linear(inputs), Int8Linear(linear)
        assert ((quantized(inputs) - exact).norm(dim=2) <= 0.02 * exact.norm(dim=2)).all()
        assert torch.allclose(quantized(inputs)[1], quantized(inputs[1]), atol=1e-6)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="int8 needs x86-64")
def test_a_huge_channel_does_not_drown_the_others_in_int8(encoders):
    encoder = load_encoder(str(encoders["bert"])).eval()
    up = encoder.encoder.layer[0].intermediate.dense
    with torch.no_grad():
        encoder.encoder.layer[0].attention.output.LayerNorm.bias[3] = 100
        inputs = torch.randn(50, 32) + 100 * (torch.arange(32) == 3)
        errors = [
            (Int8Linear(up, shrink)(inputs) - up(inputs)).norm()
            for shrink in (None, smoothing_factors(encoder, 50)[up])
        ]
    assert errors[1] < errors[0] / 2
