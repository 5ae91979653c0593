"""Has the backend tag the shards that are missing, and totals all of them, whichever run tagged them."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from propray import gauges, paths, progress
from propray.backends.base import Backend, Resources
from propray.errors import ProprayError
from propray.inference.worker import Shard, TagJob, Totals, read_totals
from propray.store.files import read_json, write_json

_JOURNAL = "_totals.json"
_SECONDS_BETWEEN_JOURNALS = 30


def tag_shards(
    backend: Backend, job: TagJob, shards: Sequence[Shard], resources: Resources, title: str
) -> dict[str, Any]:
    """The shards' outputs lie in one folder, and a name stands for one content.

    One listing shows which are committed. Their totals are in their footers, and copied to a journal so that
    resuming reads only the footers of the last half minute.
    """
    path = shards[0].output.with_name(_JOURNAL)
    journal = read_json(path) if path.is_file() else {}
    missing = _missing(shards, journal)
    total = sum(len(shard.rows) for shard in shards)
    left = sum(len(shard.rows) for shard in missing)
    if missing:
        resumed = f", of {total:,}" if left < total else ""
        progress.note(f"{title}: tagging {left:,} rows in {job.precision}{resumed}.")
        written = time.monotonic()
        try:
            with (
                gauges.working(progress.titled(title), "shards_left", len(missing)) as panel,
                progress.bar(title, total, "rows") as update,
            ):
                panel.set(shards_done=len(shards) - len(missing))
                panel.add(rows_total=0, tokens_total=0, padding_total=0)
                for index, totals in backend.tag(job, missing, resources):
                    journal[missing[index].output.name] = totals
                    left -= totals.rows
                    update(total - left)
                    panel.add(
                        rows_total=totals.rows, tokens_total=totals.tokens, padding_total=totals.padding
                    )
                    panel.add(shards_done=1, shards_left=-1)
                    if time.monotonic() - written > _SECONDS_BETWEEN_JOURNALS:
                        write_json(path, journal)
                        written = time.monotonic()
        except (OSError, ProprayError):
            # A driver that finishes removes the cut input from under any other.
            if _missing(shards, journal):
                raise
            progress.note(f"{title}: another driver tagged the remaining shards.")
    else:
        progress.note(f"{title}: already tagged.")
    write_json(path, journal)

    each = [Totals(*journal[shard.output.name]) for shard in shards]
    sums = {name: sum(getattr(own, name) for own in each) for name in Totals._fields if name != "labels"}
    labels: Counter[str] = Counter()
    for own in each:
        labels.update(own.labels)
    return {
        "rows": sums["rows"],
        "spans": sums["spans"],
        "marked": sums["marked"] / max(1, sums["characters"]),
        "labels": dict(sorted(labels.items())),
        "unrouted": sums["unrouted"],
        "rows_per_worker_second": sums["rows"] / sums["seconds"],
    }


def _missing(shards: Sequence[Shard], journal: dict[str, Totals]) -> list[Shard]:
    """The shards that are not committed. The totals of the others are added to the journal."""
    present = paths.names(shards[0].output.parent)
    for shard in shards:
        if shard.output.name in present and shard.output.name not in journal:
            journal[shard.output.name] = read_totals(shard.output)
    return [shard for shard in shards if shard.output.name not in present]
