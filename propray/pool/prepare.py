"""The `prepare` stage. Its key comes from the files' names, sizes and versions, so a resume reads none."""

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
from propray.formats.corpus import BUNDLE_BYTES, Tally, bundles
from propray.formats.discovery import Part
from propray.gold.gold import Gold
from propray.paths import AnyPath
from propray.pool.clean import CleanSlices, read_slice, slice_file
from propray.pool.pool import Pool, kept_file
from propray.pool.scan import Scan
from propray.recipe.data import Data
from propray.recipe.hashing import hashed_values
from propray.records import Record
from propray.store.files import atomic_write, digest
from propray.store.stages import Stage
from propray.text.hashing import SeenHashes
from propray.text.near_copies import ProtectedGold

SLICE_BYTES = 2**21
"""Of the corpus as it is stored."""
DROPPED = ("too_short", "too_long", "junk", "protected", "duplicate")
_FASTEST_GROWTH = 8
# Every task opens every scanned file, so a large wave gets larger tasks and not more of them.
_TASKS_PER_WAVE = 64
_MOST_SLICES_PER_TASK = 16
# Generous, because a guess that is too low costs a second pass over the corpus.
_BYTES_PER_UNIT = {"sentence": 300, "paragraph": 1000, "row": 10_000}


def protected_gold(data: Data, gold: Gold) -> list[Record]:
    open_to_pool = {"test", "dev" * gold.dev_selected} if data.transductive else set()
    splits = [getattr(gold, role) for role in sorted(set(data.clean.protect) - open_to_pool)]
    return [record for split in splits if split for record in split.records]


def prepare_pool(
    store: AnyPath, data: Data, parts: Sequence[Part], gold: Gold, wanted: int | None, backend: Backend
) -> Pool:
    """At least `wanted` units, or all that there are."""
    work = _Preparation(store, data, parts, protected_gold(data, gold), wanted)
    work.stage.ensure(functools.partial(work.run, backend))
    return work.pool()


def stored_pool(
    store: AnyPath, data: Data, parts: Sequence[Part], gold: Gold, wanted: int | None
) -> Pool | None:
    work = _Preparation(store, data, parts, protected_gold(data, gold), wanted)
    return work.pool() if work.stage.done else None


def check_not_empty(data: Data, units: int, counts: Counter[str]) -> None:
    if not units:
        reasons = ", ".join(f"{counts[name]:,} {name}" for name in ("near_copy", *DROPPED) if counts[name])
        raise DataError(
            f"{data.pool}: cleaning leaves nothing of the pool ({reasons}). Change the keys under data.clean."
            if reasons
            else f"{data.pool}: the pool holds no text. Point data.pool at files with unlabelled text."
        )


class _Preparation:
    def __init__(
        self,
        store: AnyPath,
        data: Data,
        parts: Sequence[Part],
        protected: list[Record],
        wanted: int | None,
    ) -> None:
        assert data.pool is not None
        self._store, self._data, self._source, self._parts = store, data, data.pool, parts
        self._protected_records, self._wanted = protected, wanted
        self._bytes = sum(part.size for part in parts)
        self._slices = max(1, math.ceil(self._bytes / SLICE_BYTES))
        reading = self._source.reading
        self._corpus_key = digest(reading, [part.signature for part in parts], data.seed, data.max_rejected)
        texts = [(record.doc_id, record.text, record.lang) for record in protected]
        key = digest(self._corpus_key, data.unit, hashed_values(data.clean, {"deduplicate"}), texts)
        self.folder = Stage.at(store, "refine", 1, key).folder
        self.stage = Stage.at(store, "prepare", 3, key, data.clean.deduplicate, wanted)

    def pool(self) -> Pool:
        summary, output = self.stage.summary, self.stage.output
        report = summary["report"]
        report["near_copies_file"] = str(output / "near_copies.jsonl") if report["near_copies"] else None
        stages = [self.folder, self.stage.folder, self._store / "stages" / "scan" / summary["scan"]]
        return Pool(self.folder, output, summary["sizes"], summary["digests"], report, stages)

    def run(self, backend: Backend, output: AnyPath) -> dict[str, Any]:
        wanted = self._wanted or math.inf
        guess = min(self._slices, wanted * _BYTES_PER_UNIT[self._data.unit] / SLICE_BYTES)
        scan = self._scan(backend, math.ceil(guess))
        sizes: list[int] = []
        digests, copies = [], []
        counts: Counter[str] = Counter()
        seen = SeenHashes()
        with progress.bar("Cleaning the pool", self._wanted, "units") as update:
            while len(sizes) < self._slices and sum(sizes) < wanted:
                # The slices so far show how many units a slice gives, but few of them may mislead.
                more = (wanted - sum(sizes)) * len(sizes) / max(1, sum(sizes)) if sizes else 1
                more = min(more, _FASTEST_GROWTH * max(1, len(sizes))) if self._wanted else more
                wave = range(len(sizes), math.ceil(min(self._slices, len(sizes) + more)))
                scan = scan if wave.stop <= scan["slices"] else self._scan(backend, wave.stop)
                self._refine(
                    backend, wave, scan, lambda done: update(int(done * sum(sizes) / max(1, len(sizes))))
                )
                for number in wave:
                    hashes, report = read_slice(slice_file(self.folder, number))
                    kept = seen.add(hashes) if self._data.clean.deduplicate else np.arange(len(hashes))
                    with atomic_write(kept_file(output, number)) as draft, draft.open("wb") as file:
                        np.save(file, kept.astype(np.int32))
                    counts.update(report["counts"], duplicate=len(hashes) - len(kept))
                    copies += report["near_copies"]
                    sizes.append(len(kept))
                    digests.append(digest(report["digest"], kept.tolist()))
        check_not_empty(self._data, sum(sizes), counts)
        with atomic_write(output / "near_copies.jsonl") as draft:
            draft.write_text("".join(json.dumps(copy) + "\n" for copy in copies))
        tally = Tally(**scan["tally"])
        report = {
            "rows": tally.accepted,
            "rejected": tally.rejected,
            "rejected_folder": f"{scan['folder']}/rejected" if tally.rejected else None,
            "sampled_rows": counts["documents"],
            "near_copies": counts["near_copy"],
            "dropped": {name: counts[name] for name in DROPPED},
            "units": sum(sizes),
        }
        return {"sizes": sizes, "digests": digests, "report": report, "scan": scan["folder"].parent.name}

    def _scan(self, backend: Backend, needed: int) -> dict[str, Any]:
        """Keeps 16, 128, 1,024 or so on slices, so that runs of similar sizes share a pass."""
        kept = 16
        while kept < needed:
            kept *= 8
        kept = min(kept, self._slices)
        stage = Stage.at(self._store, "scan", 1, self._corpus_key, kept)
        data, folder = self._data, stage.folder / "documents"

        def work(_: AnyPath) -> dict[str, Any]:
            scan = Scan(self._source, data.max_rejected, data.seed, self._slices, kept, folder)
            items = list(enumerate(bundles(self._parts)))
            found = {}
            with progress.bar("Reading the pool", len(items), "bundles") as update:
                update(0)
                for index, result in map_unless_small(backend, scan, items, self._bytes <= 4 * BUNDLE_BYTES):
                    found[index] = result
                    update(len(found))
            tally = Tally.of([Tally(**found[index]["tally"]) for index in sorted(found)])
            tally.check(data.max_rejected)
            files = sorted(name for result in found.values() for name in result["files"])
            return {"tally": asdict(tally), "files": files}

        return {**stage.ensure(work).summary, "slices": kept, "folder": folder}

    def _refine(
        self, backend: Backend, wave: range, scan: dict[str, Any], update: Callable[[int], None]
    ) -> None:
        present = paths.names(self.folder)
        missing = [number for number in wave if slice_file(self.folder, number).name not in present]
        if missing:
            files = [scan["folder"] / name for name in scan["files"]]
            refine = CleanSlices(files, self._data, self._protected, self.folder)
            size = min(_MOST_SLICES_PER_TASK, math.ceil(len(missing) / _TASKS_PER_WAVE))
            tasks = [missing[first : first + size] for first in range(0, len(missing), size)]
            done = wave.stop - len(missing)
            for index, _ in map_unless_small(backend, refine, tasks, len(missing) <= 4):
                done += len(tasks[index])
                update(done)

    @functools.cached_property
    def _protected(self) -> ProtectedGold:
        return ProtectedGold(self._protected_records, self._data.unit, self._data.clean.near_copy)
