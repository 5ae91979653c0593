"""The task of labelling spans that the input already has."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from torch import Tensor

from propray.arrays import Ragged, bounds_of, flatten_lists, ranges
from propray.errors import DataError
from propray.nn.classifier import Classifier, SpanCls, add_markers
from propray.nn.pooling import Pooling
from propray.recipe.schema import Recipe
from propray.record_columns import Spans, probs_from_arrow, with_columns
from propray.records import Record
from propray.tasks.classification.base import Classification, EncodedItems, ItemScores, shared_settings
from propray.tasks.classification.decisions import distinct_spans, span_label_column
from propray.tasks.classification.span_features import WIDTHS, span_features
from propray.tasks.tokenizing import both_ends
from propray.text.flat import FlatTexts


class SpanClassification(Classification):
    """Classifies each span of a text in its context.

    The markers around a span are two ids past the tokenizer's vocabulary, so no text can spell them.
    """

    @classmethod
    def settings_for(cls, recipe: Recipe, gold: Sequence[Record]) -> dict[str, Any]:
        item_labels: dict[tuple[int, int, int], list[str]] = {}
        for index, record in enumerate(gold):
            for span in record.spans or ():
                item_labels.setdefault((index, span.start, span.end), []).append(str(span.label))
        return {
            **shared_settings(recipe, list(item_labels.values()), independent=True),
            **recipe.model.model_dump(include={"context", "span_layers", "inputs"}),
            "metric": "technique" if recipe.metric == "auto" else recipe.metric,
            "operating_point": {},
        }

    def network(self, encoder: Any, dropout: float, pooling: Pooling | None = None) -> Classifier:
        settings, span_cls = self.settings, None
        if settings["head"] == "span_cls":
            span_cls = SpanCls(encoder.config.hidden_size, settings["span_layers"], dropout)
        else:
            ids, _, bounds = self._tokens.encode(FlatTexts.of([" [", " ]"]))
            add_markers(encoder, len(self.tokenizer), ids[bounds[1:] - 1].tolist())
        features = sum(WIDTHS[name] for name in set(settings["inputs"]))
        return Classifier(encoder, self._loss(), dropout, features, span_cls, pooling)

    def confident(self, rows: pa.Table, confidence: float) -> pa.Table:
        spans = Spans.from_arrow(rows["spans"], self._labels)
        is_sure = spans.score.astype(float) >= confidence
        bounds = spans.take(is_sure).bounds(len(rows)).astype(np.int32)
        kept = pa.ListArray.from_arrays(bounds, flatten_lists(rows["spans"])[0].filter(is_sure))
        return with_columns(rows, {"spans": kept})

    def scores_from(self, rows: pa.Table, probabilities: Tensor) -> ItemScores:
        items, _ = distinct_spans(Spans.from_arrow(rows["spans"], self._labels))
        return ItemScores(rows, probabilities, items.bounds(len(rows)))

    def decode(self, scores: ItemScores, *, silver: bool = False) -> dict[str, pa.Array]:
        return {"spans": span_label_column(scores.rows, scores.probabilities.numpy(), self._labels)}

    def _inputs(self, rows: pa.Table) -> EncodedItems:
        items, _ = distinct_spans(Spans.from_arrow(rows["spans"], self._labels))
        texts = rows["text"].to_pylist()
        _check_spans(rows, items, np.array(list(map(len, texts)), np.int64))
        with_spans, text_of_item = np.unique(items.record, return_inverse=True)
        flat = FlatTexts.of([texts[index] for index in with_spans.tolist()])
        ids, offsets, bounds = self._tokens.encode(flat)
        token_starts, token_ends = np.maximum.accumulate(offsets).T
        shift, floors, ceilings = flat.bounds[text_of_item], bounds[text_of_item], bounds[text_of_item + 1]
        firsts = np.clip(token_ends.searchsorted(shift + items.start, "right"), floors, ceilings)
        lasts = np.clip(token_starts.searchsorted(shift + items.end), firsts, ceilings)
        examples = self._windows(ids, firsts, lasts, firsts - floors, ceilings - lasts)
        if (inputs := self.settings["inputs"]) and len(firsts):
            offsets_by_record = Ragged(np.stack([items.start, items.end], 1), items.bounds(len(rows)))
            features = [
                vector
                for index in with_spans.tolist()
                for vector in span_features(texts[index], offsets_by_record.row(index).tolist(), inputs)
            ]
            examples["features"] = Ragged.from_table(np.stack(features))
        return EncodedItems(rows, examples, np.arange(len(firsts) + 1))

    def _targets(self, rows: pa.Table, soft: bool) -> np.ndarray:
        """Return the targets of each distinct span, merging spans with the same offsets."""
        spans = Spans.from_arrow(rows["spans"], self._labels)
        items, item_of_span = distinct_spans(spans)
        per_span = (spans.label[:, None] == np.arange(len(self._labels))).astype(np.float32)
        if soft:
            probs = flatten_lists(rows["spans"])[0].field("probs")
            has_probs = probs.is_valid().to_numpy(zero_copy_only=False)
            per_span = np.where(has_probs[:, None], probs_from_arrow(probs, self._labels), per_span)
        table = np.zeros((len(items.start), len(self._labels)), np.float32)
        np.maximum.at(table, item_of_span, per_span)
        return table

    def _windows(
        self, ids: np.ndarray, firsts: np.ndarray, lasts: np.ndarray, before: np.ndarray, after: np.ndarray
    ) -> dict[str, Ragged]:
        """Build the window around each span `ids[first:last]`, whose text has tokens `before` and `after` it.

        Context grows equally on both sides. When one side runs out, the other takes the rest.
        """
        tokens, context = self._tokens, self.settings["context"]
        markers = int(self.settings["head"] == "markers")
        room = tokens.room - 2 * markers
        span_lengths = np.clip(lasts - firsts, 1, room)
        spare = room - span_lengths
        if context is not None:
            before, after = np.minimum(before, context), np.minimum(after, context)
        half = spare // 2
        left = np.minimum(before, np.where(after < half, spare - after, half))
        right = np.minimum(after, np.where(before < half, spare - before, half))
        opening = np.full(len(firsts), len(ids))
        closing, unknown = opening + 1, opening + 2
        ids = np.append(ids, [len(self.tokenizer), len(self.tokenizer) + 1, tokens.unknown])
        parts = [
            (firsts - left, firsts),
            (opening, opening + markers),
            *both_ends(firsts, lasts, room),
            (unknown, unknown + (firsts == lasts)),
            (closing, closing + markers),
            (lasts, lasts + right),
        ]
        examples = {"input_ids": tokens.windows(ids, parts)}
        if not markers:
            positions = ranges(left, left + span_lengths).values + len(tokens.prefix)
            examples["positions"] = Ragged(positions.astype(np.int32), bounds_of(span_lengths))
        return examples


def _check_spans(rows: pa.Table, spans: Spans, text_lengths: np.ndarray) -> None:
    if rows["spans"].null_count:
        row_id = rows["id"].filter(rows["spans"].is_null())[0].as_py()
        raise DataError(
            f"This model labels given spans, and the text {row_id!r} has none. "
            "Give Records with spans, or load its chain, which finds them first."
        )
    bad = spans.take(
        (spans.start < 0) | (spans.start >= spans.end) | (spans.end > text_lengths[spans.record])
    )
    if len(bad.start):
        row_id = rows["id"][bad.record[0]].as_py()
        raise DataError(f"The span {bad.start[0]}-{bad.end[0]} of {row_id!r} is empty or outside its text.")
