"""A report on a model's errors: by label, by shallow feature, by confusion and by example."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from propray.analysis.error_features import MIN_ITEMS, worsening_features
from propray.analysis.excerpts import aligned_excerpts, excerpt
from propray.analysis.outcomes import Outcome, Outcomes, outcomes_of
from propray.analysis.pages import write_page
from propray.analysis.study import read_study, stored_predictions
from propray.analysis.svg import Plot, as_image, new_figure, wrap_label
from propray.errors import ConfigError, DataError, suggest
from propray.gold.scores import has_score_column
from propray.paths import AnyPath
from propray.records import Record
from propray.results.result import RESULT

NOTHING = "(nothing)"
_UNLABELLED = "(no label)"
_FEATURES_SHOWN = 15
_MAX_LABELS_DRAWN = 20
_WORST_LABELS_DRAWN = 10
_CONFUSIONS_SHOWN = 6
_CONTEXT_CHARACTERS = 200
_CONTEXT_WHEN_COMPARED = 60


def analyze_errors(
    predicted: Sequence[Record], gold: Sequence[Record], name: str, page: AnyPath, examples: int
) -> dict[str, Any]:
    """Write the error report to `page`, with `name` in its title, and return its figures.

    Labels are sorted by their share of errors. The page shows up to `examples` errors of each kind.
    """
    if has_score_column(predicted) and not any(one.classes or one.spans is not None for one in predicted):
        raise DataError(
            "The predictions are numeric scores, and the error page is for labels and spans. A regression "
            "run's report plots them against the gold, and `propray analyze labels` lists the worst rows."
        )
    outcomes = outcomes_of(predicted, gold)
    if not outcomes.gold:
        raise DataError("The gold holds no spans or labels. Name a labelled file, or its --label-column.")
    by_label: dict[str, list[Outcome]] = {}
    for outcome in outcomes.gold:
        by_label.setdefault(outcome.label or _UNLABELLED, []).append(outcome)
    worst_first = sorted(
        by_label, key=lambda label: (fmean(one.share == 1 for one in by_label[label]), -len(by_label[label]))
    )
    features = worsening_features({"gold": outcomes.gold, "predicted": outcomes.predicted})
    confusion = confusion_of(outcomes)
    harmful_features = [feature for feature in features if feature["with"] < feature["without"]]
    result = {
        "task": outcomes.task.name,
        "overall": _coverage_counts(outcomes.gold),
        "labels": {label: _coverage_counts(by_label[label]) for label in worst_first},
        "predicted": _coverage_counts(outcomes.predicted) if outcomes.predicted else None,
        "features_tried": len(features),
        "features": harmful_features[:_FEATURES_SHOWN],
        "confusion": confusion,
        "output": str(page),
    }
    write_page(
        page,
        "errors",
        **result,
        name=name,
        task_info=outcomes.task,
        min_items=MIN_ITEMS,
        matrix=confusion and _confusion_plot({label: confusion[label] for label in worst_first}),
        examples=_sample_errors(outcomes, examples),
    )
    return result


def read_run_predictions(folder: AnyPath, split: str | None) -> tuple[list[Record], list[Record]]:
    """Return the stored predictions of the model that a run kept, and the gold that they were scored against.

    If `split` is None, use test where the run has it, and otherwise dev.
    """
    if not (folder / RESULT).is_file():
        raise ConfigError(
            f"{folder} is not the output of a run. Name one, or a sweep's cell, or add the gold."
        )
    (cell,) = read_study(folder).cells
    splits = [name for name in ("test", "dev") if cell.members[-1].entry[name]]
    if not splits:
        raise ConfigError(f"{folder} was not scored, so it has no errors. Run it again with data.test set.")
    if split not in (None, *splits):
        raise ConfigError(f"{folder} has no split {split}. {suggest(str(split), splits)}")
    split = split or splits[0]
    return stored_predictions(cell, cell.best_model, split), stored_predictions(cell, None, split)


def _coverage_counts(outcomes: Sequence[Outcome]) -> dict[str, int]:
    """Count the outcomes that the other side matches fully, partly and not at all."""
    fully, missed = (sum(outcome.share == share for outcome in outcomes) for share in (1, 0))
    return {
        "count": len(outcomes),
        "fully": fully,
        "partly": len(outcomes) - fully - missed,
        "missed": missed,
    }


def confusion_of(outcomes: Outcomes) -> dict[str, dict[str, int]]:
    """Count the predicted labels for each gold label. The result is empty unless both sides have labels."""
    if not any(outcome.label and outcome.other for outcome in outcomes.gold):
        return {}
    rows: dict[str, Counter[str]] = {}
    for outcome in outcomes.gold:
        rows.setdefault(outcome.label or _UNLABELLED, Counter())[outcome.other or NOTHING] += 1
    return {
        label: dict(rows[label].most_common())
        for label in sorted(rows, key=lambda label: -rows[label].total())
    }


def _confusion_plot(confusion: Mapping[str, Mapping[str, int]]) -> Plot:
    """Draw the first labels' rows, with further columns for the labels that those are most taken for."""
    rows = list(confusion)[
        : _MAX_LABELS_DRAWN if len(confusion) <= _MAX_LABELS_DRAWN else _WORST_LABELS_DRAWN
    ]
    taken_for = sum((Counter(confusion[row]) for row in rows), Counter[str]())
    others = [label for label, _ in taken_for.most_common() if label not in (*rows, NOTHING)]
    columns = [*rows, *others][:_MAX_LABELS_DRAWN]
    extra_labels, rest = taken_for.keys() - set(columns), len(columns)
    if extra_labels - {NOTHING}:
        columns.append("(other)")
    if NOTHING in extra_labels:
        columns.append(NOTHING)
    table = np.zeros((len(rows), len(columns)))
    for line, row in zip(table, rows, strict=True):
        for label, count in confusion[row].items():
            line[columns.index(label) if label in columns else rest] += count
    table /= table.sum(1, keepdims=True)
    with new_figure(2 + 0.36 * len(rows)) as figure:
        plot = figure.axes[0]
        plot.pcolormesh(table, cmap="Blues", vmin=0, vmax=1, edgecolors="white")
        for (row, column), share in np.ndenumerate(table):
            style: Any = {"ha": "center", "va": "center", "color": "white" if share > 0.55 else "black"}
            plot.text(column + 0.5, row + 0.5, f"{100 * share:.0f}" if share else "", size=8, **style)
        names = [wrap_label(label if len(label) <= 26 else label[:25] + "…", 26) for label in columns]
        plot.set_xticks(np.arange(len(columns)) + 0.5, names, rotation=40, ha="right", size=8)
        plot.set_yticks(np.arange(len(rows)) + 0.5, names[: len(rows)], size=8)
        plot.set(xlabel="predicted", ylabel="gold", ylim=(len(rows), 0))
        plot.grid(False)
        note = f"The {len(rows)} worst of {len(confusion)} labels." if len(rows) < len(confusion) else ""
        return Plot("Percent of each gold label", as_image(figure), note)


def _sample_errors(outcomes: Outcomes, count: int) -> dict[str, dict[str, Any]]:
    """Return the count and a seeded sample of each kind of error, keyed by its title."""
    kinds: dict[str, list[Outcome]] = {}
    for outcome in outcomes.gold:
        if outcome.share == 0 and outcome.other:
            kinds.setdefault(f"{outcome.label} taken for {outcome.other}", []).append(outcome)
    kinds = {
        **dict(sorted(kinds.items(), key=lambda item: -len(item[1]))[:_CONFUSIONS_SHOWN]),
        "Not found": [outcome for outcome in outcomes.gold if not outcome.seen],
        "Partly found": [outcome for outcome in outcomes.gold if 0 < outcome.share < 1],
        "Predicted where the gold has nothing": [
            outcome for outcome in outcomes.predicted if not outcome.seen
        ],
    }
    return {
        title: {
            "count": len(errors),
            "shown": [
                _example_for_page(outcome)
                for outcome in random.Random(0).sample(errors, min(len(errors), count))
            ],
        }
        for title, errors in kinds.items()
        if errors
    }


def _example_for_page(outcome: Outcome) -> dict[str, Any]:
    spans = [{"start": outcome.span.start, "end": outcome.span.end}] if outcome.span else []
    pieces, predicted = excerpt(outcome.text, spans, _CONTEXT_CHARACTERS), None
    if outcome.span and outcome.overlapping:
        versions = [[outcome.span], outcome.overlapping]
        pieces, predicted = aligned_excerpts(outcome.text, versions, _CONTEXT_WHEN_COMPARED)
    return {
        "row": outcome.row,
        "pieces": pieces,
        "predicted": predicted,
        "label": outcome.label,
        "share": outcome.share,
    }
