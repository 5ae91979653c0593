"""The tagging task."""

import copy
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from transformers import PreTrainedModel

from propray.errors import ConfigError, DataError
from propray.nn.heads import LinearHead
from propray.nn.tagger import Tagger
from propray.recipe.schema import Recipe
from propray.records import SPANS, Record, span_labels
from propray.tasks.base import Example, IndexedExamples
from propray.tasks.soft_label_format import SoftLabelFormat
from propray.tasks.tagging import operating_point, targets
from propray.tasks.tagging.decoding import Lattice, Point
from propray.tasks.tagging.windows import Layout, Windower
from propray.tasks.tokenizing import Tokens, padded


class Tagging:
    """Finds spans by tagging words. See `tasks.base.Task` for what each method promises."""

    silver_columns: Sequence[pa.Field] = (pa.field("confidence", pa.float32()), pa.field("marginals", SPANS))
    soft_gold: ClassVar[bool] = False

    def __init__(self, tokenizer: Any, settings: dict[str, Any]) -> None:
        self.tokenizer = tokenizer
        self.settings = settings = {"overlaps": "shortest", "only_marked": False, **settings}
        self._labels: targets.Labels = settings["labels"] or [None]
        self._layers = len(self._labels) if settings["overlaps"] == "keep" else 1
        self._classes = 1 + len(self._labels) // self._layers
        self._width = self._layers * (2 * self._classes - 1)
        self._tokens = Tokens(tokenizer, settings["max_tokens"])
        self._windower = Windower(self._tokens, settings["unit"])
        names = [label or "span" for label in self._labels]
        self.soft_label_format = SoftLabelFormat("probs", names, self._layers, has_none=True)

    @classmethod
    def settings_for(cls, recipe: Recipe, gold: Sequence[Record]) -> dict[str, Any]:
        record_id_by_label = {span.label: record.id for record in gold for span in record.spans or ()}
        labels = sorted(label for label in record_id_by_label if label is not None)
        typed = bool(labels) if recipe.model.typed == "auto" else recipe.model.typed
        if typed and None in record_id_by_label:
            raise DataError(
                f"{recipe.data.train}: a span of {record_id_by_label[None]!r} has no label, "
                "but the spans are typed. "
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
            "overlaps": recipe.model.overlaps,
            "only_marked": recipe.train.only_marked,
            "unit": recipe.data.unit,
            "max_tokens": recipe.model.max_tokens,
            "metric": default if recipe.metric == "auto" else recipe.metric,
            "operating_point_search": recipe.model.operating_point.model_dump(),
            "operating_point": asdict(Point()),
        }

    def network(self, encoder: PreTrainedModel, dropout: float) -> Tagger:
        return Tagger(encoder, len(self._labels), self.settings["head"], dropout, self._layers > 1)

    def initialize_head(self, network: Tagger, gold: IndexedExamples, device: torch.device) -> None:
        """Leave the head as it is, since a tagger's starts at random."""

    def move_to_device(self, network: Tagger, device: torch.device) -> None:
        for part in filter(None, (network.encoder, network.lstm, network.projection)):
            part.to(device)

    def training_examples(self, records: Sequence[Record], *, soft: bool = False) -> list[Example]:
        layout = self.encode([record for record in records if record.spans is not None])
        if not layout.examples:
            return []
        per_record = [
            targets.from_marginals(
                record.columns["marginals"], layout.ranges[first:last], self._labels, self._layers
            )
            if soft
            else targets.to_tags(
                record.spans or (), layout.ranges[first:last], self._labels, self.settings["overlaps"]
            )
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
            if soft or not self.settings["only_marked"] or per_word[covered].any()
        ]

    def soft_labels(self, network: Tagger, inputs: dict[str, Tensor]) -> tuple[Tensor, None]:
        return network.class_marginals(network(**inputs), inputs["lengths"]), None

    def labels_of(self, record: Record) -> Sequence[str]:
        return span_labels(record)

    def confident(self, records: Sequence[Record], confidence: float) -> list[Record]:
        return [record for record in records if record.columns["confidence"] >= confidence]

    def encode(self, records: Sequence[Record]) -> Layout:
        return self._windower.lay_out(records)

    def collate(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        lengths = torch.tensor([len(example["positions"]) for example in examples])
        words, layers, classes = int(lengths.max()), self._layers, self._classes
        batch = self._tokens.batch(examples)
        batch.update(positions=padded(examples, "positions", words, 0), lengths=lengths)
        soft = ["probs" in example for example in examples]
        if any(soft) or "tags" in examples[0]:
            batch["tags"] = padded(examples, "tags", words * layers, 0).view(-1, words, layers)
        if any(soft):
            probs = padded(examples, "probs", words * layers * classes, 0.0)
            batch.update(probs=probs.view(-1, words, layers, classes), soft=torch.tensor(soft))
        return batch

    def scores(self, network: Tagger, encoded: Layout, outputs: Sequence[np.ndarray]) -> Lattice:
        return Lattice(
            encoded, encoded.stitch(outputs, self._width), network.head, self._labels, self._layers
        )

    def scores_from(self, records: Sequence[Record], probabilities: Sequence[np.ndarray]) -> Lattice:
        table = np.concatenate(
            [
                np.empty((0, self._width)),
                *(record_probs.reshape(-1, self._width) for record_probs in probabilities),
            ]
        )
        emissions, head = np.log(table + 1e-30).astype(np.float32), LinearHead(self._width // self._layers)
        return Lattice(self.encode(records), emissions, head, self._labels, self._layers)

    def decode(self, scores: Lattice, *, silver: bool = False) -> list[Record]:
        layout, marginals = scores.layout, scores.marginals
        record_spans = scores.spans(Point(**self.settings["operating_point"]))
        records = []
        for record, spans, (first, last) in zip(
            layout.records, record_spans, pairwise(layout.record_bounds), strict=True
        ):
            columns = record.columns
            if silver:
                record_marginals = marginals[first:last]
                columns = {
                    **columns,
                    "confidence": float(record_marginals.max(2).min(initial=1)),
                    "marginals": targets.to_marginals(
                        record_marginals, layout.ranges[first:last], self._labels
                    ),
                }
            records.append(replace(record, spans=spans, columns=columns))
        return records

    @staticmethod
    def needs_calibration(settings: dict[str, Any]) -> bool:
        return "operating_point_search" in settings

    def calibrated(self, scores: Lattice) -> Self:
        point = operating_point.pick(scores, self.settings["operating_point_search"], self.settings["metric"])
        tuned = copy.copy(self)
        tuned.settings = {**self.settings, "operating_point": asdict(point)}
        return tuned

    def settings_without_dev(self) -> dict[str, Any]:
        point = operating_point.simplest(self.settings["operating_point_search"])
        return {**self.settings, "operating_point": asdict(point)}
