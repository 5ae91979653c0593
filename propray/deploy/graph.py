"""Turns a network into an ONNX graph that reads one window of tokens."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from propray.errors import ConfigError
from propray.nn.encoders import quiet_transformers

_OPSET = 17


class _OneWindow(nn.Module):
    """A network on one window, so without the padding and the flat batches that no graph could trace."""

    def __init__(self, network: Any, settings: Mapping[str, Any]) -> None:
        super().__init__()
        self.network, self._settings = network, settings

    def forward(self, input_ids: Tensor, second: Tensor | None = None) -> Tensor | tuple[Tensor, Tensor]:
        """Return a tagger's emissions (words, layers * tags), or a text's probabilities or score as one row.

        The second input is a tagger's `positions` of the words' first tokens, or a classifier's `features`.
        A calibrated classifier has a second output, the text's familiarity.
        """
        network, settings = self.network, self._settings
        mask = torch.ones_like(input_ids)
        tokens = network.encoder(input_ids=input_ids, attention_mask=mask).last_hidden_state
        if settings["predicts"] == "spans":
            words = tokens.index_select(1, second)
            return network.projection(network.lstm(words)[0] if network.lstm else words)[0]
        pooled = network.pooling.of_padded(tokens, torch.ones_like(tokens[:, :, 0]))
        # The cosine head's layer norm needs a width that is a constant of the graph.
        pooled = pooled.reshape(1, int(pooled.shape[1]))
        logits = network.logits(pooled, second)
        if settings["predicts"] == "score":
            return logits
        probabilities = logits.sigmoid() if settings["independent"] else logits.softmax(1)
        return (probabilities, network.familiarity(pooled, logits)) if network.familiarity else probabilities


def write_graph(network: nn.Module, settings: Mapping[str, Any], path: Path) -> None:
    """Write the network to `path`. `settings` are those of the export. Weights past 2 GB go beside it."""
    tokens = settings["tokens"]
    inputs = {"input_ids": torch.tensor([[*tokens["prefix"], *[tokens["unknown"]] * 3, *tokens["suffix"]]])}
    axes = {"input_ids": {1: "tokens"}}
    if settings["predicts"] == "spans":
        inputs["positions"] = torch.arange(2)
        axes |= {"positions": {0: "words"}, "scores": {0: "words"}}
    elif settings["features"]:
        inputs["features"] = torch.zeros(1, len(settings["features"]))
    # Tracing is several times quicker than torch.export, and takes LSTMs and GRUs at any length. It warns of
    # each branch that it cannot follow, but the export is checked on texts of other lengths afterwards.
    try:
        with warnings.catch_warnings(action="ignore"), quiet_transformers(), torch.no_grad():
            torch.onnx.export(
                _OneWindow(network, settings).eval(),
                tuple(inputs.values()),
                str(path),
                input_names=list(inputs),
                output_names=["scores", "familiarity"] if "confidence" in settings else ["scores"],
                dynamic_axes=axes,
                opset_version=_OPSET,
                dynamo=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise ConfigError(
            f"torch cannot write this network as ONNX: {str(error).splitlines()[0]:.200}\n"
            "Export it with --to mlflow, or distil it into a student of BERT's or RoBERTa's family."
        ) from None
