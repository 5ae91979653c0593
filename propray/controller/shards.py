"""Has the backend tag the shards that are missing, and totals all of them, whichever run tagged them."""

import time
from collections.abc import Sequence

from propray import paths, progress
from propray.controller.backend import Backend, Workers
from propray.inference.shards import Shard, TagJob, Totals, read_totals
from propray.store.files import read_json, write_json

_JOURNAL = "_totals.json"
_SECONDS_BETWEEN_JOURNALS = 30


def tag_shards(
    backend: Backend, job: TagJob, shards: Sequence[Shard], workers: Workers, title: str
) -> dict[str, float]:
    """The shards' outputs lie in one folder, and a name stands for one content.

    One listing shows which are committed. Their totals are in their footers, and copied to a journal so that
    resuming reads only the footers of the last half minute.
    """
    folder = shards[0].output.parent
    present = paths.names(folder)
    journal = read_json(folder / _JOURNAL) if _JOURNAL in present else {}
    missing = [shard for shard in shards if shard.output.name not in present]
    for shard in shards:
        if shard.output.name in present and shard.output.name not in journal:
            journal[shard.output.name] = read_totals(shard.output)
    total = sum(len(shard.rows) for shard in shards)
    left = sum(len(shard.rows) for shard in missing)
    if missing:
        resumed = f", of {total:,}" if left < total else ""
        progress.note(f"{title}: tagging {left:,} rows in {job.precision}{resumed}.")
        written = time.monotonic()
        with progress.bar(title, total, "rows") as update:
            for index, totals in backend.tag(job, missing, workers):
                journal[missing[index].output.name] = totals
                left -= totals.rows
                update(total - left)
                if time.monotonic() - written > _SECONDS_BETWEEN_JOURNALS:
                    write_json(folder / _JOURNAL, journal)
                    written = time.monotonic()
    else:
        progress.note(f"{title}: already tagged.")
    write_json(folder / _JOURNAL, journal)

    sums = Totals(*map(sum, zip(*(journal[shard.output.name] for shard in shards), strict=True)))
    return {
        "rows": sums.rows,
        "spans": sums.spans,
        "marked": sums.marked / max(1, sums.characters),
        "rows_per_worker_second": sums.rows / sums.seconds,
    }
