"""The tagging task."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pyarrow as pa
from torch import Tensor
from transformers import PreTrainedModel

from propray.arrays import Ragged, take_examples
from propray.errors import ConfigError, DataError
from propray.nn.batch import Batch, upload
from propray.nn.pooling import Pooling
from propray.nn.tagger import Tagger
from propray.recipe.schema import Recipe
from propray.record_columns import Labels
from propray.records import Record
from propray.tasks.base import Targets, Task
from propray.tasks.batching import Outputs
from propray.tasks.soft_label_format import SoftLabelFormat
from propray.tasks.tagging import operating_point
from propray.tasks.tagging.decoding import Point, find_spans
from propray.tasks.tagging.lattice import Lattice
from propray.tasks.tagging.targets import from_marginals, to_marginals, to_tags
from propray.tasks.tagging.windows import Layout, find_words, lay_out


class Tagging(Task):
    """Finds spans by tagging words."""

    def __init__(self, tokenizer: Any, settings: dict[str, Any]) -> None:
        settings = {"overlaps": "shortest", "only_marked": False, **settings}
        super().__init__(tokenizer, settings)
        self._labels: Labels = settings["labels"] or [None]
        self._layers = len(self._labels) if settings["overlaps"] == "keep" else 1
        self._width = self._layers + 2 * len(self._labels)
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

    def network(self, encoder: PreTrainedModel, dropout: float, pooling: Pooling | None = None) -> Tagger:
        head, max_words = self.settings["head"], self.settings["max_tokens"]
        return Tagger(encoder, len(self._labels), head, dropout, self._layers > 1, max_words)

    def encode(self, rows: pa.Table, *, targets: Targets = "none") -> Layout:
        if targets == "none":
            return lay_out(rows, self.settings["unit"], self._tokens)
        layout = self.encode(rows.filter(rows["spans"].is_valid()))
        if targets == "soft":
            name, per_word = "probs", from_marginals(layout.words, self._labels, self._layers)
        else:
            name, per_word = "tags", to_tags(layout.words, self._labels, self.settings["overlaps"])
        covered = layout.covered
        per_example = Ragged(
            per_word[covered.values].reshape(-1), covered.bounds * np.prod(per_word.shape[1:])
        )
        examples = {**layout.examples, name: per_example}
        if targets == "soft" or not self.settings["only_marked"]:
            return Layout(layout.words, examples, layout.first_words)
        marked = np.flatnonzero(per_example.reduce(np.maximum, 0))
        return Layout(layout.words, take_examples(examples, marked), layout.first_words[marked])

    def soft_labels(self, network: Tagger, batch: Batch) -> tuple[Tensor, None]:
        return network.class_marginals(batch), None

    def confident(self, rows: pa.Table, confidence: float) -> pa.Table:
        return rows.filter(rows["confidence"].to_numpy().astype(float) >= confidence)

    def scores(self, network: Tagger, encoded: Layout, outputs: Outputs, *, silver: bool = False) -> Lattice:
        stitching = upload(encoded.stitching(outputs.order), outputs.values.device)
        emissions = outputs.values.view(-1, self._width).index_select(0, stitching)
        return Lattice(encoded.words, emissions, network.head.transitions(), self._layers)

    def scores_from(self, rows: pa.Table, probabilities: Tensor) -> Lattice:
        words = find_words(rows, self.settings["unit"])[0]
        return Lattice(words, (probabilities + 1e-30).log().float(), None, self._layers)

    def download(self, scores: Lattice, *, silver: bool = False) -> None:
        point = Point(**self.settings["operating_point"])
        scores.tags(point.decoder, point.bias)
        if silver:
            scores.word_labels  # noqa: B018  (The lattice keeps the result.)

    def decode(self, scores: Lattice, *, silver: bool = False) -> dict[str, pa.Array]:
        spans = find_spans(scores, Point(**self.settings["operating_point"]))
        columns = {"spans": spans.to_arrow(len(scores.rows), self._labels)}
        if silver:
            soft = scores.word_labels
            columns["confidence"] = pa.array(Ragged(soft.confidence, scores.bounds).reduce(np.minimum, 1))
            columns["marginals"] = to_marginals(scores.words, soft, self._labels)
        return columns

    @staticmethod
    def tunes_decoding(settings: dict[str, Any]) -> bool:
        return "operating_point_search" in settings

    def tuned_on(self, scores: Lattice) -> Self:
        search, metric = self.settings["operating_point_search"], self.settings["metric"]
        return self._at_point(asdict(operating_point.pick(scores, self._labels, search, metric)))

    def settings_without_dev(self) -> dict[str, Any]:
        point = operating_point.simplest(self.settings["operating_point_search"])
        return {**self.settings, "operating_point": asdict(point)}
