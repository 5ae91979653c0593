"""One page and one CSV on a run or a sweep."""

from collections.abc import Iterator, Mapping
from typing import Any

import jinja2

from propray.analysis import plots
from propray.analysis.sheet import as_csv, cost
from propray.analysis.study import Arm, Cell, Study, read_study
from propray.analysis.verdict import Gain, gains_of, verdict_of
from propray.controller.result import REPORTS
from propray.paths import Place
from propray.store.files import committing

_CONTEXT = 300
"""Characters of a long sample that are shown on each side of its first span's start."""


def write_report(folder: Place) -> dict[str, Any]:
    """Gives the `verdict`, the figures of the `settings` as fractions, and the `files` written."""
    study = read_study(folder)
    gains = gains_of(study)
    verdict = verdict_of(study, gains)
    settings = [_summary(arm, gains.get(arm)) for arm in study.arms]
    picked = verdict.gain.student if verdict.gain else None
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("propray.analysis", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    page = pages.get_template("report.html.jinja").render(
        study=study,
        verdict=verdict,
        rows=list(zip(study.arms, settings, strict=True)),
        picked=picked,
        comparisons=len(gains),
        scores=plots.score_plots(study, gains) if study.arms else [],
        drift=plots.drift_plot(study, list(gains)) if gains else None,
        costs=list(map(_cost_of, study.cells)),
        distinct_seconds=_distinct_training_seconds(study),
        samples=[list(_pieces(record)) for record in picked.members[0].evidence["silver"]] if picked else [],
    )
    files = [folder / name for name in REPORTS]
    for file, content in zip(files, (page, as_csv(study, gains)), strict=True):
        with committing(file) as draft:
            draft.write_bytes(content.encode())
    return {
        "verdict": {
            "answer": verdict.answer,
            "sentence": verdict.sentence,
            "setting": picked and picked.setting,
            "iteration": picked and picked.iteration,
            **_figures(verdict.gain),
        },
        "settings": settings,
        "files": list(map(str, files)),
    }


def _figures(gain: Gain | None) -> dict[str, Any]:
    return {
        "against": gain and gain.against.role,
        "gain": gain and gain.mean,
        "low": gain and gain.low,
        "high": gain and gain.high,
    }


def _summary(arm: Arm, gain: Gain | None) -> dict[str, Any]:
    return {
        "label": arm.label,
        "seeds": len(arm.members),
        "dev": arm.mean("dev"),
        "test": arm.mean("test") if arm.members[0].entry["test"] else None,
        **_figures(gain),
    }


def _cost_of(cell: Cell) -> dict[str, Any]:
    seconds = dict.fromkeys(("teacher", "tagging", "student", "control"), 0.0)
    # A control as long as the teacher is the teacher.
    for member in {member.entry["model"]: member for member in reversed(cell.members)}.values():
        own = cost(member)
        seconds[member.role] += own["training_seconds"]
        seconds["tagging"] += own["tagging_seconds"]
    students = [member.entry for member in cell.members if member.role == "student"]
    return {
        "name": cell.name,
        "rows": sum(entry["silver"]["rows"] for entry in students),
        "steps": sum(entry["training"]["steps"] for entry in students),
        "seconds": [*seconds.values(), sum(seconds.values())],
    }


def _distinct_training_seconds(study: Study) -> float:
    members = {member.entry["model"]: member for cell in study.cells for member in cell.members}
    return sum(cost(member)["training_seconds"] for member in members.values())


def _pieces(record: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any] | None]]:
    """The text in stretches, each with the span that it is, if any."""
    text, spans = record["text"], record["spans"]
    position = max(0, spans[0]["start"] - _CONTEXT)
    stop = min(len(text), spans[0]["start"] + _CONTEXT)
    yield "…" * (position > 0), None
    for span in spans:
        if position <= span["start"] < stop:
            yield text[position : span["start"]], None
            position = min(span["end"], stop)
            yield text[span["start"] : position], span
    yield text[position:stop] + "…" * (stop < len(text)), None
