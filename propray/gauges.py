"""Holds live metrics of the work in this process, which the Ray backend publishes for Prometheus."""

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
_current_panel: ContextVar["Panel"] = ContextVar("panel")


class Panel:
    """A handle for setting and incrementing the gauges of one stage."""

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
def counting_down(stage: str, gauge: str, count: int) -> Iterator[Panel]:
    """Yield the stage's panel, with its `gauge` set to `count`, the amount of work left.

    The gauge is set to 0 on exit, so that a stage which has ended never looks stalled.
    """
    panel = Panel(stage)
    panel.set(**{gauge: count})
    try:
        yield panel
    finally:
        panel.set(**{gauge: 0})


@contextmanager
def working(stage: str, gauge: str, count: int) -> Iterator[Panel]:
    """Yield a panel as `counting_down` does, and make `count_retries` in this thread add to it."""
    with counting_down(stage, gauge, count) as panel:
        panel.add(retries_total=0)
        token = _current_panel.set(panel)
        try:
            yield panel
        finally:
            _current_panel.reset(token)


def count_retries(count: int) -> None:
    """Add to the retries of the stage that this thread is `working` on, if there is one."""
    if panel := _current_panel.get(None):
        panel.add(retries_total=count)


def read() -> dict[tuple[str, str], float]:
    """Return a copy of all the values, keyed by gauge name and stage."""
    with _lock:
        return dict(_values)


def clear() -> None:
    with _lock:
        _values.clear()
