"""Collects warnings about what a reader had to decide, or a writer had to leave out."""

from typing import Any

from propray import progress


class Notes:
    """A collection of messages, each with its count and the first place where it applied."""

    def __init__(self) -> None:
        self._by_message: dict[str, dict[str, Any]] = {}

    def add(self, what: str, where: str) -> None:
        self._by_message.setdefault(what, {"what": what, "count": 0, "first": where})["count"] += 1

    def to_list(self) -> list[dict[str, Any]]:
        return list(self._by_message.values())

    def warn(self) -> None:
        for note in self._by_message.values():
            more = f" and {note['count'] - 1:,} more" if note["count"] > 1 else ""
            progress.warn(f"{note['first']}{more}: {note['what']}.")
