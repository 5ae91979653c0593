"""Draws the report's plots of scores, of drift in the silver, and of predicted numbers against the gold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from propray import metrics
from propray.analysis.study import Arm, Study, describe_setting, stored_predictions
from propray.analysis.svg import COLOURS, GREY, Plot, as_image, new_figure, wrap_label
from propray.analysis.verdict import Gain

# An axis fitted to nearly equal scores would draw noise as a steep line.
_MIN_Y_RANGE_POINTS = 2
_MAX_DOTS = 1500


@dataclass(frozen=True)
class _Axis:
    key: str
    title: str
    place: Callable[[Arm], tuple[float, str] | None]
    """A function that returns an arm's sort key and tick label, or None if it is not on this axis."""


def score_plots(study: Study, gains: Mapping[Arm, Gain]) -> list[Plot]:
    """Plot the score against ratio, silver size and iteration, and against all else that the sweep varied."""
    silver_by_arm = {arm: arm.members[0].entry["silver"] for arm in gains}
    shares = {silver["ratio"]: arm.silver_share for arm, silver in silver_by_arm.items()}
    ratios = {arm: (shares[silver["ratio"]], silver["ratio"]) for arm, silver in silver_by_arm.items()}
    sizes = {arm: _numeric_tick(silver["rows"]) for arm, silver in silver_by_arm.items()}
    student_axes = [
        _Axis("method.ratio", "ratio", ratios.get),
        _Axis("method.silver_size", "silver size", sizes.get),
        _Axis("method.iterations", "iteration", lambda arm: _numeric_tick(arm.iteration)),
    ]
    student_keys = {axis.key for axis in student_axes}
    swept_axes = [
        _swept_axis(key, values) for key, values in study.factors.items() if key not in student_keys
    ]
    axes = student_axes + swept_axes if gains else swept_axes
    return [plot for axis in axes if (plot := _score_plot(study, gains, axis))]


def drift_plot(study: Study, students: Sequence[Arm]) -> Plot:
    """Plot the share of the silver that each iteration's teacher marked, or assigned to one label.

    That is the positive class, or else the label whose share has moved furthest from the gold's.
    """
    scores = students[0].members[0].entry[study.picking_split]
    supports = {name: figures["support"] for name, figures in scores["labels"].items()}
    unit, last = "rows" if "rows" in scores else "spans", students[-1].members[0].entry["silver"]

    def gap(name: str) -> float:
        return abs(last["labels"].get(name, 0) / max(1, last[unit]) - supports[name] / scores[unit])

    label = None if "marked" in scores else scores.get("positive") or max(supports, key=gap)

    def share(silver: Mapping[str, Any]) -> float:
        return 100 * (silver["labels"].get(label, 0) / max(1, silver[unit]) if label else silver["marked"])

    series: dict[str, list[Arm]] = {}
    for arm in students:
        name = filter(None, [describe_setting(arm.setting), arm.members[0].entry["variant"]])
        series.setdefault(", ".join(name), []).append(arm)
    shown, note = _best_series(series, study.picking_split)
    iterations = range(1, 1 + max(arm.iteration for arm in students))
    with new_figure() as figure:
        plot = figure.axes[0]
        for number, arms in enumerate(shown.values()):
            xs = [arm.iteration - 1 + _x_offset(number, len(shown)) for arm in arms]
            marked = [[share(member.entry["silver"]) for member in arm.members] for arm in arms]
            _draw_series(plot, xs, marked, COLOURS[number])
        gold = 100 * (supports.get(label, 0) / scores[unit] if label else scores["gold_marked"])
        line = plot.axhline(gold, color=GREY, linestyle="--", linewidth=1)
        plot.set(xlabel="tagged by", ylabel=f"% of the {unit}" if label else "% of the text marked")
        plot.set_ylim(0, 1.1 * plot.get_ylim()[1])
        ticks = [f"student {number - 1}" if number > 1 else "teacher" for number in iterations]
        title = f"Share of the silver labelled {label}" if label else "Share of the silver marked"
        return Plot(title, _finish_image(figure, ticks, shown, {f"{study.picking_split}'s gold": line}), note)


def prediction_plot(study: Study, arm: Arm | None = None) -> Plot:
    """Plot the numbers that a regression model predicted against the gold's. By default it is the best."""
    arm = arm or max(study.arms, key=lambda arm: arm.merit(study.picking_split))
    member = arm.members[0]
    cell = next(cell for cell in study.cells if any(one is member for one in cell.members))
    predicted, gold = (
        metrics.scores_of(stored_predictions(cell, model, study.split))
        for model in (member.entry["name"], None)
    )
    stride = -(-len(gold) // _MAX_DOTS)
    with new_figure() as figure:
        plot = figure.axes[0]
        plot.plot(predicted[::stride], gold[::stride], ".", color=COLOURS[0], alpha=0.3)
        plot.axline((predicted.mean(), predicted.mean()), slope=1, color=GREY, linestyle="--", linewidth=1)
        plot.set(xlabel="predicted score", ylabel=f"gold score on {study.split}")
        note = "Each dot is a row, and the dashed line marks exact predictions."
        return Plot(f"Predictions of {arm.label}", as_image(figure), note)


def _numeric_tick(number: int) -> tuple[float, str]:
    return number, f"{number:,}"


def _swept_axis(key: str, values: list[str]) -> _Axis:
    def place(arm: Arm) -> tuple[float, str] | None:
        return (values.index(arm.setting[key]), arm.setting[key]) if key in arm.setting else None

    return _Axis(key, key, place)


def _score_plot(study: Study, gains: Mapping[Arm, Gain], axis: _Axis) -> Plot | None:
    title, by_iteration = f"Score against {axis.title}", axis.key == "method.iterations"
    subjects = [arm for arm in study.arms if arm in gains or (arm.stands_alone and not by_iteration)]
    places = {arm: place for arm in subjects if (place := axis.place(arm))}
    many_iterations = len({arm.iteration for arm in gains}) > 1
    series: dict[str, list[Arm]] = {}
    for arm in sorted(places, key=places.__getitem__):
        other_settings = {
            key: value for key, value in arm.setting.items() if key not in (axis.key, "method.iterations")
        }
        model = arm.model if many_iterations and not by_iteration else arm.members[0].entry["variant"]
        name = [describe_setting(other_settings), model]
        series.setdefault(", ".join(filter(None, name)), []).append(arm)
    if by_iteration:
        for arms in series.values():
            teacher = arms[0].rivals[0]
            arms.insert(0, teacher)
            places[teacher] = (0, "0 (teacher)")
    ticks = sorted(set(places.values()))
    # For a single run, a table says more than a line between two points.
    if len(ticks) < (2 if len(study.cells) > 1 else 3):
        return None

    shown, note = _best_series(series, study.picking_split)
    factor = 100 if metrics.in_points(study.metric) else 1
    with new_figure() as figure:
        plot = figure.axes[0]
        for number, arms in enumerate(shown.values()):
            colour = COLOURS[number]
            xs = [ticks.index(places[arm]) + _x_offset(number, len(shown)) for arm in arms]
            _draw_series(
                plot, xs, [[factor * score for score in arm.scores(study.split)] for arm in arms], colour
            )
            for x, gain in ((x, gains[arm]) for x, arm in zip(xs, arms, strict=True) if arm in gains):
                if gain.spread:
                    middle = factor * gain.subject.mean(study.split)
                    plot.errorbar(x, middle, factor * gain.margin, color=colour, capsize=4, linewidth=1.2)
                plot.plot(x, factor * gain.against.mean(study.split), **_gold_marker_style(colour))
        plot.set(xlabel=f"{axis.title} (gold:silver)" if axis.key == "method.ratio" else axis.title)
        _set_score_axis(plot, study)
        rival = "no silver" if any(gain.against.needs_no_gold for gain in gains.values()) else "gold alone"
        extra_legend = {rival: Line2D([], [], **_gold_marker_style(GREY))} if gains else {}
        return Plot(title, _finish_image(figure, [tick for _, tick in ticks], shown, extra_legend), note)


def _set_score_axis(plot: Any, study: Study) -> None:
    (low, high), name = plot.get_ylim(), f"{study.split} {metrics.title(study.metric)}"
    if not metrics.in_points(study.metric):
        margin = max(0, _MIN_Y_RANGE_POINTS / 100 * high - (high - low)) / 2
        plot.set(ylabel=f"{name}, lower is better", ylim=(max(0, low - margin), high + margin))
        return
    margin = max(0, _MIN_Y_RANGE_POINTS - (high - low)) / 2
    # An interval may reach past the scores that are possible. Half a point more keeps a dot whole.
    lowest = -100.5 if study.metric == "spearman" else -0.5
    plot.set(ylabel=f"{name}, points", ylim=(max(lowest, low - margin), min(100.5, high + margin)))


def _gold_marker_style(colour: str) -> dict[str, Any]:
    return {"marker": "s", "markersize": 8, "markerfacecolor": "none", "linestyle": "", "color": colour}


def _best_series(series: Mapping[str, list[Arm]], split: str) -> tuple[dict[str, list[Arm]], str]:
    """Return the series that did best on the split, one per colour, and a note if any were left out."""
    best = sorted(series, key=lambda name: -max(arm.merit(split) for arm in series[name]))[: len(COLOURS)]
    note = (
        f"The {len(best)} of {len(series)} lines that did best on {split}." if len(best) < len(series) else ""
    )
    return {name: arms for name, arms in series.items() if name in best}, note


def _x_offset(number: int, count: int) -> float:
    """Return a small horizontal shift that keeps the points of `count` series from overlapping."""
    return 0.08 * (number - (count - 1) / 2)


def _draw_series(plot: Any, xs: Sequence[float], values: Sequence[Sequence[float]], colour: str) -> None:
    """Draw a line through the means, and a faint dot for each seed."""
    plot.plot(xs, list(map(fmean, values)), color=colour, marker="o", linewidth=1.2)
    for x, seed_values in zip(xs, values, strict=True):
        plot.plot([x + 0.025] * len(seed_values), seed_values, ".", color=colour, alpha=0.4)


def _finish_image(
    figure: Figure, ticks: Sequence[str], series: Mapping[str, Any], extra_legend: Mapping[str, Any]
) -> str:
    """Add the ticks and the legend, and return the figure as an image."""
    plot = figure.axes[0]
    plot.set_xticks(range(len(ticks)), [wrap_label(tick, max(6, 70 // len(ticks))) for tick in ticks])
    plot.set_xlim(-0.5, len(ticks) - 0.5)
    lines = [Line2D([], [], color=colour, marker="o") for colour in COLOURS[: len(series)]]
    names = [*(wrap_label(name or "mean", 28) for name in series), *extra_legend]
    figure.legend(
        [*lines, *extra_legend.values()], names, loc="outside right upper", frameon=False, fontsize=9
    )
    return as_image(figure)
