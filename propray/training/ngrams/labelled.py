"""Reads a job's gold and silver into arrays."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from propray.errors import DataError
from propray.formats.files import parquet
from propray.metrics import scores_of
from propray.models.folder import read_description
from propray.recipe.tasks import SCORE
from propray.record_columns import Spans, probs_from_arrow
from propray.records import CONFIDENCE, Record
from propray.tasks.classification.decisions import chosen_labels, confidences
from propray.text.hashing import stable_hash
from propray.text.units import units
from propray.training.ngrams.features import Counts
from propray.training.ngrams.fitting import FOLDS, NEVER_HELD_OUT, TrainingRows
from propray.training.ngrams.job import NgramJob
from propray.training.ngrams.linear import Link

GOLD, SAMPLED, SEARCHED = range(3)


@dataclass(frozen=True)
class Labelled:
    """Texts with what the gold or the teacher says of them. The gold comes first."""

    texts: pa.ChunkedArray
    documents: list[str]
    sources: np.ndarray
    """Whether each row is `GOLD`, silver that was `SAMPLED` at random, or silver that was `SEARCHED` for."""
    table: np.ndarray
    """The labels' probabilities, the score, or the spans' summed scores and number, as (rows, columns)."""
    has_answer: np.ndarray
    familiarity: np.ndarray
    teacher: Mapping[str, Any]
    """The settings by which the `table` is decoded."""

    @classmethod
    def read(cls, job: NgramJob) -> "Labelled":
        teacher = read_description(job.teacher)["settings"] if job.teacher else job.settings
        gold = list(_gold_units(job)) if job.recipe.task_info.finds_spans else job.gold
        texts = [pa.array([record.text for record in gold], pa.string())]
        documents = [record.doc_id for record in gold]
        ones = np.ones(len(gold))
        parts: list[Any] = [(np.full(len(gold), GOLD), _gold_table(gold, job), ones, ones)]
        for source, files in ((SAMPLED, job.silver), (SEARCHED, job.searched)):
            for rows in map(parquet.table, files):
                texts += rows["text"].chunks
                documents += rows["doc_id"].to_pylist()
                parts.append((np.full(len(rows), source), *_silver_arrays(rows, job, teacher)))
        sources, table, has_answer, familiarity = map(np.concatenate, zip(*parts, strict=True))
        table, familiarity = table.astype(np.float32), familiarity.astype(np.float32)
        return cls(pa.chunked_array(texts), documents, sources, table, has_answer > 0, familiarity, teacher)

    @property
    def is_fair(self) -> np.ndarray:
        """Whether each row is part of a fair sample: the sampled silver, or without any the gold."""
        return self.sources == (SAMPLED if (self.sources != GOLD).any() else GOLD)

    def folds(self, seed: int) -> np.ndarray:
        return np.array([stable_hash(name, seed, "fold") % FOLDS for name in self.documents])

    def for_training(self, job: NgramJob) -> TrainingRows:
        """Weigh the rows as `method.ratio` says, and turn the table into targets."""
        recipe, is_gold = job.recipe, self.sources == GOLD
        gold, silver = int(is_gold.sum()), int((~is_gold).sum())
        weights, has_answer = np.ones(len(is_gold), np.float32), self.has_answer
        folds = self.folds(recipe.seed)
        if gold and silver:
            share = float(recipe.method.gold_share(job.iteration, gold, silver))
            weights = np.where(is_gold, share / gold, (1 - share) / silver).astype(np.float32) * len(is_gold)
            folds[is_gold] = NEVER_HELD_OUT
        link: Link = "identity" if recipe.task_info.scores_texts else "sigmoid"
        targets, familiarity = self.table if link == "identity" else np.sign(self.table), None
        if recipe.task_info.labels_texts:
            link, familiarity = "sigmoid" if job.settings["independent"] else "softmax", self.familiarity
            targets, has_answer = self._label_targets(job)
            weights *= np.where(targets >= 0.5, job.settings["class_weights"], 0).max(1, initial=1)
            if link == "softmax" and targets.shape[1] == 2:
                link, targets = "sigmoid", targets[:, 1:]
        return TrainingRows(Counts.of(self.texts), targets, link, weights, folds, familiarity, has_answer)

    def _label_targets(self, job: NgramJob) -> tuple[np.ndarray, np.ndarray]:
        """Return the targets, and which rows are to be learned, as the keys for soft labels say."""
        method, table, is_gold = job.recipe.method, self.table, self.sources == GOLD
        is_independent, power = job.settings["independent"], 1 / method.temperature
        sureness = np.maximum(table, 1 - table).min(1) if is_independent else table.max(1)
        has_answer = self.has_answer & (is_gold | (sureness >= method.min_confidence))
        if method.min_confidence and not is_gold.all() and not has_answer[~is_gold].any():
            raise DataError(
                f"No silver row of iteration {job.iteration} reaches method.min_confidence "
                f"({method.min_confidence}). Lower it and run again; the teacher is kept."
            )
        if method.labels == "hard":
            targets = chosen_labels(table, self.teacher)
        else:
            sharpened = table.astype(float) ** power
            totals = sharpened + (1 - table) ** power if is_independent else sharpened.sum(1, keepdims=True)
            targets = sharpened / totals.clip(1e-300)
        return np.where(is_gold[:, None], table, targets).astype(np.float32), has_answer


def label_table(records: Sequence[Record], labels: Sequence[str]) -> np.ndarray:
    """Return whether each record has each label, as (records, labels)."""
    rows = [[label in record.classes for label in labels] for record in records]
    return np.array(rows, bool).reshape(len(records), len(labels))


def _gold_units(job: NgramJob) -> Iterator[Record]:
    """Yield each unit of the gold, with the number of spans that touch it as its score."""
    for record in job.gold:
        for start, end in units(record.text, job.recipe.data.unit, record.lang):
            count = sum(span.start < end and start < span.end for span in record.spans or ())
            yield replace(record, text=record.text[start:end], spans=None, columns={SCORE: float(count)})


def _gold_table(gold: Sequence[Record], job: NgramJob) -> np.ndarray:
    if not job.recipe.task_info.labels_texts:
        return np.reshape(scores_of(gold), (-1, 1)).repeat(1 + job.recipe.task_info.finds_spans, 1)
    labels = job.settings["labels"]
    table = label_table(gold, labels).astype(float)
    for row, record in enumerate(gold):
        if record.probs:
            table[row] = [record.probs.get(label, 0) for label in labels]
    return table


def _silver_arrays(rows: pa.Table, job: NgramJob, teacher: Mapping[str, Any]) -> tuple[np.ndarray, ...]:
    """Return the rows' table, whether each has an answer, and the teacher's familiarity with each."""
    task, familiarity = job.recipe.task_info, np.ones(len(rows))
    if task.scores_texts:
        return rows[SCORE].fill_null(0).to_numpy()[:, None], rows[SCORE].is_valid().to_numpy(), familiarity
    if task.finds_spans:
        spans = Spans.from_arrow(rows["spans"], [])
        table = np.stack(
            [np.bincount(spans.record, weights, len(rows)) for weights in (spans.score, None)], 1
        )
        return table, rows["spans"].is_valid().to_numpy(), familiarity
    table, has_answer = probs_from_arrow(rows["probs"], job.settings["labels"]), rows["probs"].is_valid()
    # The confidence is the familiarity times this, and a row that the teacher set aside has none.
    sureness = confidences(table, chosen_labels(table, teacher), None, teacher)
    familiarity = rows[CONFIDENCE].fill_null(0).to_numpy() / sureness.clip(1e-30)
    return table, has_answer.to_numpy(), familiarity.clip(0, 1)
