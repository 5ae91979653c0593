"""The `export review` command."""

from typing import Any

from propray.paths import to_path
from propray.selection.export import write_review


def export_review(silver: str, output: str, tool: str, rows: int) -> dict[str, Any]:
    """Write the silver rows that are most worth correcting as tasks for a labelling tool."""
    return write_review(to_path(silver), to_path(output), tool, rows)
