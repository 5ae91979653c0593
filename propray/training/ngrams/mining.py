"""Trains an n-gram classifier from examples of one class, with a sample of the pool for all else."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from propray.errors import DataError
from propray.models.ngrams import save_ngrams
from propray.paths import AnyPath, writable_folder
from propray.recipe.tasks import TEXT_CLASSIFICATION
from propray.text.ngrams import Table
from propray.training.ngrams.features import Counts
from propray.training.ngrams.fitting import FOLDS, TrainingRows, fit
from propray.training.ngrams.likeness import EMBEDDED_CHARACTERS, likeness
from propray.training.ngrams.student import training_summary

MIN_POOL_UNITS = 100
_SHOWN, _SHOWN_CHARACTERS = 3, 200
_MAX_EXTRA_WEIGHT = 30


def mine(
    examples: Sequence[str],
    sample: pa.Array,
    settings: Mapping[str, Any],
    embed: Callable[[pa.Array], np.ndarray],
    seed: int,
    output: AnyPath,
) -> dict[str, Any]:
    """Write the `model` to `output`, and return the training's summary.

    The sample is labelled by its likeness to the examples, and the model learns those soft labels. Its
    probability is a half where it keeps as many units as the likeness does.
    """
    started, wanted = time.perf_counter(), pa.array(dict.fromkeys(examples), sample.type)
    sample = sample.filter(pc.invert(pc.is_in(sample, wanted)))
    if len(sample) < MIN_POOL_UNITS:
        raise DataError(
            f"The pool has {len(sample):,} units besides the examples, and learning what sets those apart "
            f"takes {MIN_POOL_UNITS}. Name more of the corpus as data.pool."
        )
    texts, count = pa.concat_arrays([wanted, sample]), len(wanted)
    # With so few wanted texts, pairs add more noise than they tell.
    counts, starts = Counts.of(texts).without_pairs(), pc.utf8_slice_codeunits(texts, 0, EMBEDDED_CHARACTERS)
    scores, cut, spread = likeness(texts, counts, count, lambda rows: embed(starts.take(rows)))
    leads = ((scores - cut) / spread).astype(np.float32)
    leads[:count] = leads[:count].clip(1)
    # The few rows near the cut and above it decide what is kept, so together they weigh a third of the rest.
    is_wanted = special.expit(2 * leads)
    weights = 1 + is_wanted * min(_MAX_EXTRA_WEIGHT, 1 / float(3 * is_wanted.mean()))
    targets, folds = special.expit(leads)[:, None], np.arange(len(texts)) % FOLDS
    fitted = fit(TrainingRows(counts, targets, "sigmoid", weights, folds, None, weights > 0), seed)

    logits = fitted.held_out[count:, 0]
    kept = max(1, int((scores[count:] >= cut).sum()))
    order = np.argsort(-logits, kind="stable")
    shift = logits[order[kept - 1]]
    sign = np.float32(1 if settings["labels"][1] == settings["positive"] else -1)
    table = Table(fitted.table.hashes, sign * fitted.table.weights, sign * (fitted.table.bias - shift))
    with writable_folder(output / "model") as folder:
        save_ngrams(folder, TEXT_CLASSIFICATION.name, settings, table)

    def shown(rows: np.ndarray) -> list[str]:
        lines = (" ".join(text.split()) for text in sample.take(rows).to_pylist())
        return [line[:_SHOWN_CHARACTERS] + "…" * (len(line) > _SHOWN_CHARACTERS) for line in lines]

    mined = {
        "label": settings["positive"],
        "examples": count,
        "examples_kept": int((scores[:count] >= cut).sum()),
        "rows": len(sample),
        "rows_kept": kept,
        "best": shown(order[: min(kept, _SHOWN)]),
        "last_kept": shown(order[max(0, kept - _SHOWN) : kept]),
        "first_dropped": shown(order[kept : kept + _SHOWN]),
    }
    return {**training_summary(fitted, pa.chunked_array([texts]), count, started), "mined": mined}
