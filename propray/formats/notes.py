"""What a reader had to decide, or a writer had to leave out."""

from typing import Any

from propray import progress


class Notes:
    def __init__(self) -> None:
        self._found: dict[str, dict[str, Any]] = {}

    def add(self, what: str, where: str) -> None:
        self._found.setdefault(what, {"what": what, "count": 0, "first": where})["count"] += 1

    def to_list(self) -> list[dict[str, Any]]:
        return list(self._found.values())

    def warn(self) -> None:
        for note in self._found.values():
            more = f" and {note['count'] - 1:,} more" * (note["count"] > 1)
            progress.warn(f"{note['first']}{more}: {note['what']}.")
