"""The task of labelling spans that the input already has."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch

from propray.errors import DataError
from propray.nn.classifier import Classifier, SpanCls, add_markers
from propray.recipe.schema import Recipe
from propray.records import Record, span_labels
from propray.tasks.base import Example, IndexedExamples
from propray.tasks.classification.base import Classification, EncodedItems, ItemScores, shared_settings
from propray.tasks.classification.decisions import distinct_spans, with_span_labels
from propray.tasks.classification.span_features import WIDTHS, span_features
from propray.tasks.tokenizing import truncate_middle


class SpanClassification(Classification):
    """Classifies each span of a text in its context.

    The markers around a span are two ids past the tokenizer's vocabulary, so no text can spell them.
    """

    soft_gold: ClassVar[bool] = False

    @classmethod
    def settings_for(cls, recipe: Recipe, gold: Sequence[Record]) -> dict[str, Any]:
        item_labels = [
            list(label_probs) for record in gold for label_probs in _targets_per_span(record, soft=False)
        ]
        return {
            **shared_settings(recipe, item_labels, independent=True),
            **recipe.model.model_dump(include={"context", "span_layers", "inputs"}),
            "metric": "technique" if recipe.metric == "auto" else recipe.metric,
            "operating_point": {},
        }

    def network(self, encoder: Any, dropout: float) -> Classifier:
        settings, span_cls = self.settings, None
        if settings["head"] == "span_cls":
            span_cls = SpanCls(encoder.config.hidden_size, settings["span_layers"], dropout)
        else:
            brackets = [ids[-1] for ids, _ in self._tokens.encode([" [", " ]"])]
            add_markers(encoder, len(self.tokenizer), brackets)
        features = sum(WIDTHS[name] for name in set(settings["inputs"]))
        return Classifier(encoder, self._loss(), dropout, features, span_cls)

    def initialize_head(self, network: Classifier, gold: IndexedExamples, device: torch.device) -> None:
        """Leave the head as it is, since a span classifier's starts at random."""

    def encode(self, records: Sequence[Record]) -> EncodedItems:
        for record in records:
            _check_spans(record)
        examples: list[Example] = []
        with_spans = [record for record in records if record.spans]
        encodings = self._tokens.encode([record.text for record in with_spans])
        for record, (ids, encoding) in zip(with_spans, encodings, strict=True):
            starts, ends = np.maximum.accumulate(np.array(encoding.offsets).reshape(-1, 2)).T
            spans = distinct_spans(record)
            span_examples = [
                self._example(ids, int(ends.searchsorted(start, "right")), int(starts.searchsorted(end)))
                for start, end in spans
            ]
            if inputs := self.settings["inputs"]:
                for example, features in zip(
                    span_examples, span_features(record.text, spans, inputs), strict=True
                ):
                    example["features"] = features
            examples += span_examples
        bounds = np.cumsum([0, *(len(distinct_spans(record)) for record in records)])
        return EncodedItems(records, examples, np.arange(len(examples) + 1), bounds)

    def labels_of(self, record: Record) -> Sequence[str]:
        return span_labels(record)

    def confident(self, records: Sequence[Record], confidence: float) -> list[Record]:
        return [
            replace(record, spans=[span for span in record.spans or () if (span.score or 0) >= confidence])
            for record in records
        ]

    def decode(self, scores: ItemScores, *, silver: bool = False) -> list[Record]:
        scored = zip(scores.records, scores.probabilities, strict=True)
        return [with_span_labels(record, probabilities, self.settings) for record, probabilities in scored]

    @staticmethod
    def needs_calibration(settings: dict[str, Any]) -> bool:
        return False

    def calibrated(self, scores: ItemScores) -> Self:
        return self

    def _targets(self, record: Record, soft: bool) -> list[Mapping[str, float]]:
        return _targets_per_span(record, soft)

    def _example(self, ids: list[int], first: int, last: int) -> Example:
        """Build the window around the span `ids[first:last]`.

        Context grows equally on both sides. When one side runs out, the other takes the rest.
        """
        tokens, last = self._tokens, max(first, last)
        markers = self.settings["head"] == "markers"
        room = tokens.room - 2 if markers else tokens.room
        span = truncate_middle(ids[first:last], room) or [tokens.unknown]
        spare, context = room - len(span), self.settings["context"]
        before, after = (side if context is None else min(side, context) for side in (first, len(ids) - last))
        half = spare // 2
        left = min(before, spare - after if after < half else half)
        right = min(after, spare - before if before < half else half)
        if markers:
            span = [len(self.tokenizer), *span, len(self.tokenizer) + 1]
        example = {"input_ids": tokens.window([*ids[first - left : first], *span, *ids[last : last + right]])}
        if not markers:
            example["positions"] = len(tokens.prefix) + left + np.arange(len(span), dtype=np.int32)
        return example


def _check_spans(record: Record) -> None:
    if record.spans is None:
        raise DataError(
            f"This model labels given spans, and the text {record.id!r} has none. "
            "Give Records with spans, or load its chain, which finds them first."
        )
    for span in record.spans:
        if not 0 <= span.start < span.end <= len(record.text):
            raise DataError(
                f"The span {span.start}-{span.end} of {record.id!r} is empty or outside its text."
            )


def _targets_per_span(record: Record, soft: bool) -> list[Mapping[str, float]]:
    """Return the label probabilities of each distinct span, merging spans with the same offsets."""
    by_offsets: dict[tuple[int, int], dict[str, float]] = {}
    for span in record.spans or ():
        label_probs = span.probs if soft and span.probs else {str(span.label): 1.0}
        by_offsets.setdefault((span.start, span.end), {}).update(label_probs)
    return list(by_offsets.values())
