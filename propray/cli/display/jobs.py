"""Formats the results of `tag`, `status`, `submit` and `clean`."""

import shlex
from datetime import datetime

from propray.cli.display.text import Figures, table
from propray.errors import counted
from propray.progress import short_path

_MUCH_UNFAMILIAR = 0.2


def tagged(totals: Figures) -> str:
    summary = f": {counted(totals['spans'], 'span')}, {totals['marked']:.1%} of the text marked"
    if totals["labels"] and not totals["spans"]:
        commonest = sorted(totals["labels"].items(), key=lambda label_count: -label_count[1])
        summary = ": " + ", ".join(f"{count:,} {label}" for label, count in commonest[:5])
        if len(commonest) > 5:
            summary += ", …"
    elif not totals["spans"] and totals.get("distribution"):
        summary = ""
    output, rows = short_path(totals["output"]), totals["rows"]
    text = f"{counted(rows, 'row')} in {output}{summary}, in {totals['precision']}."
    if totals.get("dropped"):
        lowest = (
            "" if totals["threshold"] is None else f" The lowest kept score is {_score(totals['threshold'])}."
        )
        kept, share = totals["kept"], f"({totals['kept'] / rows:.1%})"
        text = (
            f"{counted(rows, 'row')} tagged{summary}, in {totals['precision']}.\n"
            f"{counted(kept, f'row {share} is', f'rows {share} are')} kept in {output}, and "
            f"{totals['dropped']:,} dropped.{lowest}"
        )
    if rate := totals.get("rows_per_second"):
        megabytes = totals["megabytes_per_second"]
        text += f"\nThe rate was {_rate(rate)} rows and {_rate(megabytes)} MB of text a second."
    if (unfamiliar := totals.get("unfamiliar", 0)) > _MUCH_UNFAMILIAR * rows:
        text += (
            f"\n{unfamiliar / rows:.0%} of the rows are unlike the gold, and may belong to no class. "
            "Their confidence is low, so a filter such as --keep 'confidence>0.5' leaves them out."
        )
    if passed_on := totals.get("passed_on"):
        text += f"\nThe student passed {passed_on / rows:.1%} of the rows on to its teacher."
    if totals["unrouted"]:
        unrouted = counted(totals["unrouted"], "row has", "rows have")
        text += f"\n{unrouted} no language or another one, and took the default route."
    if long_rows := totals.get("long_rows"):
        long_rows = counted(long_rows, "row was", "rows were")
        text += f"\n{long_rows} longer than the model's window. --long-text sets how such rows are read."
    if unlabelled := totals.get("unlabelled"):
        unlabelled = counted(unlabelled, "row has", "rows have")
        text += f"\n{unlabelled} no prediction: no term matched, or no answer could be used."
    if dropped := totals.get("dropped_quotes"):
        dropped = counted(dropped, "quote was", "quotes were")
        text += f"\n{dropped} dropped for not being in the text, or for an unlisted label."
    if totals["rejected"]:
        rejected = counted(totals["rejected"], "bad row was", "bad rows were")
        text += f"\n{rejected} set aside in {short_path(totals['rejected_folder'])}."
    return "\n\n".join(filter(None, [text, _distribution(totals.get("distribution"), rows)]))


def _rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _distribution(distribution: Figures | None, rows: int) -> str:
    if not distribution or not distribution["cuts"]:
        return ""
    sample = f", from a sample of {distribution['rows']:,}" if distribution["rows"] < rows else ""
    header = ["top", *(f"{share:.0%}" if share else "max" for share in distribution["top_shares"])]
    lines = [[name, *map(_score, cuts)] for name, cuts in distribution["cuts"].items()]
    return f"The lowest score in each top share of the rows{sample}:\n{table(header, lines)}"


def _score(value: float) -> str:
    """Format a score. A sure classifier's best rows differ only in the last digits below 1."""
    return f"{value:.7g}" if 0.999 < value < 1 else f"{value:.4g}"


def status(figures: Figures) -> str:
    rows = [
        [
            run["id"],
            run["status"],
            f"{run['done']}/{run['total']} {run['unit']}",
            "-" if run["dev_score"] is None else f"{run['dev_score']:.4f}",
            _format_time(run["updated"]),
            short_path(run["output"]),
        ]
        for run in figures["runs"]
    ]
    jobs = [
        [job["id"], job["status"], _format_time(job["started"]), job["address"], job["output"] or "-"]
        for job in figures["jobs"]
    ]
    parts = []
    if rows:
        notes = [f"{run['id']}: {run['detail']}" for run in figures["runs"] if run["detail"]]
        parts.append([table(["run", "status", "done", "best on dev", "updated", "output"], rows), *notes])
    if jobs:
        notes = [f"{job['id']}: {job['error']}" for job in figures["jobs"] if job["error"]]
        parts.append([table(["job", "status", "started", "cluster", "output"], jobs), *notes])
    return "\n\n".join(map("\n".join, parts)) or f"No runs in {short_path(figures['store'])}."


def job(state: Figures) -> str:
    lines = [f"Job {state['id']}: {state['status']}.", f"Output: {state['output']}"]
    if state["status"] in ("pending", "running"):
        store = f" --store {shlex.quote(state['store'])}" if state["store"] else ""
        where = f"--address {shlex.quote(state['address'])} {state['id']}"
        lines += [f"Status: propray status{store}", f"Log:    ray job logs --follow {where}"]
        lines.append(f"Stop:   ray job stop {where}")
    return "\n".join([*lines, *([state["error"]] if state["error"] else [])])


def cleaned(figures: Figures) -> str:
    rows = [
        [short_path(removed["path"]), removed["reason"], f"{removed['bytes'] / 1e6:,.1f}"]
        for removed in figures["removed"]
    ]
    lines = [table(["path", "what", "MB"], rows), ""] if rows else []
    verb = "Would free" if figures["dry_run"] else "Freed"
    lines.append(f"{verb} {figures['bytes'] / 1e6:,.1f} MB in {short_path(figures['store'])}.")
    if figures["left_for_running_jobs"]:
        left = counted(figures["left_for_running_jobs"], "more stage stays", "more stages stay")
        lines.append(f"{left} while a job runs on this store.")
    return "\n".join(lines)


def _format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M")
