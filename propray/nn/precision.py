"""Chooses the device and number format to compute in, and prepares an encoder for them."""

import gc
import platform
from typing import Any

import torch
from torch import Tensor, nn

from propray.errors import ConfigError
from propray.nn import fused
from propray.nn.flat_encoders import compile_layers, use_flat_batches
from propray.nn.int8 import Int8Linear, smoothing_factors
from propray.nn.replacing import replace_layers

_USUAL_ROWS = 512

COMPILE_FROM_ROWS = 5_000_000
"""The number of rows per GPU from which compiling saves more time than it takes."""
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def default_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


def release_device_memory() -> None:
    """Give back the GPU memory of networks that are no longer referenced."""
    gc.collect()
    torch.cuda.empty_cache()


def best_precision(device: torch.device | None = None) -> str:
    """Return the precision that `auto` means on this device.

    It is a 16-bit format where the hardware has instructions for one. Emulated, those are slower than fp32.
    """
    device = device or default_device()
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    capabilities = torch.cpu.get_capabilities()
    native = device.type == "cpu" and any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return "bf16" if native else "fp32"


def for_inference(encoder: Any, precision: str, device: torch.device, expected_rows: int) -> nn.Module:
    """Return the encoder in its fastest form, which may share weights with the one passed in."""
    vocabulary = encoder.config.vocab_size
    dtype = DTYPES.get(precision, torch.float32)
    use_flat_batches(encoder, device, dtype)
    if fused.fusable(encoder):
        encoder = fused.FusedEncoder(encoder).eval()
    encoder.to(device, dtype)
    on_x86 = device.type == "cpu" and platform.machine().lower() in ("x86_64", "amd64")
    if precision == "int8":
        if not on_x86:
            raise ConfigError("int8 runs on x86-64 CPUs only. Use the precision auto here.")
        factors = smoothing_factors(encoder, vocabulary)
        replace_layers(encoder, nn.Linear, lambda layer: Int8Linear(layer, factors.get(layer)))
    # Other architectures may read a layer's weight themselves.
    elif on_x86 and packable(dtype) and isinstance(encoder, fused.FusedEncoder):
        replace_layers(encoder, nn.Linear, PackedLinear)
    if expected_rows >= COMPILE_FROM_ROWS and isinstance(encoder, fused.FusedEncoder):
        compile_layers(encoder.layers, device, training=False)
    return encoder


def packable(dtype: torch.dtype) -> bool:
    """Return whether `PackedLinear` supports this dtype on this CPU."""
    return dtype == torch.float32 or (
        dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), _USUAL_ROWS)
        self.bias = None if linear.bias is None else linear.bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed, self.bias, "none", [], "")
