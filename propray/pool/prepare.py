"""Runs the `prepare` stage, which cleans and deduplicates slices until the pool has enough units.

The stage's key comes from the files' names, sizes and versions, so a resumed run reads only a sample of each.
"""

import functools
import json
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from propray import paths, progress
from propray.backends.base import Backend, map_unless_small
from propray.errors import DataError
from propray.formats.corpus import GROUP_BYTES, RowCounts, groups_of_files
from propray.formats.files.discovery import Part
from propray.gold.gold import Gold
from propray.paths import AnyPath
from propray.pool.clean import CleanSlices, read_slice, slice_file
from propray.pool.pool import Pool, write_kept_rows
from propray.pool.scan import Scan
from propray.recipe.data import Data
from propray.recipe.hashing import hashed_values
from propray.records import Record
from propray.store import contents
from propray.store.files import atomic_write, digest
from propray.store.stages import Stage
from propray.text.hashing import SeenHashes
from propray.text.near_copies import ProtectedGold

SLICE_BYTES = 2**21
"""The approximate size of a slice, in bytes of the corpus as it is stored."""
DROP_REASONS = ("too_short", "too_long", "junk", "protected", "duplicate")
_MAX_GROWTH_PER_PASS = 8
# Each pass cleans a range of slices. Every task opens every scanned file, so a large pass gets larger tasks
# and not more of them.
_TASKS_PER_PASS = 64
_MAX_SLICES_PER_TASK = 16
# These are generous, because a guess that is too low costs a second pass over the corpus.
_BYTES_PER_UNIT = {"sentence": 300, "paragraph": 1000, "row": 10_000}


def protected_gold(data: Data, gold: Gold) -> list[Record]:
    """Return the gold records whose text must be kept out of the pool."""
    open_to_pool: set[str] = set()
    if data.transductive:
        open_to_pool = {"test", "dev"} if gold.dev_selected else {"test"}
    splits = [getattr(gold, role) for role in sorted(set(data.clean.protect) - open_to_pool)]
    return [record for split in splits if split for record in split.records]


def prepare_pool(
    store: AnyPath, data: Data, parts: Sequence[Part], gold: Gold, min_units: int | None, backend: Backend
) -> Pool:
    """Return a pool of at least `min_units` units, or of all units if there are fewer or it is None."""
    preparation = _Preparation(store, data, parts, gold, min_units)
    preparation.stage.ensure(functools.partial(preparation.run, backend))
    return preparation.pool()


def stored_pool(
    store: AnyPath, data: Data, parts: Sequence[Part], gold: Gold, min_units: int | None
) -> Pool | None:
    """Return what `prepare_pool` would if the store already holds it, and otherwise None."""
    preparation = _Preparation(store, data, parts, gold, min_units)
    return preparation.pool() if preparation.stage.done else None


def check_not_empty(data: Data, units: int, counts: Counter[str]) -> None:
    """Raise `DataError` if the pool has no units, saying what cleaning dropped."""
    if not units:
        reasons = ", ".join(
            f"{counts[name]:,} {name}" for name in ("near_copy", *DROP_REASONS) if counts[name]
        )
        raise DataError(
            f"{data.pool}: cleaning leaves nothing of the pool ({reasons}). Change the keys under data.clean."
            if reasons
            else f"{data.pool}: the pool holds no text. Point data.pool at files with unlabelled text."
        )


class _Preparation:
    """The `scan`, `refine` and `prepare` stages of one pool."""

    def __init__(
        self, store: AnyPath, data: Data, parts: Sequence[Part], gold: Gold, min_units: int | None
    ) -> None:
        assert data.pool is not None
        self._store, self._data, self._source, self._parts = store, data, data.pool, parts
        self._protected_records, self._min_units = protected_gold(data, gold), min_units
        self._bytes = sum(part.size for part in parts)
        self._slice_count = max(1, math.ceil(self._bytes / SLICE_BYTES))
        signatures = [part.signature for part in parts]
        samples = [contents.sample(paths.to_path(part.path)) for part in parts if part.format != "datasets"]
        self._corpus_key = digest(self._source.reading, signatures, samples, data.seed, data.max_rejected)
        texts = [(record.doc_id, record.text, record.lang) for record in self._protected_records]
        key = digest(self._corpus_key, data.unit, hashed_values(data.clean, {"deduplicate"}), texts)
        self.folder = Stage.at(store, "refine", 1, key).folder
        self.stage = Stage.at(store, "prepare", 3, key, data.clean.deduplicate, min_units)

    def pool(self) -> Pool:
        summary, output = self.stage.summary, self.stage.output
        report = summary["report"]
        report["near_copies_file"] = str(output / "near_copies.jsonl") if report["near_copies"] else None
        stages = [self.folder, self.stage.folder, self._store / "stages" / "scan" / summary["scan"]]
        return Pool(self.folder, output, summary["sizes"], summary["digests"], report, stages)

    def run(self, backend: Backend, output: AnyPath) -> dict[str, Any]:
        """Clean and deduplicate slices until there are enough units, and return the summary."""
        min_units = self._min_units or math.inf
        estimated_slices = min(self._slice_count, min_units * _BYTES_PER_UNIT[self._data.unit] / SLICE_BYTES)
        scan = self._scan(backend, math.ceil(estimated_slices))
        sizes: list[int] = []
        digests, near_copies = [], []
        counts: Counter[str] = Counter()
        seen = SeenHashes()
        with progress.bar("Cleaning the pool", self._min_units, "units") as update:
            while len(sizes) < self._slice_count and sum(sizes) < min_units:
                # The slices so far show how many units a slice gives. A few may mislead, so growth is capped.
                more_slices = (min_units - sum(sizes)) * len(sizes) / max(1, sum(sizes)) if sizes else 1
                if self._min_units:
                    more_slices = min(more_slices, _MAX_GROWTH_PER_PASS * max(1, len(sizes)))
                slices = range(len(sizes), math.ceil(min(self._slice_count, len(sizes) + more_slices)))
                scan = scan if slices.stop <= scan["slices"] else self._scan(backend, slices.stop)
                self._refine(
                    backend, slices, scan, lambda done: update(int(done * sum(sizes) / max(1, len(sizes))))
                )
                for number in slices:
                    hashes, report = read_slice(slice_file(self.folder, number))
                    kept_rows = seen.add(hashes) if self._data.clean.deduplicate else np.arange(len(hashes))
                    write_kept_rows(output, number, kept_rows)
                    counts.update(report["counts"], duplicate=len(hashes) - len(kept_rows))
                    near_copies += report["near_copies"]
                    sizes.append(len(kept_rows))
                    digests.append(digest(report["digest"], kept_rows.tolist()))
        check_not_empty(self._data, sum(sizes), counts)
        with atomic_write(output / "near_copies.jsonl") as draft:
            draft.write_text("".join(json.dumps(copy) + "\n" for copy in near_copies))
        row_counts = RowCounts(**scan["tally"])
        report = {
            "rows": row_counts.accepted,
            "rejected": row_counts.rejected,
            "rejected_folder": f"{scan['folder']}/rejected" if row_counts.rejected else None,
            "sampled_rows": counts["documents"],
            "near_copies": counts["near_copy"],
            "dropped": {name: counts[name] for name in DROP_REASONS},
            "units": sum(sizes),
        }
        return {"sizes": sizes, "digests": digests, "report": report, "scan": scan["folder"].parent.name}

    def _scan(self, backend: Backend, needed_slices: int) -> dict[str, Any]:
        """Run or reuse a `scan` stage that keeps at least `needed_slices` slices, and return its summary.

        The number is rounded up to 16, 128, 1,024 and so on, so that runs of similar sizes share a pass.
        """
        kept_slices = 16
        while kept_slices < needed_slices:
            kept_slices *= 8
        kept_slices = min(kept_slices, self._slice_count)
        stage = Stage.at(self._store, "scan", 1, self._corpus_key, kept_slices)
        data, folder = self._data, stage.folder / "documents"

        def work(_: AnyPath) -> dict[str, Any]:
            scan = Scan(self._source, data.max_rejected, data.seed, self._slice_count, kept_slices, folder)
            numbered_groups = list(enumerate(groups_of_files(self._parts)))
            results = {}
            with progress.bar("Reading the pool", len(numbered_groups), "groups of files") as update:
                update(0)
                for index, result in map_unless_small(
                    backend, scan, numbered_groups, self._bytes <= 4 * GROUP_BYTES
                ):
                    results[index] = result
                    update(len(results))
            row_counts = RowCounts.of([RowCounts(**results[index]["tally"]) for index in sorted(results)])
            row_counts.check(data.max_rejected)
            files = sorted(name for result in results.values() for name in result["files"])
            return {"tally": asdict(row_counts), "files": files}

        return {**stage.ensure(work).summary, "slices": kept_slices, "folder": folder}

    def _refine(
        self, backend: Backend, slices: range, scan: dict[str, Any], update: Callable[[int], None]
    ) -> None:
        """Clean the `slices` that have no file yet, calling `update` with the number done."""
        present = paths.names(self.folder)
        missing = [number for number in slices if slice_file(self.folder, number).name not in present]
        if missing:
            files = [scan["folder"] / name for name in scan["files"]]
            refine = CleanSlices(files, self._data, self._protected, self.folder)
            slices_per_task = min(_MAX_SLICES_PER_TASK, math.ceil(len(missing) / _TASKS_PER_PASS))
            tasks = [
                missing[first : first + slices_per_task] for first in range(0, len(missing), slices_per_task)
            ]
            done = slices.stop - len(missing)
            for index, _ in map_unless_small(backend, refine, tasks, len(missing) <= 4):
                done += len(tasks[index])
                update(done)

    @functools.cached_property
    def _protected(self) -> ProtectedGold:
        return ProtectedGold(self._protected_records, self._data.unit, self._data.clean.near_copy)
