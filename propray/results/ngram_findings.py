"""Puts into words how an n-gram model compares with its teacher, and what mining keeps."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from propray.errors import first_few

_POOR_AGREEMENT = 0.8
_POOR_CORRELATION = 0.7
_POOR_CLASS = 0.6
_MIN_CLASS_ROWS = 10
_MOSTLY_PASSED_ON = 0.6


class NgramFindings(NamedTuple):
    sentences: list[str]
    warning: str | None = None
    classes: list[tuple[str, Mapping[str, Any]]] = []  # noqa: RUF012  (It is never changed.)
    """Each class with the teacher's `rows`, and the student's `recall` and `precision`, the worst first."""
    examples: Mapping[str, list[str]] = {}
    """Some texts of a mined pool, under their headings."""


def ngram_findings(entry: Mapping[str, Any]) -> NgramFindings | None:
    """Return what there is to say of a model's entry in `result.json`, or None if it has no n-grams."""
    training = entry["training"]
    if "megabytes_per_second" not in training:
        return None
    speed = f"The n-grams score {_rate(training['megabytes_per_second'])} MB of text a second on one core"
    if teachers := training.get("teacher_megabytes_per_second"):
        speed += f", and a worker of the teacher tagged {_rate(teachers)}"
    speed += ". To time a whole corpus, run: propray check RUN CORPUS."
    if mined := training.get("mined"):
        return _mining_findings(mined, speed)
    if not (held_out := training["held_out"]):
        return NgramFindings(["There were too few rows to hold any out.", speed])
    other = "the teacher" if teachers else "the gold"
    rows, cascade = f"On {held_out['rows']:,} rows that it did not learn from", training["cascade"]
    if "rows_with_spans" in held_out:
        gate = (
            f"{rows}, of which {held_out['rows_with_spans']:,} have spans, the gate passes "
            f"{cascade['passed_on']:.1%} on to the teacher and keeps {cascade['kept_spans']:.1%} of the "
            "spans."
        )
        if unsure := cascade["unsure_spans"]:
            gate += (
                f" That leaves out the {unsure:.0%} of all spans that lie in text where the teacher is "
                "unsure, and probably off-task. To keep those too, set method.cascade.unsure_spans=keep."
            )
        return NgramFindings([gate, speed], _cascade_warning(cascade))
    if "mae" in held_out:
        spearman = held_out["spearman"] or 0
        finding = (
            f"{rows}, the student has a Spearman correlation of {spearman:.2f} with {other}, and differs by "
            f"{held_out['mae']:.3g} on average, where the median differs by {held_out['constant_mae']:.3g}."
        )
        warning = f"Word counts miss much of what {other} scores. Check the result before you filter by it."
        return NgramFindings([finding, speed], warning if spearman < _POOR_CORRELATION else None)
    return _class_findings(held_out, cascade, f"{rows}, the student agrees with {other}", speed)


def _class_findings(
    held_out: Mapping[str, Any], cascade: Mapping[str, Any] | None, opening: str, speed: str
) -> NgramFindings:
    sentences = [f"{opening} on {held_out['agreement']:.1%}."]
    classes = sorted(held_out["classes"].items(), key=lambda item: (not item[1]["rows"], _worst(item[1])))
    if off_task := held_out["off_task"]:
        sentences.append(
            f"That counts the {off_task['rows']:,} rows that the teacher finds off-task as a class."
        )
    if cascade:
        sentence = f"The cascade passes {cascade['passed_on']:.1%} of the rows on to the teacher. "
        sentence += f"It agrees on {cascade['agreement']:.1%}"
        if cascade["rare_agreement"] is not None:
            sentence += f", and on {cascade['rare_agreement']:.1%} of the rare classes' rows"
        sentences.append(sentence + ".")
    poor = [name for name, own in classes if own["rows"] >= _MIN_CLASS_ROWS and _worst(own) < _POOR_CLASS]
    warning = None
    if poor or held_out["agreement"] < _POOR_AGREEMENT:
        missed = f"the class{'es' * (len(poor) > 1)} {first_few(poor)}" if poor else "these labels"
        remedy = "Use the cascade, or give it more silver" if cascade else "Add rows, or use an encoder"
        warning = f"Word counts miss much of what decides {missed}. {remedy}."
    return NgramFindings([*sentences, speed], warning or _cascade_warning(cascade), classes)


def _mining_findings(mined: Mapping[str, Any], speed: str) -> NgramFindings:
    finding = (
        f"About {mined['rows_kept'] / mined['rows']:.2%} of the pool gets the label {mined['label']}: "
        f"{mined['rows_kept']:,} of {mined['rows']:,} sampled units. Of the {mined['examples']:,} examples, "
        f"{mined['examples_kept']:,} pass that cut when each is left out."
    )
    warning = None
    if 2 * mined["examples_kept"] < mined["examples"] or 2 * mined["rows_kept"] > mined["rows"]:
        warning = "The examples hardly stand out from the pool. Add more, or keep to ones on a single topic."
    headings = {"best": "Best", "last_kept": "Last kept", "first_dropped": "First dropped"}
    return NgramFindings(
        [finding, speed], warning, [], {title: mined[key] for key, title in headings.items()}
    )


def _cascade_warning(cascade: Mapping[str, Any] | None) -> str | None:
    is_slow = cascade and cascade["passed_on"] > _MOSTLY_PASSED_ON
    return "Most rows of this pool need the teacher, so the cascade saves little." if is_slow else None


def _worst(figures: Mapping[str, Any]) -> float:
    return min(figures["recall"] or 0, figures["precision"] or 0)


def _rate(megabytes: float) -> str:
    return f"{megabytes:,.0f}" if megabytes >= 10 else f"{megabytes:.2g}"
