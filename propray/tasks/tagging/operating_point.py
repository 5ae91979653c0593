"""Picks the operating point on dev."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from propray.metrics import METRICS
from propray.metrics.spans import character, marked
from propray.record_columns import Labels
from propray.records import FIELDS, Span, from_table
from propray.tasks.tagging.decoding import Point, find_spans
from propray.tasks.tagging.lattice import Lattice

# The simplest value comes first, because the earlier value wins a tie.
_BIASES = (0.0, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0, 4.0, -0.25, -0.5, -1.0, -2.0)
_GRID: dict[str, tuple[Any, ...]] = {
    "decoder": ("viterbi", "marginals"),
    "bias": _BIASES,
    "gap": (0, 1, 3, 6, 12, 20),
    "punctuation": ("none", "quotes", "all"),
}


def simplest(search: Mapping[str, Any]) -> Point:
    """Return the point with the values that `search` fixes, and the simplest value for each `auto`."""
    return Point(**{name: values[0] for name, values in _grid_for(search).items()})


def pick(lattice: Lattice, labels: Labels, search: Mapping[str, Any], metric: str) -> Point:
    """Return the best point for the lattice's own gold, among the values that `search` leaves as `auto`.

    `overlap` alone rewards marking far too much and chopping it up. So a point is judged by the mean of
    `metric` and `character` F1, and one that marks more than `max_marked` times the gold loses to any other.
    """
    gold = [record.spans or () for record in from_table(lattice.rows.select(FIELDS))]
    allowed = search["max_marked"] * sum(map(marked, gold))
    grid = _grid_for(search)

    @functools.cache
    def objective(point: Point) -> tuple[float, float]:
        predicted: list[list[Span]] = [[] for _ in gold]
        fields = (field.tolist() for field in find_spans(lattice, point))
        for record, start, end, label, _ in zip(*fields, strict=True):
            predicted[record].append(Span(start, end, labels[label]))
        pairs = list(zip(predicted, gold, strict=True))
        excess = max(0, sum(map(marked, predicted)) - allowed)
        return -excess, METRICS[metric](pairs).score.f1 + character(pairs).score.f1

    def coordinate_ascent(point: Point) -> Point:
        for name in ("bias", "gap", "punctuation") * 2:
            point = max((replace(point, **{name: value}) for value in grid[name]), key=objective)
        return point

    return max(
        (coordinate_ascent(replace(simplest(search), decoder=decoder)) for decoder in grid["decoder"]),
        key=objective,
    )


def _grid_for(search: Mapping[str, Any]) -> dict[str, tuple[Any, ...]]:
    return {name: values if search[name] == "auto" else (search[name],) for name, values in _GRID.items()}
