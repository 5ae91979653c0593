"""Tiny encoders in the layout of sentence-transformers, and their embeddings worked out text by text."""

import json
import shutil

import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

BY_HAND = {
    "cls": lambda states: states[0],
    "max": lambda states: states.max(0).values,
    "mean": lambda states: states.mean(0),
    "mean_sqrt_len_tokens": lambda states: states.sum(0) / len(states) ** 0.5,
    "weightedmean": lambda states: (
        sum((n + 1) * state for n, state in enumerate(states)) / sum(range(len(states) + 1))
    ),
    "lasttoken": lambda states: states[-1],
}


def save(encoder, folder, pooling, layers=(), width=32):
    """Copies the encoder and describes its pooling. A layer is a name, or the size of a Dense one."""
    shutil.copytree(encoder, folder)
    kinds = ["Transformer", "Pooling", *("Dense" if isinstance(layer, int) else layer for layer in layers)]
    modules = [
        {
            "idx": n,
            "name": str(n),
            "path": f"{n}_{kind}" if n else "",
            "type": f"sentence_transformers.models.{kind}",
        }
        for n, kind in enumerate(kinds)
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    configs, generator = {"1_Pooling": pooling}, torch.Generator().manual_seed(0)
    (folder / "1_Pooling").mkdir()
    for module, size in zip(modules[2:], layers, strict=True):
        if isinstance(size, int):
            (folder / module["path"]).mkdir()
            weights = torch.randn(size, width + 1, generator=generator) / width**0.5
            parts = {"linear.weight": weights[:, 1:].contiguous(), "linear.bias": weights[:, 0].contiguous()}
            save_file(parts, folder / module["path"] / "model.safetensors")
            configs[module["path"]] = {
                "in_features": width,
                "out_features": size,
                "bias": True,
                "activation_function": "torch.nn.modules.activation.Tanh",
            }
            width = size
    for path, config in configs.items():
        (folder / path / "config.json").write_text(json.dumps(config))
    return folder


def embeddings(folder, texts, modes):
    return functional.normalize(pooled(folder, texts, modes)).numpy()


@torch.no_grad()
def pooled(folder, texts, modes):
    """Returns the texts' states, pooled by `modes` and passed through the layers that the folder lists."""
    tokenizer, encoder = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder)
    states = [encoder(tokenizer(text, return_tensors="pt").input_ids).last_hidden_state[0] for text in texts]
    vectors = torch.stack([torch.cat([BY_HAND[mode](one) for mode in modes]) for one in states])
    listed = folder / "modules.json"
    for module in json.loads(listed.read_text())[2:] if listed.exists() else ():
        if module["type"].endswith("Dense"):
            weights = load_file(folder / module["path"] / "model.safetensors")
            vectors = (vectors @ weights["linear.weight"].T + weights["linear.bias"]).tanh()
        else:
            vectors = functional.normalize(vectors)
    return vectors
