"""Has the backend tag the missing shards of a run's silver, and shows the progress of any tagging."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from propray import gauges, paths, progress
from propray.backends.base import Backend, Resources, Show
from propray.backends.local import LocalBackend
from propray.errors import ProprayError, counted
from propray.inference.shards import Shard, Totals, read_totals
from propray.inference.worker import TagJob
from propray.store.files import read_json, write_json

SECONDS_BETWEEN_SAVES = 30
_TOTALS = "_totals.json"


def tag_shards(
    backend: Backend, job: TagJob, shards: Sequence[Shard], resources: Resources, title: str
) -> dict[str, Any]:
    """Tag the shards that are not committed yet, and return a summary of all the shards.

    The shards' outputs must lie in one folder, and a file name must always stand for the same content. One
    listing then shows which are committed. Their totals are in their footers, and are copied to one file so
    that resuming reads only the footers of the last half minute.
    """
    if job.llm:
        # The server does the work. In one process the limits on requests hold, and the key goes to no worker.
        backend = LocalBackend()
    file = shards[0].output.with_name(_TOTALS)
    totals = read_json(file) if file.is_file() else {}
    if missing := _missing_shards(shards, totals):
        rows, left = (sum(len(shard.rows) for shard in some) for some in (shards, missing))
        last_saved = time.monotonic()
        try:
            with showing_progress(job, rows, left, len(shards) - len(missing), len(missing), title) as show:
                for index, result in backend.tag(job, missing, resources):
                    totals[missing[index].output.name] = result
                    show(result)
                    if time.monotonic() - last_saved > SECONDS_BETWEEN_SAVES:
                        write_json(file, totals)
                        last_saved = time.monotonic()
        except (OSError, ProprayError):
            # Runs share their silver, and another may have tagged these shards meanwhile.
            if _missing_shards(shards, totals):
                raise
            progress.note(f"{title}: another driver tagged the remaining shards.")
    else:
        progress.note(f"{title}: already tagged.")
    write_json(file, totals)
    return Totals.sum([Totals(*totals[shard.output.name]) for shard in shards]).summary()


@contextmanager
def showing_progress(
    job: TagJob,
    rows: int,
    rows_left: int,
    shards_done: int,
    shards_left: int,
    title: str = "",
    about: str = "",
) -> Iterator[Show]:
    """Announce the work, and yield a function that any thread may call with a committed shard's totals."""
    resumed = f", of {rows:,}" if rows_left < rows else ""
    how = f"through {job.llm.endpoint.url}" if job.llm else f"in {job.precision}"
    activity, title = (f"{title}: tagging", title) if title else ("Tagging", "Tagging")
    progress.note(f"{activity} {about}{counted(rows_left, 'row')} {how}{resumed}.")
    lock, shown, done = threading.Lock(), set[str](), rows - rows_left

    def show(totals: Totals) -> None:
        nonlocal done
        with lock:
            if totals.shard and totals.shard in shown:
                return
            shown.add(totals.shard)
            done += totals.input_rows or totals.rows
            update(min(done, rows))
        panel.add(rows_total=totals.rows, tokens_total=totals.tokens, padding_total=totals.padding)
        panel.add(shards_done=1, shards_left=-1 if len(shown) <= shards_left else 0)

    with (
        gauges.working(progress.with_label(title), "shards_left", shards_left) as panel,
        progress.bar(title, rows, "rows") as update,
    ):
        panel.set(shards_done=shards_done)
        panel.add(rows_total=0, tokens_total=0, padding_total=0)
        yield show


def _missing_shards(shards: Sequence[Shard], totals: dict[str, Totals]) -> list[Shard]:
    """Return the shards that are not committed, and add the totals of the others to `totals`."""
    present = paths.names(shards[0].output.parent)
    for shard in shards:
        if shard.output.name in present and shard.output.name not in totals:
            totals[shard.output.name] = read_totals(shard.output)
    return [shard for shard in shards if shard.output.name not in present]
