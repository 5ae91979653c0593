"""Describes how much of the pool was read, and what cleaning dropped."""

from collections.abc import Mapping
from typing import Any

from propray.progress import short_path


def describe_pool(report: Mapping[str, Any]) -> str:
    dropped = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in report["dropped"].items())
    lines = [
        f"Pool: {report['sampled_rows']:,} of its {report['rows']:,} rows give {report['units']:,} clean "
        f"units. Dropped: {dropped}."
    ]
    if report["near_copies"]:
        listed = (
            f", listed in {short_path(report['near_copies_file'])}" if "near_copies_file" in report else ""
        )
        lines.append(
            f"{report['near_copies']:,} rows are near-copies of protected gold and were dropped{listed}."
        )
    if report["rejected"]:
        listed = f" in {short_path(report['rejected_folder'])}" if "rejected_folder" in report else ""
        lines.append(f"{report['rejected']:,} bad rows were set aside{listed}.")
    return "\n".join(lines)
