"""The tagging task."""

import copy
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from transformers import PreTrainedModel

from propray.errors import ConfigError, DataError
from propray.nn.tagger import Tagger
from propray.recipe.schema import Recipe
from propray.records import SPANS, Record
from propray.tasks.contract import Example
from propray.tasks.tagging import operating_point, targets
from propray.tasks.tagging.decoding import Lattice, Point
from propray.tasks.tagging.windows import Layout, Windower


class Tagging:
    """Finds spans by tagging words. See `tasks.contract.Task` for what each method promises."""

    silver_columns: Sequence[pa.Field] = (pa.field("confidence", pa.float32()), pa.field("marginals", SPANS))

    def __init__(self, tokenizer: Any, settings: dict[str, Any]) -> None:
        self.tokenizer = tokenizer
        self.settings = settings
        self._labels: targets.Labels = settings["labels"] or [None]
        self._windower = Windower(tokenizer, settings["unit"], settings["max_tokens"])

    @classmethod
    def settings_for(cls, recipe: Recipe, gold: Sequence[Record]) -> dict[str, Any]:
        found = {span.label: record.id for record in gold for span in record.spans or ()}
        labels = sorted(label for label in found if label is not None)
        typed = bool(labels) if recipe.model.typed == "auto" else recipe.model.typed
        if typed and None in found:
            raise DataError(
                f"{recipe.data.train}: a span of {found[None]!r} has no label, but the spans are typed. "
                "Label every span, or set model.typed=false to ignore labels."
            )
        if labels and not typed and recipe.metric in ("typed-overlap", "exact"):
            raise ConfigError(
                f"metric {recipe.metric} compares labels, which model.typed=false drops. Use overlap."
            )
        default = "typed-overlap" if typed else "overlap"
        return {
            "labels": labels if typed else [],
            "head": recipe.model.head,
            "unit": recipe.data.unit,
            "max_tokens": recipe.model.max_tokens,
            "metric": default if recipe.metric == "auto" else recipe.metric,
            "operating_point_search": recipe.model.operating_point.model_dump(),
            "operating_point": asdict(Point()),
        }

    def network(self, encoder: PreTrainedModel, dropout: float) -> Tagger:
        return Tagger(encoder, len(self._labels), self.settings["head"], dropout)

    def place(self, network: Tagger, device: torch.device) -> None:
        network.encoder.to(device)
        network.projection.to(device)

    def training_examples(self, records: Sequence[Record], *, soft: bool = False) -> list[Example]:
        layout = self.encode([record for record in records if record.spans is not None])
        if not layout.examples:
            return []
        per_record = [
            targets.from_marginals(record.columns["marginals"], layout.ranges[first:last], self._labels)
            if soft
            else targets.to_tags(record.spans or (), layout.ranges[first:last], self._labels)
            for record, (first, last) in zip(layout.records, pairwise(layout.record_bounds), strict=True)
        ]
        per_word = np.concatenate(per_record)
        if not soft:
            # Units are decoded apart, so a span that began in an earlier one begins again.
            firsts = layout.unit_bounds[:-1]
            per_word[firsts] -= (per_word[firsts] > 0) & (per_word[firsts] % 2 == 0)
        return [
            {**example, "probs" if soft else "tags": per_word[covered].flatten()}
            for example, covered in zip(layout.examples, layout.covered, strict=True)
        ]

    def encode(self, records: Sequence[Record]) -> Layout:
        return self._windower.lay_out(records)

    def collate(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        tokens = torch.tensor([len(example["input_ids"]) for example in examples])
        lengths = torch.tensor([len(example["positions"]) for example in examples])
        words = int(lengths.max())
        batch = {
            "input_ids": _padded(examples, "input_ids", int(tokens.max()), self.tokenizer.pad_token_id or 0),
            "attention_mask": (torch.arange(int(tokens.max())) < tokens[:, None]).long(),
            "positions": _padded(examples, "positions", words, 0),
            "lengths": lengths,
        }
        soft = ["probs" in example for example in examples]
        if any(soft) or "tags" in examples[0]:
            batch["tags"] = _padded(examples, "tags", words, 0)
        if any(soft):
            classes = 1 + len(self._labels)
            batch["probs"] = _padded(examples, "probs", words * classes, 0.0).view(-1, words, classes)
            batch["soft"] = torch.tensor(soft)
        return batch

    def decode(
        self, network: Tagger, encoded: Layout, outputs: Sequence[np.ndarray], *, silver: bool = False
    ) -> list[Record]:
        lattice = Lattice(encoded, outputs, network.head, self._labels)
        found = lattice.spans(Point(**self.settings["operating_point"]))
        records = []
        for record, spans, (first, last) in zip(
            encoded.records, found, pairwise(encoded.record_bounds), strict=True
        ):
            columns = record.columns
            if silver:
                probs = lattice.probs[first:last]
                columns = {
                    **columns,
                    "confidence": float(probs.max(1).min(initial=1)),
                    "marginals": targets.to_marginals(probs, encoded.ranges[first:last], self._labels),
                }
            records.append(replace(record, spans=spans, columns=columns))
        return records

    def calibrated(self, network: Tagger, encoded: Layout, outputs: Sequence[np.ndarray]) -> Self:
        lattice = Lattice(encoded, outputs, network.head, self._labels)
        point = operating_point.pick(
            lattice, self.settings["operating_point_search"], self.settings["metric"]
        )
        tuned = copy.copy(self)
        tuned.settings = {**self.settings, "operating_point": asdict(point)}
        return tuned


def _padded(examples: Sequence[Example], name: str, width: int, fill: float) -> Tensor:
    """(examples, width), int64 or float32 like `fill`. An example without `name` is all padding."""
    table = np.full((len(examples), width), fill, np.float32 if isinstance(fill, float) else np.int64)
    for row, example in zip(table, examples, strict=True):
        if name in example:
            row[: len(example[name])] = example[name]
    return torch.from_numpy(table)
