"""Says in sentences what an audit found. The terminal, the page and MLflow all show these."""

import shlex
from collections.abc import Mapping
from typing import Any

from propray.errors import counted

Figures = Mapping[str, Any]
_WIDE_INTERVAL = 0.25


def shown_interval(interval: Figures) -> str:
    return f"{shown_share(interval['low'])} to {shown_share(interval['high'])}"


def shown_share(share: float | None) -> str:
    return "unknown" if share is None else f"{100 * share:.{2 if 0 < share < 0.01 else 1}f}%"


def measure_of(result: Figures) -> str:
    return "accuracy" if result["accuracy"] else "precision"


def describe_cut(result: Figures) -> str | None:
    """Return the answer to `--min-precision`, or None if it was not asked."""
    if result["min_precision"] is None:
        return None
    target = f"at least {100 * result['min_precision']:g}% {measure_of(result)}"
    if cut := result["at_cut"]:
        besides = ", besides any that the model was trained on" if result["trained_on"] else ""
        return (
            f"For {target}, with 95% confidence, tag the corpus with --keep {shlex.quote(cut['keep'])}. "
            f"That keeps {counted(cut['kept'], 'row')}{besides}."
        )
    if result["more_rows"] == 0:
        return (
            f"No cut has {target}, and more rows would not change that. Ask for less, or improve the model."
        )
    start = f"No cut is shown to have {target}."
    if result["more_rows"] is None:
        return f"{start} The best ones are so near to it that no audit of a sensible size would settle that."
    outcome = "show one" if result["expects_cut"] else "show that there is none"
    return f"{start} If the answers go on as they began, about {result['more_rows']:,} more would {outcome}."


def caveats_of(result: Figures) -> list[str]:
    caveats = []
    if models := result["answered_by"]:
        count = sum(models.values())
        part = "The" if count == result["answered"] else f"{count:,} of the {result['answered']:,}"
        caveats.append(
            f"{part} answers are a model's ({', '.join(models)}), so the figures measure agreement with that "
            "model, which may itself be wrong."
        )
    if result["unanswered"]:
        caveats.append(
            f"{counted(result['unanswered'], 'row has', 'rows have')} no answer, and none is taken for a no. "
            "If the hard ones were skipped, the figures are too good."
        )
    recall, lowest = result["recall"], result["strata"][-1]
    if recall and recall["high"] - recall["low"] > _WIDE_INTERVAL and not lowest["is_kept"]:
        caveats.append(
            f"Recall is only loosely bounded. The {lowest['rows']:,} lowest-scored rows have "
            f"{counted(lowest['answered'], 'answer')}, which cannot rule out that many wanted rows lie there."
        )
    if result["trained_on"]:
        caveats.append(
            f"The figures leave out {counted(result['trained_on'], 'row')} that the model was trained on."
        )
    return caveats
