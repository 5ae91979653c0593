"""Prints notes, warnings and progress bars, all on stderr."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from propray.errors import ProprayError

# Messages quote users' text and paths, which must not be read as markup.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

_SECONDS_BETWEEN_LINES = 30


_label = ContextVar("label", default="")
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    TextColumn("{task.fields[state]}", markup=False),
    console=console,
    transient=True,
)
_bars_lock = threading.Lock()


def note(message: str) -> None:
    console.print(_label.get() + message)


def with_label(title: str) -> str:
    """Return `title` prefixed with this thread's label, if `labelled` has set one."""
    return _label.get() + title


def warn(message: str) -> None:
    console.print(f"Warning: {_label.get()}{message}", style="yellow")


@contextmanager
def labelled(label: str) -> Iterator[None]:
    """Prefix this thread's notes, warnings and bars with `label` while the block runs."""
    token = _label.set(f"[{label}] ")
    try:
        yield
    finally:
        _label.reset(token)


@contextmanager
def bar(title: str, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
    """Show a progress bar, and yield a function that takes the amount done so far.

    The rate is measured from the first call of that function, so that start-up and resumed work do not
    distort it. If stderr is not a terminal, a line is printed every half minute instead.
    """
    title, live = with_label(title), console.is_terminal
    with _bars_lock:
        task = _bars.add_task(title, total=total, state="starting")
        if live:
            _bars.start()
    first_update: tuple[float, int] | None = None
    printed_at = time.monotonic()

    def update(done: int) -> None:
        nonlocal first_update, printed_at
        now = time.monotonic()
        first_update = first_update or (now, done)
        first_time, first_done = first_update
        state = f"{done:,} {unit}" if total is None else f"{done:,}/{total:,} {unit}"
        if done > first_done and now > first_time:
            rate = (done - first_done) / (now - first_time)
            state += f", {rate:,.1f}/s"
            if total is not None:
                state += f", {timedelta(seconds=round((total - done) / rate))} left"
        _bars.update(task, completed=done, state=state)
        if not live and now - printed_at >= _SECONDS_BETWEEN_LINES:
            printed_at = now
            console.print(f"{title}: {state}")

    try:
        yield update
    finally:
        with _bars_lock:
            _bars.remove_task(task)
            if live and not _bars.tasks:
                _bars.stop()


@contextmanager
def repeating(action: Callable[[], object], seconds: float) -> Iterator[None]:
    """Call `action` in a background thread, at once and then every `seconds`, while the block runs."""
    stop = threading.Event()

    def repeat() -> None:
        while True:
            # A store that is out of reach or full for a moment must not end the thread.
            with suppress(ProprayError, OSError):
                action()
            if stop.wait(seconds):
                return

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def short_path(path: str) -> str:
    """Return `path` relative to the current folder if it lies inside that folder, and otherwise unchanged."""
    relative = os.path.relpath(path) if path.startswith("/") else path
    return path if relative.startswith("..") else relative
