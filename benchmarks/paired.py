"""Compares the scores of two systems on the same documents."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from propray import Record, metrics
from propray.analysis.intervals import score, spread_of_documents


def format_comparison(
    predicted: Sequence[Record],
    baseline: Sequence[Record],
    gold: Sequence[Record],
    settings: Mapping[str, Any],
) -> str:
    """Return both scores in points, and the gain of `predicted` over `baseline` with a 95% interval.

    The interval covers the variation between documents, but not between seeds.
    """
    sides = [
        metrics.by_document(records, gold, *metrics.metric_and_positive(settings))
        for records in (predicted, baseline)
    ]
    groups = sorted({group for side in sides for counts in side.values() for group in counts})
    counts = np.array(
        [
            [[[document.get(group, [0] * 4) for group in groups] for document in side.values()]]
            for side in sides
        ],
        float,
    )
    first, second = 100 * score(counts.sum(2))[:, 0]
    margin, gain = 100 * spread_of_documents(*counts).margin(1), first - second
    return f"{first:.2f} against {second:.2f}: {gain:+.2f} ({gain - margin:+.2f} to {gain + margin:+.2f})"
