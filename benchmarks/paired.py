"""Scores that are compared on the same documents."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from propray import Record, metrics
from propray.analysis.intervals import score, spread_of_documents


def compared(
    ours: Sequence[Record], theirs: Sequence[Record], gold: Sequence[Record], settings: Mapping[str, Any]
) -> str:
    """Both scores in points, and the gain with a 95% interval that covers the documents but not the seeds."""
    sides = [metrics.by_document(own, gold, *metrics.judged_by(settings)) for own in (ours, theirs)]
    groups = sorted({group for side in sides for counts in side.values() for group in counts})
    counts = np.array(
        [[[[own.get(group, [0] * 4) for group in groups] for own in side.values()]] for side in sides], float
    )
    first, second = 100 * score(counts.sum(2))[:, 0]
    margin, gain = 100 * spread_of_documents(*counts).margin(1), first - second
    return f"{first:.2f} against {second:.2f}: {gain:+.2f} ({gain - margin:+.2f} to {gain + margin:+.2f})"
