"""Writes the page of an audit."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from propray.analysis.excerpts import excerpt
from propray.analysis.pages import write_page
from propray.analysis.svg import COLOURS, GREY, Plot, as_image, new_figure
from propray.audit import findings
from propray.audit.design import KEPT
from propray.audit.scoring import Judged
from propray.paths import AnyPath

_ROWS_SHOWN = 8
_CONTEXT_CHARACTERS = 120


def write_audit_page(page: AnyPath, name: str, result: Mapping[str, Any], judged: Sequence[Judged]) -> None:
    found = {cut["kept"]: cut for cut in (*result["other_cuts"], result["at_cut"], result) if cut}
    cuts = [found[size] for size in sorted(found)]
    ranked = sorted(judged, key=lambda one: -one.place.bin)
    mistakes = {"Kept, but wrong": [one for one in ranked if one.place.side == KEPT and not one.is_yes]}
    if not result["accuracy"]:
        mistakes["Dropped, but wanted"] = [
            one for one in ranked[::-1] if one.place.side != KEPT and one.is_yes
        ]
    write_page(
        page,
        "audit",
        name=name,
        result=result,
        measure=findings.measure_of(result),
        share=findings.shown_share,
        interval=findings.shown_interval,
        quoted=shlex.quote,
        advice=findings.describe_cut(result),
        caveats=findings.caveats_of(result),
        cuts=cuts,
        plot=_cuts_plot(cuts, result),
        mistakes={
            title: (
                len(rows),
                [(one, excerpt(one.row.text, [], _CONTEXT_CHARACTERS)) for one in rows[:_ROWS_SHOWN]],
            )
            for title, rows in mistakes.items()
            if rows
        },
    )


def _cuts_plot(cuts: Sequence[Mapping[str, Any]], result: Mapping[str, Any]) -> Plot | None:
    cuts, measure = (
        [cut for cut in cuts if cut["precision"]["estimate"] is not None],
        findings.measure_of(result),
    )
    if len(cuts) < 3:
        return None
    sizes = [cut["kept"] for cut in cuts]
    with new_figure() as figure:
        plot = figure.axes[0]
        for key, name, colour in (("precision", measure, COLOURS[0]), ("recall", "recall", COLOURS[1])):
            if result[key]:
                estimates, lows, highs = (
                    [cut[key][one] for cut in cuts] for one in ("estimate", "low", "high")
                )
                plot.plot(sizes, estimates, color=colour, marker="o", label=name)
                plot.fill_between(sizes, lows, highs, color=colour, alpha=0.15, linewidth=0)
        plot.axvline(result["kept"], color=GREY, linewidth=1, label="audited cut")
        if result["min_precision"]:
            plot.axhline(result["min_precision"], color=GREY, linestyle="--", linewidth=1, label="wanted")
        plot.set(xlabel="rows kept", ylim=(max(0, plot.get_ylim()[0]), 1.01))
        plot.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        plot.yaxis.set_major_formatter(PercentFormatter(1, 0))
        plot.locator_params(steps=[1, 2, 5, 10])
        figure.legend(loc="outside right upper", frameon=False, fontsize=9)
        return Plot(
            f"{measure.capitalize()} as the cut widens", as_image(figure), "A band is a 95% interval."
        )
