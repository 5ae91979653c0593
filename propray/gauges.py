"""The figures of the work under way in this process, which the Ray backend publishes for Prometheus."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

MEANINGS = {
    "rows_total": "Rows tagged.",
    "tokens_total": "Tokens tagged, without padding.",
    "padding_total": "Padding tokens computed.",
    "shards_done": "Shards committed, by this run or an earlier one.",
    "shards_left": "Shards still to tag.",
    "retries_total": "Shards and trainings begun again after a worker was lost.",
    "rows_read": "Input rows read, bad ones included.",
    "rows_rejected": "Input rows set aside.",
    "steps_left": "Optimiser steps still to take.",
    "tasks_left": "Tasks that read, encode or score, and have not ended.",
    "loss": "The training loss per example.",
    "dev_score": "The latest score on dev.",
    "gold_drawn": "Gold examples trained on.",
    "silver_drawn": "Silver examples trained on.",
}

_lock = threading.Lock()
_values: dict[tuple[str, str], float] = {}
_current: ContextVar["Panel"] = ContextVar("panel")


class Panel:
    """The figures of one stage."""

    def __init__(self, stage: str) -> None:
        self._stage = stage

    def set(self, **figures: float) -> None:
        with _lock:
            _values.update({(name, self._stage): value for name, value in figures.items()})

    def add(self, **figures: float) -> None:
        with _lock:
            for name, value in figures.items():
                _values[name, self._stage] = _values.get((name, self._stage), 0) + value


@contextmanager
def counting_down(stage: str, left: str, count: int) -> Iterator[Panel]:
    """Afterwards nothing is `left`, so the stage never looks stalled."""
    panel = Panel(stage)
    panel.set(**{left: count})
    try:
        yield panel
    finally:
        panel.set(**{left: 0})


@contextmanager
def working(stage: str, left: str, count: int) -> Iterator[Panel]:
    """As `counting_down`, and this thread's retries count on the panel."""
    with counting_down(stage, left, count) as panel:
        panel.add(retries_total=0)
        token = _current.set(panel)
        try:
            yield panel
        finally:
            _current.reset(token)


def count_retries(count: int) -> None:
    if panel := _current.get(None):
        panel.add(retries_total=count)


def read() -> dict[tuple[str, str], float]:
    """By name and stage."""
    with _lock:
        return dict(_values)


def clear() -> None:
    with _lock:
        _values.clear()
