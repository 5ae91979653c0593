"""Runs an n-gram model that propray has exported. It needs neither propray nor torch.

    from predict import Model
    Model().predict(["One text.", "Another."])
    Model().annotate(pyarrow_table)              # much faster for many rows

As a script, it reads one text from each line of stdin and prints one line of JSON for each.
"""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from ngrams import Table  # type: ignore[import-not-found]


class Model:
    """The exported model in `folder`, which by default is the one that holds this file."""

    def __init__(self, folder: str | Path = Path(__file__).parent) -> None:
        self.settings = json.loads(Path(folder, "settings.json").read_bytes())
        self._table = Table.from_bytes(Path(folder, "ngrams.safetensors").read_bytes())

    def predict(self, texts: Iterable[str]) -> list[dict[str, Any]]:
        """Return a dict for each text: `label` or `labels`, `probs` and `confidence`, or `score`."""
        if isinstance(texts, str) or hasattr(texts, "columns"):
            raise TypeError("predict takes a list of texts. Give it [text], or a table's column of texts.")
        return pa.table(self._columns(pa.array(texts, pa.large_string()))).to_pylist()

    def annotate(self, table: pa.Table, text_column: str = "text") -> pa.Table:
        """Return the Arrow table with the predictions as further columns. A null counts as an empty text."""
        for name, column in self._columns(table[text_column]).items():
            own = [f"input_{other}" if other == name else other for other in table.column_names]
            table = table.rename_columns(own).append_column(name, column)
        return table

    def _columns(self, texts: pa.Array | pa.ChunkedArray) -> dict[str, pa.Array]:
        settings, outputs = self.settings, self._table(texts).astype(float)
        if not (labels := settings["labels"]):
            return {"score": pa.array(outputs[:, 0])}
        is_independent, calibration = settings["independent"], settings.get("confidence", {})
        width, temperature = 1 if settings["positive"] else len(labels), calibration.get("temperature", 1)
        logits = outputs[:, :width]
        if is_independent:
            probs = _sigmoid(logits)
            is_chosen = probs >= settings["operating_point"]["threshold"]
            sureness = _sigmoid(np.where(is_chosen, logits, -logits) / temperature).prod(1)
        else:
            logits = np.hstack([0 * logits, logits]) if settings["positive"] else logits
            probs, columns = _softmax(logits), np.arange(len(labels))
            is_chosen = columns == probs.argmax(1)[:, None]
            if settings["positive"]:
                is_positive = columns == labels.index(settings["positive"])
                is_chosen = (probs[:, is_positive] >= settings["operating_point"]["threshold"]) == is_positive
            sureness = _softmax(logits / temperature)[is_chosen]
        if outputs.shape[1] > width:
            names_a_class = is_chosen[:, [label != calibration["everything_else"] for label in labels]].any(1)
            sureness *= np.where(names_a_class, _sigmoid(outputs[:, width]), 1)
        chosen = pa.array(labels).take(is_chosen.nonzero()[1])
        if is_independent:
            chosen = pa.LargeListArray.from_arrays(np.r_[0, is_chosen.sum(1).cumsum()], chosen)
        return {
            "labels" if is_independent else "label": chosen,
            "probs": pa.StructArray.from_arrays(list(probs.T.astype(np.float32, "C")), labels),
            "confidence": pa.array(sureness, pa.float32()),
        }


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits.clip(-60, 60)))


def _softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


if __name__ == "__main__":
    model = Model()
    for line in sys.stdin:
        print(json.dumps(model.predict([line])[0]), flush=True)
