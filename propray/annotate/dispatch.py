"""Has the backend tag the shards that are missing, and totals all of them, whichever run tagged them."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from propray import gauges, paths, progress
from propray.annotate.shard_folder import for_each
from propray.backends.base import Backend, Resources
from propray.backends.local import LocalBackend
from propray.errors import ProprayError
from propray.inference.shards import Shard, Totals, read_totals
from propray.inference.worker import TagJob
from propray.paths import AnyPath
from propray.store.files import read_json, write_json

JOURNAL = "_totals.json"
_SECONDS_BETWEENJOURNALS = 30


def tag_shards(
    backend: Backend, job: TagJob, shards: Sequence[Shard], resources: Resources, title: str
) -> dict[str, Any]:
    """Tag the shards that are not committed yet, and return a summary of all the shards."""
    tag_missing_shards(backend, job, shards, resources, title)
    return summarise_shards([shard.output for shard in shards])


def tag_missing_shards(
    backend: Backend, job: TagJob, shards: Sequence[Shard], resources: Resources, title: str
) -> None:
    """Tag the shards that are not committed yet.

    The shards' outputs must lie in one folder, and a file name must always stand for the same content. One
    listing then shows which are committed. Their totals are in their footers, and are copied to a journal so
    that resuming reads only the footers of the last half minute.
    """
    if job.llm:
        # The server does the work. In one process the limits on requests hold, and the key goes to no worker.
        backend = LocalBackend()
    journal_path = shards[0].output.with_name(JOURNAL)
    journal = read_json(journal_path) if journal_path.is_file() else {}
    missing = _missing_shards(shards, journal)
    total = sum(len(shard.rows) for shard in shards)
    rows_left = sum(len(shard.rows) for shard in missing)
    if missing:
        resumed = f", of {total:,}" if rows_left < total else ""
        how = f"through {job.llm.endpoint.url}" if job.llm else f"in {job.precision}"
        progress.note(f"{title}: tagging {rows_left:,} rows {how}{resumed}.")
        last_written = time.monotonic()
        try:
            with (
                gauges.working(progress.with_label(title), "shards_left", len(missing)) as panel,
                progress.bar(title, total, "rows") as update,
            ):
                panel.set(shards_done=len(shards) - len(missing))
                panel.add(rows_total=0, tokens_total=0, padding_total=0)
                for index, totals in backend.tag(job, missing, resources):
                    journal[missing[index].output.name] = totals
                    rows_left -= totals.rows
                    update(total - rows_left)
                    panel.add(
                        rows_total=totals.rows, tokens_total=totals.tokens, padding_total=totals.padding
                    )
                    panel.add(shards_done=1, shards_left=-1)
                    if time.monotonic() - last_written > _SECONDS_BETWEENJOURNALS:
                        write_json(journal_path, journal)
                        last_written = time.monotonic()
        except (OSError, ProprayError):
            # Runs share their silver, and another may have tagged these shards meanwhile.
            if _missing_shards(shards, journal):
                raise
            progress.note(f"{title}: another driver tagged the remaining shards.")
    else:
        progress.note(f"{title}: already tagged.")
    write_json(journal_path, journal)


def summarise_shards(files: Sequence[AnyPath]) -> dict[str, Any]:
    """Return the totals of some committed shards of one folder."""
    journal_path = files[0].with_name(JOURNAL)
    journal = read_json(journal_path) if journal_path.is_file() else {}
    if unknown := [file for file in files if file.name not in journal]:
        for_each(lambda file: journal.update({file.name: read_totals(file)}), unknown)
        write_json(journal_path, journal)
    shard_totals = [Totals(*journal[file.name]) for file in files]
    sums = {
        name: sum(getattr(totals, name) for totals in shard_totals)
        for name in Totals._fields
        if name != "labels"
    }
    labels: Counter[str] = Counter()
    for totals in shard_totals:
        labels.update(totals.labels)
    return {
        "rows": sums["rows"],
        "spans": sums["spans"],
        "marked": sums["marked"] / max(1, sums["characters"]),
        "labels": dict(sorted(labels.items())),
        **{name: sums[name] for name in ("unrouted", "unlabelled", "dropped_quotes", "long_rows")},
        "rows_per_worker_second": sums["rows"] / sums["seconds"],
    }


def _missing_shards(shards: Sequence[Shard], journal: dict[str, Totals]) -> list[Shard]:
    """Return the shards that are not committed, and add the totals of the others to `journal`."""
    present = paths.names(shards[0].output.parent)
    for shard in shards:
        if shard.output.name in present and shard.output.name not in journal:
            journal[shard.output.name] = read_totals(shard.output)
    return [shard for shard in shards if shard.output.name not in present]
