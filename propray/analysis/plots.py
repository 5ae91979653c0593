"""The report's plots."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from propray import metrics
from propray.analysis.study import Arm, Study, described
from propray.analysis.svg import COLOURS, GREY, Plot, as_image, drawing, fitted
from propray.analysis.verdict import Gain

# An axis fitted to nearly equal scores would draw noise as a steep line.
_LEAST_POINTS_SHOWN = 2


@dataclass(frozen=True)
class _Axis:
    key: str
    title: str
    place: Callable[[Arm], tuple[float, str] | None]
    """An arm's order and tick, if it has a place on this axis."""


def score_plots(study: Study, gains: Mapping[Arm, Gain]) -> list[Plot]:
    """Against ratio, silver size and iteration, and against whatever else the sweep varied."""
    silver = {arm: arm.members[0].entry["silver"] for arm in gains}
    shares = {own["ratio"]: arm.silver_share for arm, own in silver.items()}
    ratios = {arm: (shares[own["ratio"]], own["ratio"]) for arm, own in silver.items()}
    sizes = {arm: _numbered(own["rows"]) for arm, own in silver.items()}
    axes = [
        _Axis("method.ratio", "ratio", ratios.get),
        _Axis("method.silver_size", "silver size", sizes.get),
        _Axis("method.iterations", "iteration", lambda arm: _numbered(arm.iteration)),
    ]
    own = {axis.key for axis in axes}
    axes = axes * bool(gains) + [
        _swept(key, values) for key, values in study.factors.items() if key not in own
    ]
    return [_score_plot(study, gains, axis) for axis in axes]


def drift_plot(study: Study, students: Sequence[Arm]) -> Plot:
    """How much of the pool each iteration's teacher marked, or gave one label."""
    dev = students[0].members[0].entry["dev"]
    supports = {name: own["support"] for name, own in dev["labels"].items()}
    label = None if "marked" in dev else dev.get("positive") or max(supports, key=supports.__getitem__)
    items = "rows" if "rows" in dev else "spans"

    def share(silver: Mapping[str, Any]) -> float:
        return 100 * (silver["labels"].get(label, 0) / max(1, silver[items]) if label else silver["marked"])

    series: dict[str, list[Arm]] = {}
    for arm in students:
        name = filter(None, [described(arm.setting), arm.members[0].entry["variant"]])
        series.setdefault(", ".join(name), []).append(arm)
    shown, note = _best_series(series)
    iterations = range(1, 1 + max(arm.iteration for arm in students))
    with drawing() as figure:
        plot = figure.axes[0]
        for number, arms in enumerate(shown.values()):
            xs = [arm.iteration - 1 + _dodge(number, len(shown)) for arm in arms]
            marked = [[share(member.entry["silver"]) for member in arm.members] for arm in arms]
            _draw(plot, xs, marked, COLOURS[number])
        gold = 100 * (supports.get(label, 0) / dev[items] if label else dev["gold_marked"])
        line = plot.axhline(gold, color=GREY, linestyle="--", linewidth=1)
        plot.set(xlabel="tagged by", ylabel=f"% of the {items}" if label else "% of the text marked")
        plot.set_ylim(0, 1.1 * plot.get_ylim()[1])
        ticks = [f"student {number - 1}" if number > 1 else "teacher" for number in iterations]
        title = f"Share of the silver labelled {label}" if label else "Share of the silver marked"
        return Plot(title, _finish(figure, ticks, shown, {"dev's gold": line}), note)


def _numbered(number: int) -> tuple[float, str]:
    return number, f"{number:,}"


def _swept(key: str, values: list[str]) -> _Axis:
    def place(arm: Arm) -> tuple[float, str] | None:
        return (values.index(arm.setting[key]), arm.setting[key]) if key in arm.setting else None

    return _Axis(key, key, place)


def _score_plot(study: Study, gains: Mapping[Arm, Gain], axis: _Axis) -> Plot:
    title, by_iteration = f"Score against {axis.title}", axis.key == "method.iterations"
    subjects = [arm for arm in study.arms if arm in gains or (arm.stands_alone and not by_iteration)]
    places = {arm: place for arm in subjects if (place := axis.place(arm))}
    several_rounds = len({arm.iteration for arm in gains}) > 1
    series: dict[str, list[Arm]] = {}
    for arm in sorted(places, key=places.__getitem__):
        rest = {
            key: value for key, value in arm.setting.items() if key not in (axis.key, "method.iterations")
        }
        model = arm.model if several_rounds and not by_iteration else arm.members[0].entry["variant"]
        name = [described(rest), model]
        series.setdefault(", ".join(filter(None, name)), []).append(arm)
    for arms in series.values() if by_iteration else ():
        arms.insert(0, arms[0].rivals[0])
        places[arms[0]] = (0, "0 (teacher)")
    ticks = sorted(set(places.values()))
    if len(ticks) < 2:
        return Plot(title, note=f"Every student has {ticks[0][1]}." if ticks else "There is no student.")

    shown, note = _best_series(series)
    with drawing() as figure:
        plot = figure.axes[0]
        for number, arms in enumerate(shown.values()):
            colour = COLOURS[number]
            xs = [ticks.index(places[arm]) + _dodge(number, len(shown)) for arm in arms]
            _draw(plot, xs, [[100 * score for score in arm.scores(study.split)] for arm in arms], colour)
            for x, gain in ((x, gains[arm]) for x, arm in zip(xs, arms, strict=True) if arm in gains):
                if gain.spread:
                    middle = 100 * gain.subject.mean(study.split)
                    plot.errorbar(x, middle, 100 * gain.margin, color=colour, capsize=4, linewidth=1.2)
                plot.plot(x, 100 * gain.against.mean(study.split), **_gold_mark(colour))
        plot.set(xlabel=axis.title + " (gold:silver)" * (axis.key == "method.ratio"))
        plot.set(ylabel=f"{study.split} {metrics.title(study.metric)}, points")
        low, high = plot.get_ylim()
        margin = max(0, _LEAST_POINTS_SHOWN - (high - low)) / 2
        # An interval may reach past the scores that are possible. Half a point more keeps a dot whole.
        plot.set_ylim(max(-0.5, low - margin), min(100.5, high + margin))
        extra = {"gold alone": Line2D([], [], **_gold_mark(GREY))} if gains else {}
        return Plot(title, _finish(figure, [tick for _, tick in ticks], shown, extra), note)


def _gold_mark(colour: str) -> dict[str, Any]:
    return {"marker": "s", "markersize": 8, "markerfacecolor": "none", "linestyle": "", "color": colour}


def _best_series(series: Mapping[str, list[Arm]]) -> tuple[dict[str, list[Arm]], str]:
    best = sorted(series, key=lambda name: -max(arm.mean("dev") for arm in series[name]))[: len(COLOURS)]
    note = f"The {len(best)} of {len(series)} lines that did best on dev." if len(best) < len(series) else ""
    return {name: arms for name, arms in series.items() if name in best}, note


def _dodge(number: int, count: int) -> float:
    return 0.08 * (number - (count - 1) / 2)


def _draw(plot: Any, xs: Sequence[float], values: Sequence[Sequence[float]], colour: str) -> None:
    """A line through the means, and a faint dot for each seed."""
    plot.plot(xs, list(map(fmean, values)), color=colour, marker="o", linewidth=1.2)
    for x, own in zip(xs, values, strict=True):
        plot.plot([x + 0.025] * len(own), own, ".", color=colour, alpha=0.4)


def _finish(figure: Figure, ticks: Sequence[str], series: Mapping[str, Any], extra: Mapping[str, Any]) -> str:
    plot = figure.axes[0]
    plot.set_xticks(range(len(ticks)), [fitted(tick, max(6, 70 // len(ticks))) for tick in ticks])
    plot.set_xlim(-0.5, len(ticks) - 0.5)
    lines = [Line2D([], [], color=colour, marker="o") for colour in COLOURS[: len(series)]]
    names = [*(fitted(name or "mean", 28) for name in series), *extra]
    figure.legend([*lines, *extra.values()], names, loc="outside right upper", frameon=False, fontsize=9)
    return as_image(figure)
