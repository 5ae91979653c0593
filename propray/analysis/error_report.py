"""Where a model fails: by label, by shallow feature, by confusion and by example."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from propray.analysis.error_features import FEWEST_ITEMS, worsening_features
from propray.analysis.excerpts import excerpt
from propray.analysis.outcomes import Outcome, Outcomes, outcomes_of
from propray.analysis.pages import write_page
from propray.analysis.study import read_study, stored_predictions
from propray.analysis.svg import Plot, as_image, drawing, fitted
from propray.errors import ConfigError, DataError, suggest
from propray.paths import AnyPath
from propray.records import Record
from propray.results.result import RESULT

NOTHING = "(nothing)"
_UNLABELLED = "(no label)"
_FEATURES_SHOWN = 15
_MOST_LABELS_DRAWN = 20
_EXAMPLES = 5
_CONFUSIONS_SHOWN = 6
_CONTEXT = 200


def analyze_errors(
    predicted: Sequence[Record], gold: Sequence[Record], name: str, page: AnyPath
) -> dict[str, Any]:
    outcomes = outcomes_of(predicted, gold)
    if not outcomes.gold:
        raise DataError("The gold holds no spans or labels. Name a labelled file, or its --label-column.")
    by_label: dict[str, list[Outcome]] = {}
    for outcome in outcomes.gold:
        by_label.setdefault(outcome.label or _UNLABELLED, []).append(outcome)
    features = worsening_features({"gold": outcomes.gold, "predicted": outcomes.predicted})
    confusion = _confusion(outcomes)
    result = {
        "task": outcomes.task.name,
        "overall": _found(outcomes.gold),
        "labels": {
            label: _found(by_label[label]) for label in sorted(by_label, key=lambda n: -len(by_label[n]))
        },
        "predicted": _found(outcomes.predicted) if outcomes.predicted else None,
        "features_tried": len(features),
        "features": [own for own in features if own["with"] < own["without"]][:_FEATURES_SHOWN],
        "confusion": confusion,
        "output": str(page),
    }
    write_page(
        page,
        "errors",
        **result,
        name=name,
        task_info=outcomes.task,
        fewest=FEWEST_ITEMS,
        matrix=confusion and _matrix(confusion),
        examples=_examples(outcomes),
    )
    return result


def of_run(folder: AnyPath, split: str | None) -> tuple[list[Record], list[Record]]:
    """The stored predictions of a run's result, and their gold."""
    if not (folder / RESULT).is_file():
        raise ConfigError(
            f"{folder} is not the output of a run. Name one, or a sweep's cell, or add the gold."
        )
    (cell,) = read_study(folder).cells
    splits = [own for own in ("test", "dev") if cell.members[-1].entry[own]]
    if split not in (None, *splits):
        raise ConfigError(f"{folder} has no split {split}. {suggest(str(split), splits)}")
    split = split or splits[0]
    return stored_predictions(cell, cell.kept, split), stored_predictions(cell, None, split)


def _found(outcomes: Sequence[Outcome]) -> dict[str, int]:
    fully, missed = (sum(outcome.share == share for outcome in outcomes) for share in (1, 0))
    return {
        "count": len(outcomes),
        "fully": fully,
        "partly": len(outcomes) - fully - missed,
        "missed": missed,
    }


def _confusion(outcomes: Outcomes) -> dict[str, dict[str, int]]:
    """By gold label, the count of each predicted one. It is empty unless both sides have labels."""
    if not any(outcome.label and outcome.other for outcome in outcomes.gold):
        return {}
    rows: dict[str, Counter[str]] = {}
    for outcome in outcomes.gold:
        rows.setdefault(outcome.label or _UNLABELLED, Counter())[outcome.other or NOTHING] += 1
    return {label: dict(rows[label].most_common()) for label in sorted(rows, key=lambda n: -rows[n].total())}


def _matrix(confusion: Mapping[str, Mapping[str, int]]) -> Plot:
    rows = list(confusion)[:_MOST_LABELS_DRAWN]
    others = {label for row in rows for label in confusion[row]} - set(rows)
    columns = [*rows, *["(other)"] * bool(others - {NOTHING}), *[NOTHING] * (NOTHING in others)]
    table = np.zeros((len(rows), len(columns)))
    for line, row in zip(table, rows, strict=True):
        for label, count in confusion[row].items():
            line[columns.index(label) if label in columns else len(rows)] += count
    table /= table.sum(1, keepdims=True)
    with drawing(2 + 0.36 * len(rows)) as figure:
        plot = figure.axes[0]
        plot.pcolormesh(table, cmap="Blues", vmin=0, vmax=1, edgecolors="white")
        for (row, column), share in np.ndenumerate(table):
            style: Any = {"ha": "center", "va": "center", "color": "white" if share > 0.55 else "black"}
            plot.text(column + 0.5, row + 0.5, f"{100 * share:.0f}" if share else "", size=8, **style)
        names = [fitted(label if len(label) <= 26 else label[:25] + "…", 26) for label in columns]
        plot.set_xticks(np.arange(len(columns)) + 0.5, names, rotation=40, ha="right", size=8)
        plot.set_yticks(np.arange(len(rows)) + 0.5, names[: len(rows)], size=8)
        plot.set(xlabel="predicted", ylabel="gold", ylim=(len(rows), 0))
        plot.grid(False)
        note = f"The {len(rows)} commonest of {len(confusion)} labels." if len(rows) < len(confusion) else ""
        return Plot("Percent of each gold label", as_image(figure), note)


def _examples(outcomes: Outcomes) -> dict[str, dict[str, Any]]:
    """A seeded sample of each kind of error, under its title."""
    kinds: dict[str, list[Outcome]] = {}
    for outcome in outcomes.gold:
        if outcome.share == 0 and outcome.other:
            kinds.setdefault(f"{outcome.label} taken for {outcome.other}", []).append(outcome)
    kinds = {
        **dict(sorted(kinds.items(), key=lambda item: -len(item[1]))[:_CONFUSIONS_SHOWN]),
        "Not found": [outcome for outcome in outcomes.gold if not outcome.seen],
        "Partly found": [outcome for outcome in outcomes.gold if 0 < outcome.share < 1],
        "Predicted where the gold has nothing": [own for own in outcomes.predicted if not own.seen],
    }
    return {
        title: {
            "count": len(own),
            "shown": list(map(_shown, random.Random(0).sample(own, min(len(own), _EXAMPLES)))),
        }
        for title, own in kinds.items()
        if own
    }


def _shown(outcome: Outcome) -> dict[str, Any]:
    spans = [{"start": outcome.span.start, "end": outcome.span.end}] if outcome.span else []
    return {
        "row": outcome.row,
        "pieces": excerpt(outcome.text, spans, _CONTEXT),
        "label": outcome.label,
        "share": outcome.share,
    }
