"""Trains an n-gram model on a job's gold and silver, and writes it with its cascade."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special, stats

from propray.errors import DataError
from propray.metrics.labels import everything_else
from propray.models import folder as model_folder
from propray.models.ngrams import Answers, save_ngrams
from propray.paths import AnyPath, writable_folder
from propray.recipe.tasks import TEXT_CLASSIFICATION
from propray.tasks.classification.decisions import chosen_labels, confidences, with_threshold
from propray.text.ngrams import Table
from propray.training.ngrams import held_out
from propray.training.ngrams.fitting import Fitted, fit
from propray.training.ngrams.gate import with_wanted_spans
from propray.training.ngrams.job import NgramJob, stored_settings
from propray.training.ngrams.labelled import GOLD, SEARCHED, Labelled, label_table
from propray.training.ngrams.word_vectors import WordVectors

_MIN_HELD_OUT = 20
_TEMPERATURES = np.geomspace(0.25, 4, 25)
_ROWS_FOR_TEMPERATURE = 5000
_SECONDS_TIMED = 0.1


def train_student(job: NgramJob, output: AnyPath) -> dict[str, Any]:
    """Write the `model` to `output`, and beside it the `cascade` if a teacher labelled classes or spans.

    N-grams cannot mark spans, so for a tagger the model is the cascade too. Returns the training's summary.
    """
    started, task = time.perf_counter(), job.recipe.task_info
    labelled, unsure_share = _read(job)
    if task.finds_spans and not labelled.table[labelled.is_fair].any():
        raise DataError(
            f"The teacher finds no span in {labelled.is_fair.sum():,} units of {job.recipe.data.pool}, so a "
            "gate has nothing to learn. Raise method.silver_size, or name a pool with such spans."
        )
    fitted, settings = _fit(job, labelled), _own_settings(job)
    is_held_out = ~np.isnan(fitted.held_out[:, 0])
    figures: dict[str, Any] = {"held_out": None, "cascade": None}
    if task.labels_texts:
        settings = _calibrated(settings, job, labelled, fitted, is_held_out)
    if (is_held_out & labelled.is_fair).sum() >= _MIN_HELD_OUT:
        figures |= _compare(job, settings, labelled, Answers.of(fitted.held_out, settings), is_held_out)
    elif task.finds_spans:
        raise DataError(f"{job.recipe.data.pool} has too few units or documents to set a gate's threshold.")
    if task.finds_spans and (gate := figures["cascade"]):
        gate["unsure_spans"] = unsure_share
    student = output / ("gate" if task.finds_spans else "model")
    _save(student, job, settings, fitted.table)
    if job.teacher and (cascade := figures["cascade"]):
        for name in (model_folder.CASCADE, "model") if task.finds_spans else (model_folder.CASCADE,):
            model_folder.describe_cascade(output / name, student, job.teacher, cascade["threshold"])
    fair_texts = labelled.texts.filter(labelled.is_fair)
    return {
        **training_summary(fitted, labelled.texts, int((labelled.sources == GOLD).sum()), started),
        "searched": int((labelled.sources == SEARCHED).sum()),
        "bytes_per_row": pc.mean(pc.binary_length(fair_texts)).as_py(),
        **figures,
    }


def train_scout(job: NgramJob, folder: AnyPath) -> list[int]:
    """Write a quickly fitted model that can search the pool, and return the indices of its rare classes."""
    (labelled, _), settings = _read(job), _own_settings(job)
    _save(folder, job, settings, _fit(job, labelled, cross_validate=False).table)
    fair = Answers(labelled.table, labelled.familiarity).take(labelled.is_fair)
    chosen = chosen_labels(fair.table, settings) & (fair.on_task >= 0.5)[:, None]
    return np.flatnonzero(held_out.rare_classes(chosen, settings["independent"])).tolist()


def training_summary(fitted: Fitted, texts: pa.ChunkedArray, gold: int, started: float) -> dict[str, Any]:
    """Return the figures of a training that began at this time, on texts of which some are `gold`."""
    examples, seconds = {"gold": gold, "silver": len(texts) - gold}, time.perf_counter() - started
    return {
        **dict.fromkeys(("steps", "best_step", "planned_steps"), 0),
        "drawn": {**examples, "checksum": 0},
        "examples": examples,
        "seconds": seconds,
        "examples_per_second": len(texts) / seconds,
        "workers": 1,
        "precision": "fp32",
        "loss": fitted.loss,
        "penalty": fitted.penalty,
        "features": len(fitted.table.hashes),
        "megabytes_per_second": _megabytes_per_second(fitted.table, texts),
    }


def _read(job: NgramJob) -> tuple[Labelled, float]:
    """Return the job's rows, and the share of a tagger's spans that its gate need not keep."""
    labelled = Labelled.read(job)
    return with_wanted_spans(labelled, job) if job.recipe.task_info.finds_spans else (labelled, 0.0)


def _fit(job: NgramJob, labelled: Labelled, *, cross_validate: bool = True) -> Fitted:
    rows = labelled.for_training(job)
    if job.teacher and not job.recipe.task_info.finds_spans:
        rows = replace(rows, word_vectors=WordVectors.of_teacher(job.teacher))
    if rows.link != "identity":
        return fit(rows, job.recipe.seed, cross_validate=cross_validate)
    scale = np.float32(rows.targets.std() or 1)
    fitted = fit(replace(rows, targets=rows.targets / scale), job.recipe.seed, cross_validate=cross_validate)
    table = Table(fitted.table.hashes, fitted.table.weights * scale, fitted.table.bias * scale)
    return fitted._replace(table=table, held_out=fitted.held_out * scale)


def _own_settings(job: NgramJob) -> dict[str, Any]:
    """Return the settings of the n-gram model. A gate is a classifier with one label."""
    settings = stored_settings(job.settings)
    if job.recipe.task_info.finds_spans:
        settings |= {"labels": ["span"], "metric": "f1", "independent": True, "positive": None}
        settings["operating_point"] = {"threshold": 0.5}
    return settings


def _save(target: AnyPath, job: NgramJob, settings: dict[str, Any], table: Table) -> None:
    task = TEXT_CLASSIFICATION if job.recipe.task_info.finds_spans else job.recipe.task_info
    with writable_folder(target) as folder:
        save_ngrams(folder, task.name, settings, table)


def _megabytes_per_second(table: Table, texts: pa.ChunkedArray) -> float:
    """Return the rate of scoring on one core, without reading or writing."""
    table(texts[:1])
    started, size = time.thread_time(), 0
    while (seconds := time.thread_time() - started) < _SECONDS_TIMED:
        table(texts)
        size += pc.sum(pc.binary_length(texts)).as_py()
    return size / seconds / 1e6


def _calibrated(
    settings: dict[str, Any], job: NgramJob, labelled: Labelled, fitted: Fitted, is_held_out: np.ndarray
) -> dict[str, Any]:
    """Return the settings with a threshold, and a temperature at which the confidence is the teacher's."""
    teacher, taught = labelled.teacher, chosen_labels(labelled.table, labelled.teacher)
    other = teacher["confidence"]["everything_else"] if "confidence" in teacher else everything_else(settings)
    settings = {**settings, "confidence": {"temperature": 1.0, "everything_else": other}}
    rows = np.flatnonzero(is_held_out & labelled.has_answer & (labelled.familiarity >= 0.5))
    table = Answers.of(fitted.held_out[rows], settings).table
    searched = {**settings, "threshold_search": job.settings["threshold_search"]}
    if job.dev:
        on_dev = Answers.of(fitted.table(pa.array([record.text for record in job.dev])), settings).table
        searched = dict(with_threshold(label_table(job.dev, settings["labels"]), on_dev, searched))
    elif len(rows) >= _MIN_HELD_OUT and taught[rows].any():
        searched = dict(with_threshold(taught[rows], table, searched))
    settings["operating_point"] = searched["operating_point"]
    if len(rows) < _MIN_HELD_OUT:
        return settings

    rows, table = rows[:_ROWS_FOR_TEMPERATURE], table[:_ROWS_FOR_TEMPERATURE].astype(float)
    is_chosen = chosen_labels(table, settings)
    wanted = confidences(labelled.table[rows].astype(float), is_chosen, None, teacher)

    def at(temperature: float) -> dict[str, Any]:
        return {**settings, "confidence": {"temperature": temperature, "everything_else": other}}

    def surprise(temperature: float) -> float:
        own = confidences(table, is_chosen, None, at(temperature)).clip(1e-3, 1 - 1e-3)
        return -float((special.xlogy(wanted, own) + special.xlogy(1 - wanted, 1 - own)).sum())

    return at(float(min(_TEMPERATURES, key=surprise)))


def _compare(
    job: NgramJob, settings: dict[str, Any], labelled: Labelled, answers: Answers, is_held_out: np.ndarray
) -> dict[str, Any]:
    """Return how the `held_out` answers compare with the teacher's, and the figures of the `cascade`."""
    task, keys, rows = job.recipe.task_info, job.recipe.method.cascade, np.flatnonzero(is_held_out)
    own, is_fair = answers.take(rows), labelled.is_fair[rows]
    taught = Answers(labelled.table[rows], labelled.familiarity[rows])
    if task.scores_texts:
        predicted, wanted = own.table[is_fair, 0].astype(float), taught.table[is_fair, 0].astype(float)
        spearman = stats.spearmanr(predicted, wanted)[0] if np.ptp(predicted) and np.ptp(wanted) else None
        errors = {"mae": np.abs(predicted - wanted), "constant_mae": np.abs(np.median(wanted) - wanted)}
        means = {name: float(values.mean()) for name, values in errors.items()}
        return {"held_out": {"rows": len(wanted), "spearman": spearman and float(spearman), **means}}
    if task.finds_spans:
        counts = {"rows": int(is_fair.sum()), "rows_with_spans": int((taught.table[is_fair] > 0).sum())}
        gate = held_out.pick_gate(own.table[:, 0], taught.table[:, 0], is_fair, keys)
        return {"held_out": counts, "cascade": gate}
    decisions = held_out.Decisions.of(own, settings, taught, labelled.teacher, is_fair)
    cascade = held_out.pick_cascade(decisions, own, settings, keys) if job.teacher else None
    return {"held_out": decisions.report(settings["labels"]), "cascade": cascade}
