"""Draws the plots of one model: what its thresholds keep, and whether its scores mean what they say."""

from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import PercentFormatter

from propray.analysis.intervals import proportion_interval
from propray.analysis.svg import COLOURS, GREY, HALF_WIDTH, Plot, as_image, new_figure
from propray.analysis.tradeoff import MIN_KEPT, Point, Ranking

_MAX_POINTS = 300
_BINS = 10
_MIN_IN_BIN = 5


def tradeoff_plot(ranking: Ranking, points: Sequence[Point]) -> Plot:
    counts, precisions, recalls = ranking.curve()
    first = min(np.searchsorted(counts, min(MIN_KEPT, counts[-1] // 10)), len(counts) - 1)
    shown = np.unique(np.linspace(first, len(counts) - 1, _MAX_POINTS).astype(int))
    precision, recall = ranking.measures
    with new_figure(width=HALF_WIDTH) as figure:
        plot = figure.axes[0]
        plot.plot(recalls[shown], precisions[shown], color=COLOURS[0])
        plot.plot([one.recall for one in points], [one.precision for one in points], "o", color=COLOURS[1])
        plot.set(xlabel=recall, ylabel=precision, xlim=(0, 1.02))
        plot.set_ylim(max(0, min(0.8, precisions[shown].min() - 0.05)), 1.01)
        for axis in (plot.xaxis, plot.yaxis):
            axis.set_major_formatter(PercentFormatter(1, 0))
        plot.locator_params(steps=[1, 2, 5, 10])
        title = f"{precision.capitalize()} against {recall}"
        return Plot(title, as_image(figure), "The dots are the thresholds in the table.")


def reliability_plot(ranking: Ranking) -> Plot:
    bins = np.minimum(ranking.scores * _BINS, _BINS - 1).astype(int)
    groups = [bins == one for one in np.unique(bins) if (bins == one).sum() >= _MIN_IN_BIN] or [bins >= 0]
    claimed = np.array([ranking.scores[group].mean() for group in groups])
    right = np.array([ranking.counts[group, 0].sum() / ranking.counts[group, 1].sum() for group in groups])
    sizes = np.array([group.sum() for group in groups])
    bounds = np.array([proportion_interval(*pair) for pair in zip(right, sizes, strict=True)])
    with new_figure(width=HALF_WIDTH) as figure:
        plot = figure.axes[0]
        plot.axline((0, 0), slope=1, color=GREY, linestyle="--", linewidth=1)
        plot.errorbar(claimed, right, np.abs(bounds.T - right), color=COLOURS[0], marker="o", elinewidth=0.8)
        ylabel = "rows of the class" if ranking.own_threshold else "right"
        plot.set(xlabel="the model's score", ylabel=ylabel, xlim=(0, 1.02), ylim=(0, 1.02))
        plot.yaxis.set_major_formatter(PercentFormatter(1, 0))
        # The many rows that plainly lack a rare class would hide how far off the others are.
        weights = sizes * (claimed + right if ranking.own_threshold else 1)
        gap = np.average(np.abs(claimed - right), weights=weights)
        note = f"Scores that can be read as probabilities lie on the dashed line. These are {100 * gap:.0f} "
        return Plot("Reliability", as_image(figure), note + "points from it on average.")
