"""Lays out a report's sample predictions: the surest and the borderline ones of the classes that matter."""

from collections.abc import Mapping, Sequence
from typing import Any

from propray import metrics
from propray.analysis.excerpts import excerpt
from propray.recipe.tasks import SCORE
from propray.records import Record
from propray.results.samples import Sample, ends_by_class

_CLASSES_SHOWN = 4
_CONTEXT_CHARACTERS = 120


def shown_samples(
    predicted: Sequence[Record],
    scores: Mapping[str, Any],
    first: Sequence[str] = (),
    gold: Sequence[Record] | None = None,
) -> dict[str, Any]:
    """Return the `groups` of samples, and how many `classes` there are.

    The classes in `first` come first, and then those with the lowest F1 in `scores`. Of two classes, the one
    that is not looked for shows only its borderline rows, which are the near misses. The `gold` matches the
    predictions row for row.
    """
    ends, positive = ends_by_class(predicted), scores.get("positive")
    truths = dict(zip(map(id, predicted), gold or (), strict=False))
    f1 = {label: figures["f1"] for label, figures in scores.get("labels", {}).items()}
    order = dict.fromkeys([positive, *first, *sorted(ends, key=lambda label: f1.get(label, 1))])
    groups = []
    for label in [label for label in order if label is not None and label in ends][:_CLASSES_SHOWN]:
        is_number = metrics.is_scored(ends[label].highest[0].record)
        sides = dict(
            zip(("Highest", "Lowest") if is_number else ("Surest", "Borderline"), ends[label], strict=True)
        )
        if positive not in (None, label) and ends[label].lowest:
            del sides["Surest"]
        rows = [
            {"side": side, **_row(sample, label, truths.get(id(sample.record)))}
            for side, samples in sides.items()
            for sample in samples
        ]
        groups.append({"label": label, "rows": rows})
    return {"groups": groups, "classes": len(ends)}


def _row(sample: Sample, label: str, truth: Record | None) -> dict[str, Any]:
    spans = [{"start": sample.span.start, "end": sample.span.end}] if sample.span else []
    pieces = excerpt(sample.record.text, spans, _CONTEXT_CHARACTERS)
    return {
        "pieces": pieces,
        "sureness": sample.sureness,
        "gold": truth and _correction(sample, label, truth),
    }


def _correction(sample: Sample, label: str, truth: Record) -> str | None:
    """Return what the gold has in the sample's place, or None if it agrees."""
    if metrics.is_scored(truth):
        return f"{truth.columns[SCORE]:.4g}"
    if not (span := sample.span):
        return None if label in truth.classes else ", ".join(truth.classes) or "no label"
    others = [other for other in truth.spans or () if other.start < span.end and span.start < other.end]
    if any(
        (one.start, one.end) == (span.start, span.end) and span.label in (None, one.label) for one in others
    ):
        return None
    quotes = (f"“{_shortened(str(one.text))}” {one.label if span.label else ''}".strip() for one in others)
    return ", ".join(quotes) or "no span"


def _shortened(text: str) -> str:
    return text[:_CONTEXT_CHARACTERS] + "…" * (len(text) > _CONTEXT_CHARACTERS)
