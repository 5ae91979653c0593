"""The report's plots, each an SVG image in a `data:` address, where no script can run."""

import base64
import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from propray.analysis.study import Arm, Study, described
from propray.analysis.verdict import Gain

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_GREY = "#555555"
_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "propray",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#e6e6e6",
}


@dataclass(frozen=True)
class Plot:
    title: str
    image: str = ""
    note: str = ""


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
    axes += [_swept(key, values) for key, values in study.factors.items() if key not in own]
    return [_score_plot(study, gains, axis) for axis in axes]


def drift_plot(study: Study, students: Sequence[Arm]) -> Plot:
    """How much of the pool each iteration's teacher marked."""
    series: dict[str, list[Arm]] = {}
    for arm in students:
        series.setdefault(described(arm.setting), []).append(arm)
    shown, note = _best_series(series)
    iterations = range(1, 1 + max(arm.iteration for arm in students))
    with _figure() as figure:
        plot = figure.axes[0]
        for number, arms in enumerate(shown.values()):
            xs = [arm.iteration - 1 + _dodge(number, len(shown)) for arm in arms]
            marked = [[100 * member.entry["silver"]["marked"] for member in arm.members] for arm in arms]
            _draw(plot, xs, marked, _COLOURS[number])
        gold = 100 * students[0].members[0].entry["dev"]["gold_marked"]
        line = plot.axhline(gold, color=_GREY, linestyle="--", linewidth=1)
        plot.set(xlabel="tagged by", ylabel="% of the text marked")
        plot.set_ylim(0, 1.1 * plot.get_ylim()[1])
        ticks = [f"student {number - 1}" if number > 1 else "teacher" for number in iterations]
        return Plot("Share of the silver marked", _finish(figure, ticks, shown, {"dev's gold": line}), note)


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
        name = [described(rest), arm.model if several_rounds and not by_iteration else ""]
        series.setdefault(", ".join(filter(None, name)), []).append(arm)
    for arms in series.values() if by_iteration else ():
        arms.insert(0, arms[0].rivals[0])
        places[arms[0]] = (0, "0 (teacher)")
    ticks = sorted(set(places.values()))
    if len(ticks) < 2:
        return Plot(title, note=f"Every student has {ticks[0][1]}." if ticks else "There is no student.")

    shown, note = _best_series(series)
    with _figure() as figure:
        plot = figure.axes[0]
        for number, arms in enumerate(shown.values()):
            colour = _COLOURS[number]
            xs = [ticks.index(places[arm]) + _dodge(number, len(shown)) for arm in arms]
            _draw(plot, xs, [[100 * score for score in arm.scores(study.split)] for arm in arms], colour)
            for x, gain in ((x, gains[arm]) for x, arm in zip(xs, arms, strict=True) if arm in gains):
                if gain.spread:
                    middle = 100 * gain.student.mean(study.split)
                    plot.errorbar(x, middle, 100 * gain.margin, color=colour, capsize=4, linewidth=1.2)
                plot.plot(x, 100 * gain.against.mean(study.split), **_gold_mark(colour))
        plot.set(xlabel=axis.title + " (gold:silver)" * (axis.key == "method.ratio"))
        plot.set(ylabel=f"{study.split} F1, points")
        extra = {"gold alone": Line2D([], [], **_gold_mark(_GREY))} if gains else {}
        return Plot(title, _finish(figure, [tick for _, tick in ticks], shown, extra), note)


def _gold_mark(colour: str) -> dict[str, Any]:
    return {"marker": "s", "markersize": 8, "markerfacecolor": "none", "linestyle": "", "color": colour}


def _best_series(series: Mapping[str, list[Arm]]) -> tuple[dict[str, list[Arm]], str]:
    best = sorted(series, key=lambda name: -max(arm.mean("dev") for arm in series[name]))[: len(_COLOURS)]
    note = f"The {len(best)} of {len(series)} lines that did best on dev." if len(best) < len(series) else ""
    return {name: arms for name, arms in series.items() if name in best}, note


def _dodge(number: int, count: int) -> float:
    return 0.08 * (number - (count - 1) / 2)


def _draw(plot: Any, xs: Sequence[float], values: Sequence[Sequence[float]], colour: str) -> None:
    """A line through the means, and a faint dot for each seed."""
    plot.plot(xs, list(map(fmean, values)), color=colour, marker="o", linewidth=1.2)
    for x, own in zip(xs, values, strict=True):
        plot.plot([x + 0.025] * len(own), own, ".", color=colour, alpha=0.4)


@contextmanager
def _figure() -> Iterator[Figure]:
    # The browser draws the text, so a glyph that matplotlib's own font lacks is no cause for a warning.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
        figure = Figure((8.5, 3.6), layout="constrained")
        figure.add_subplot()
        yield figure


def _finish(figure: Figure, ticks: Sequence[str], series: Mapping[str, Any], extra: Mapping[str, Any]) -> str:
    plot = figure.axes[0]
    plot.set_xticks(range(len(ticks)), [_fitted(tick, max(6, 70 // len(ticks))) for tick in ticks])
    plot.set_xlim(-0.5, len(ticks) - 0.5)
    lines = [Line2D([], [], color=colour, marker="o") for colour in _COLOURS[: len(series)]]
    names = [*(_fitted(name or "mean over seeds", 28) for name in series), *extra]
    figure.legend([*lines, *extra.values()], names, loc="outside right upper", frameon=False, fontsize=9)
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _fitted(text: str, width: int) -> str:
    # XML has no place for control characters.
    return textwrap.fill("".join(filter(str.isprintable, text)), width, max_lines=3, placeholder="…")
