"""Which device and number format to compute in."""

import platform

import torch
from torch import nn

from propray.errors import ConfigError, suggest
from propray.nn import int8

PRECISIONS = ("auto", "fp32", "bf16", "int8")


def default_device() -> torch.device:
    return (
        torch.device("cuda", torch.cuda.current_device())
        if torch.cuda.is_available()
        else torch.device("cpu")
    )


def best_precision(device: torch.device | None = None) -> str:
    """What `auto` means here: bf16 where it has instructions. Emulated, it is many times slower than fp32."""
    device = device or default_device()
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has = torch.cpu.get_capabilities()
        native = device.type == "cpu" and any(has.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return "bf16" if native else "fp32"


def check_precision(precision: str) -> None:
    if precision not in PRECISIONS:
        raise ConfigError(f"Unknown precision {precision}. {suggest(precision, PRECISIONS)}")


def convert(encoder: nn.Module, precision: str, device: torch.device) -> None:
    """Change an encoder's weights for inference, in place. Heads always stay in fp32."""
    if precision == "bf16":
        encoder.to(torch.bfloat16)
    elif precision == "int8":
        if device.type != "cpu" or platform.machine().lower() not in ("x86_64", "amd64"):
            raise ConfigError("int8 runs on x86-64 CPUs only. Use the precision auto here.")
        int8.quantize(encoder)
