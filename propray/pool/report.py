"""Describes how much of the pool was read, and what cleaning dropped."""

from collections.abc import Mapping
from typing import Any

from propray.errors import counted
from propray.progress import short_path


def describe_pool(report: Mapping[str, Any]) -> str:
    """Describe the pool, or only a sample of it if the report has no count of all `rows`."""
    read, units = report["sampled_rows"], counted(report["units"], "clean unit")
    if "rows" not in report:
        lines = [f"The sample of {counted(read, 'row')} gives {units}."]
    elif read < report["rows"]:
        lines = [f"Pool: {read:,} of its {report['rows']:,} rows give {units}."]
    else:
        lines = [f"Pool: its {counted(read, 'row gives', 'rows give')} {units}."]
    if dropped := [
        f"{count:,} {name.replace('_', ' ')}" for name, count in report["dropped"].items() if count
    ]:
        lines[0] += f" Dropped: {', '.join(dropped)}."
    if report["near_copies"]:
        listed = (
            f", listed in {short_path(report['near_copies_file'])}" if "near_copies_file" in report else ""
        )
        copies = counted(
            report["near_copies"], "near-copy of protected gold was", "near-copies of protected gold were"
        )
        lines.append(f"{copies} dropped{listed}.")
    if report["rejected"]:
        listed = f" in {short_path(report['rejected_folder'])}" if "rejected_folder" in report else ""
        lines.append(f"{counted(report['rejected'], 'bad row was', 'bad rows were')} set aside{listed}.")
    return "\n".join(lines)
