"""Reads and writes the files in which a sentence-transformers folder says how its embeddings are made."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from propray.errors import ConfigError
from propray.nn.encoders import encoder_file, is_causal, load_config
from propray.nn.pooling import LAST_TOKEN, MEAN, MODES, Dense, Normalize, Pooling

_MODULES, _CONFIG, _WEIGHTS = "modules.json", "config.json", "model.safetensors"
# Older folders have one of these flags for each of `MODES`.
_FLAGS = (
    "cls_token",
    "max_tokens",
    "mean_tokens",
    "mean_sqrt_len_tokens",
    "weightedmean_tokens",
    "lasttoken",
)
_ACTIVATIONS = {kind.__name__: kind for kind in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.SiLU, nn.Sigmoid)}

_FindFile = Callable[[str], Path | None]


def load_pooling(name: str, revision: str | None = None) -> Pooling | None:
    """Return the pooling that the encoder's folder describes, or None if it describes none.

    A last step to unit length is left out, since every reader of embeddings scales them itself.
    """
    if not (listed := encoder_file(name, revision, _MODULES)):
        return None
    try:
        modules = json.loads(listed.read_bytes())
        return _read_modules(modules, lambda file: encoder_file(name, revision, file))
    except (AttributeError, KeyError, RuntimeError, SafetensorError, TypeError, ValueError) as error:
        cause = f"its description lacks {error}" if isinstance(error, KeyError) else str(error)
        raise ConfigError(
            f"Cannot make embeddings as {_MODULES} of the encoder {name} says: {' '.join(cause.split())}\n"
            f"Choose another encoder, or a copy of this one without {_MODULES}, whose tokens are averaged."
        ) from None


def one_token_pooling(name: str, revision: str | None) -> Pooling | None:
    """Return the pooling for a head that reads one token, or None if the first token sees the whole text."""
    return Pooling([LAST_TOKEN]) if is_causal(load_config(name, revision)) else None


def save_pooling(pooling: Pooling, token_width: int, folder: Path) -> None:
    """Describe the pooling in the folder of a saved encoder, whose states have the size `token_width`."""
    kinds = ["Transformer", "Pooling", *(type(layer).__name__ for layer in pooling.layers)]
    paths = ["", *(f"{number}_{kind}" for number, kind in enumerate(kinds[1:], 1))]
    files: dict[str, Any] = {
        _MODULES: [
            {"idx": number, "name": str(number), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for number, (kind, path) in enumerate(zip(kinds, paths, strict=True))
        ],
        f"{paths[1]}/{_CONFIG}": {"embedding_dimension": token_width, "pooling_mode": pooling.modes},
    }
    (folder / paths[1]).mkdir(exist_ok=True)
    for layer, path in zip(pooling.layers, paths[2:], strict=True):
        if isinstance(layer, Dense):
            (folder / path).mkdir(exist_ok=True)
            save_file(
                {name: value.cpu() for name, value in layer.state_dict().items()}, folder / path / _WEIGHTS
            )
            files[f"{path}/{_CONFIG}"] = {
                "in_features": layer.linear.in_features,
                "out_features": layer.linear.out_features,
                "bias": layer.linear.bias is not None,
                "activation_function": f"torch.nn.{type(layer.activation).__name__}",
            }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=2), encoding="utf-8")


def _read_modules(modules: list[dict[str, Any]], find: _FindFile) -> Pooling | None:
    kinds = [module["type"].rpartition(".")[2] for module in modules]
    if kinds == ["Transformer"]:
        return None
    if kinds[:2] != ["Transformer", "Pooling"] or set(kinds[2:]) - {"Dense", "Normalize"}:
        raise ValueError(
            f"it lists {', '.join(kinds)}, and propray runs Transformer, Pooling, Dense and Normalize."
        )
    layers = [
        _read_dense(module["path"], find) if kind == "Dense" else Normalize()
        for kind, module in zip(kinds[2:], modules[2:], strict=True)
    ]
    while layers and isinstance(layers[-1], Normalize):
        layers.pop()
    return Pooling(_read_modes(_read_config(modules[1]["path"], find)), layers)


def _read_config(folder: str, find: _FindFile) -> dict[str, Any]:
    if not (file := find(f"{folder}/{_CONFIG}")):
        raise ValueError(f"{folder}/{_CONFIG} is missing.")
    return json.loads(file.read_bytes())


def _read_modes(config: dict[str, Any]) -> list[str]:
    flagged = [mode for mode, flag in zip(MODES, _FLAGS, strict=True) if config.get(f"pooling_mode_{flag}")]
    named = config.get("pooling_mode") or flagged or MEAN
    modes = [named] if isinstance(named, str) else named
    if unknown := set(modes) - set(MODES):
        raise ValueError(f"propray has no pooling mode {min(unknown)}.")
    return modes


def _read_dense(folder: str, find: _FindFile) -> Dense:
    config = _read_config(folder, find)
    activation = config.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in _ACTIVATIONS or config.get("use_residual"):
        part = "a residual connection" if activation in _ACTIVATIONS else f"the activation {activation}"
        raise ValueError(f"{folder} has {part}, which propray does not run.")
    if not (weights := find(f"{folder}/{_WEIGHTS}")):
        raise ValueError(
            f"{folder} has no safetensors weights. If you trust its pickled ones, load the encoder with "
            "sentence-transformers and save it to a folder."
        )
    linear = nn.Linear(config["in_features"], config["out_features"], config.get("bias", True), device="meta")
    dense = Dense(linear, _ACTIVATIONS[activation]())
    dense.load_state_dict(load_file(weights), assign=True)
    return dense.float()
