import platform
import shutil

import pytest
import torch
from safetensors.torch import load_file

from propray import ConfigError
from propray.nn.encoders import load_encoder
from propray.nn.int8 import Int8Linear


def test_both_dropouts_reach_the_encoder(encoders):
    layer = load_encoder(str(encoders["roberta"]), dropouts=(0.25, 0.0)).encoder.layer[0]
    assert (layer.output.dropout.p, layer.attention.self.dropout.p) == (0.25, 0.0)


def test_pickled_weights_are_refused(encoders, tmp_path):
    folder = shutil.copytree(encoders["bert"], tmp_path / "pickled")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(ConfigError, match="safetensors"):
        load_encoder(str(folder))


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
