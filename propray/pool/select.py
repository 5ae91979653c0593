"""Runs the `select` stages, which narrow the pool to the units that are about the task.

The first stage learns a selector from the start of the pool, and does not depend on how much silver a run
wants. The second reads on, until the selector has kept enough units or the corpus ends. The results of each
slice and each group of candidates are committed by themselves, so a killed or a larger run reuses them.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from propray import progress
from propray.backends.base import Backend, Resources
from propray.backends.local import LocalBackend
from propray.paths import AnyPath
from propray.pool.candidates import TRAINING_UNITS, WordFilter, find_candidates
from propray.pool.judging import CANDIDATES_PER_FILE, Encoder, verdict_files
from propray.pool.ngram_scorer import NgramScorer
from propray.pool.on_task import Boundary, Finding, TaskTexts, find_in_sample, find_on_task
from propray.pool.pool import Pool, read_array, write_array
from propray.store.files import atomic_write, digest
from propray.store.stages import Stage

SAMPLE_UNITS = 2000
MIN_UNITS = 200
"""A smaller pool says too little about its make-up, and is used whole."""
_FITTED_CANDIDATES = 2 * CANDIDATES_PER_FILE
_CANDIDATES_PER_ON_TASK_UNIT = 3
_MIN_CANDIDATE_SHARE = 0.03
_MAX_CANDIDATES_PER_CALL = 200_000
_MAX_GROWTH = 8
_EXAMPLES = 5
_EXAMPLE_CHARACTERS = 300
_ENOUGH_BESIDE_OTHER_TEXT = 0.1
_MAX_UNITS_READ_PER_UNIT = 50


class _Search(NamedTuple):
    """A scan's filter and candidates, the embeddings of the first of those, and what they show."""

    word_filter: WordFilter
    candidates: Pool
    vectors: np.ndarray
    finding: Finding


@dataclass(frozen=True)
class Selection:
    """What a run asks of the `select` stages."""

    store: AnyPath
    task: TaskTexts
    everything_else: str | None
    """A phrase for the class that any text can belong to, if the task has one."""
    encoder: Encoder
    encoder_digest: str
    resources: Resources
    deduplicated: bool
    wanted: int | None
    """The number of units that the run tags, or None for all."""

    def run(self, pool: Pool, prepare: Callable[[int], Pool], backend: Backend) -> Pool:
        """Return the on-task units of the corpus, of which `prepare` gives a pool of any least size."""
        selector, stage = self._stages(pool)
        corpus = _Corpus(pool, prepare, self.wanted or math.inf)
        selector.ensure(lambda output: self._fit(corpus, backend, selector.folder, output))
        stage.ensure(lambda output: self._select(corpus, backend, selector, output))
        return self._selected(pool)

    def stored(self, pool: Pool) -> Pool | None:
        """Return what `run` would if the store already holds it, and otherwise None."""
        return self._selected(pool) if all(stage.done for stage in self._stages(pool)) else None

    def estimate(self, texts: pa.Array) -> dict[str, Any] | None:
        """Return the report of a selection among these units of the pool alone, made in this process."""
        if len(texts) < MIN_UNITS:
            return None
        _, sample, finding = self._compare(texts, LocalBackend())
        is_kept = np.full(len(texts), finding.on_task == "all" or bool(self.everything_else))
        if finding.boundary and not self.everything_else:
            is_kept = finding.boundary.keeps(sample)
        kept, dropped = texts.filter(is_kept), texts.filter(~is_kept)
        return self._report(float(is_kept.mean()), len(texts), len(kept), kept, dropped)

    def _compare(self, texts: pa.Array, backend: Backend) -> tuple[np.ndarray, np.ndarray, Finding]:
        """Return the embeddings of the task's texts and of these units, and what comparing them shows."""
        both = pa.concat_arrays([pa.array(self.task.texts, texts.type), texts])
        vectors, sample = np.split(self._embed(backend, both), [len(self.task.texts)])
        return vectors, sample, find_in_sample(self.task, vectors, sample)

    def _report(
        self, share: float, read: int, units: int, kept: pa.Array, dropped: pa.Array
    ) -> dict[str, Any]:
        """Return the `selection` of a pool's report, with the first of the `kept` and `dropped` texts."""
        return {
            "compared_with": "gold" if self.task.are_gold else "queries",
            "everything_else": self.everything_else,
            "on_task_share": 1.0 if self.everything_else else share,
            "read_units": read,
            "units": units,
            "kept": [text[:_EXAMPLE_CHARACTERS] for text in kept[:_EXAMPLES].to_pylist()],
            "dropped": [text[:_EXAMPLE_CHARACTERS] for text in dropped[:_EXAMPLES].to_pylist()],
        }

    def _stages(self, pool: Pool) -> tuple[Stage, Stage]:
        inputs = pool.slices.name, self.deduplicated, asdict(self.task), self.encoder_digest
        selector = Stage.at(self.store, "select", 1, inputs, bool(self.everything_else))
        return selector, Stage.at(self.store, "select", 1, selector.key, self.wanted, self.everything_else)

    def _selected(self, pool: Pool) -> Pool:
        selector, stage = self._stages(pool)
        summary = stage.summary
        stages = [*pool.stages, *(self.store / "stages" / name for name in summary["stages"])]
        report = {**(summary["pool"] or pool.report), "selection": summary["selection"]}
        pool = replace(pool, report=report, stages=[*stages, selector.folder, stage.folder])
        if "sizes" not in summary:
            return pool
        return replace(pool, prepared=stage.output, sizes=summary["sizes"], digests=summary["digests"])

    def _fit(self, corpus: "_Corpus", backend: Backend, folder: AnyPath, output: AnyPath) -> dict[str, Any]:
        """Learn the word filter and the boundary, unless all of the pool is on-task or none of it is."""
        task, pool = self.task, corpus.at_least(SAMPLE_UNITS)
        if len(pool) < MIN_UNITS:
            return {"on_task": "all"}
        sample_texts = pool.texts(0, SAMPLE_UNITS)
        progress.note("Estimating how much of the pool is on-task.")
        vectors, sample, finding = self._compare(sample_texts, backend)
        share = float(finding.boundary.keeps(sample).mean()) if finding.boundary else 0.0
        is_enough = bool(self.everything_else) and share >= _ENOUGH_BESIDE_OTHER_TEXT
        # A few on-task rows make no gap in a sample, so with class names the scan looks for more first.
        if is_enough or (finding.on_task == "all" and (task.are_gold or len(pool) <= SAMPLE_UNITS)):
            return {"on_task": "all"}

        def search(wanted: Sequence[str], candidate_share: float) -> _Search:
            pool = corpus.at_least(max(TRAINING_UNITS, math.ceil(_FITTED_CANDIDATES / candidate_share)))
            word_filter = WordFilter.fit(wanted, pool, candidate_share)
            candidates = find_candidates(backend, pool, word_filter, folder)
            fitted = self._embed(backend, candidates.texts(0, _FITTED_CANDIDATES))
            finding = find_on_task(task, vectors, np.r_[fitted, sample[~word_filter.passes(sample_texts)]])
            return _Search(word_filter, candidates, fitted, finding)

        passed = min(1, max(_MIN_CANDIDATE_SHARE, _CANDIDATES_PER_ON_TASK_UNIT * share))
        found = search(task.texts, passed)
        has_seen_all = corpus.is_exhausted and len(found.vectors) == len(found.candidates)
        if found.finding.on_task == "none" and not (self.everything_else or has_seen_all):
            # On-task text may be rarer still, so ten times as much is read through a finer filter.
            found = search(task.texts, passed / 10)
        if found.finding.boundary and not task.are_gold and passed < 1:
            # Names share few words with the texts that they stand for, so the texts found search again.
            texts = found.candidates.texts(0, _FITTED_CANDIDATES)
            found = search(texts.filter(found.finding.boundary.keeps(found.vectors)).to_pylist(), passed)
        (word_filter, candidates, fitted, finding), pool = found, corpus.pool
        if not (boundary := finding.boundary):
            return {"on_task": "all" if self.everything_else else finding.on_task, "read": len(pool)}
        with atomic_write(output / "selector.npz") as draft, draft.open("wb") as file:
            np.savez_compressed(
                file, table=word_filter.scorer.table, threshold=word_filter.threshold, **boundary._asdict()
            )
        is_kept = boundary.keeps(fitted)
        for number, (_, path) in enumerate(verdict_files(candidates, 0, len(fitted), output)):
            write_array(path, is_kept[number * CANDIDATES_PER_FILE :][:CANDIDATES_PER_FILE])
        return {"on_task": "some", "read": len(pool), "boundary": digest(boundary.weights.tolist())}

    def _embed(self, backend: Backend, texts: pa.Array) -> np.ndarray:
        return backend.call(functools.partial(self.encoder.embed, texts), self.resources)

    def _select(
        self, corpus: "_Corpus", backend: Backend, selector: Stage, output: AnyPath
    ) -> dict[str, Any]:
        """Keep enough on-task units, and return the summary."""
        on_task, pool = selector.summary["on_task"], corpus.pool
        first, nothing = pool.texts(0, MIN_UNITS), pool.texts(0, 0)
        unchanged = {"pool": None, "stages": _stage_names(pool)}
        if on_task == "all" or (self.everything_else and not self.wanted):
            return {**unchanged, "selection": self._report(1, len(pool), len(pool), first, nothing)}
        if on_task == "none":
            selection = self._report(0, selector.summary["read"], 0, nothing, first)
            return {**unchanged, "selection": selection, "sizes": [], "digests": []}

        pool, candidates, is_kept = self._read_on(corpus, backend, selector)
        read = round(len(pool) * len(is_kept) / len(candidates))
        positions = pool.positions_of(candidates)[np.flatnonzero(is_kept)]
        share = len(positions) / read
        if self.everything_else and self.wanted:
            # Any text is on-task. Text like the gold teaches most, so it gets up to half of the silver.
            positions = positions[: self.wanted // 2]
            others = np.setdiff1d(np.arange(min(len(pool), max(read, self.wanted))), positions)
            count = min(len(others), self.wanted - len(positions))
            positions = np.union1d(positions, others[np.arange(count) * len(others) // max(1, count)])
        selected = pool.subset(positions, output)
        if not self.everything_else:
            # A larger selection begins with a smaller one, and these digests let it reuse that silver.
            selected = replace(
                selected, digests=[digest(one, selector.summary["boundary"]) for one in candidates.digests]
            )
        dropped = nothing if self.everything_else else first.filter(~np.isin(range(len(first)), positions))
        return {
            "pool": pool.report,
            "stages": _stage_names(pool),
            "selection": self._report(share, read, len(selected), selected.texts(0, _EXAMPLES), dropped),
            "sizes": selected.sizes,
            "digests": selected.digests,
        }

    def _read_on(self, corpus: "_Corpus", backend: Backend, selector: Stage) -> tuple[Pool, Pool, np.ndarray]:
        """Return the pool that was read, its candidates, and whether each of the first ones is on-task."""
        stored = read_array(selector.output / "selector.npz")
        word_filter = WordFilter(NgramScorer(stored["table"]), float(stored["threshold"]))
        boundary = Boundary(stored["weights"], float(stored["bias"]))
        wanted, most_units = self.wanted or math.inf, math.inf
        if self.everything_else:
            wanted, most_units = wanted / 2, _MAX_UNITS_READ_PER_UNIT * wanted

        def scan(pool: Pool) -> Pool:
            return find_candidates(backend, pool, word_filter, selector.folder)

        pool, is_kept = corpus.at_least(selector.summary["read"]), np.zeros(0, bool)
        candidates = scan(pool)
        while (kept := int(is_kept.sum())) < wanted:
            # So many more candidates should be enough, going by those that have been judged.
            more = min(_MAX_CANDIDATES_PER_CALL, (wanted - kept) * len(is_kept) / max(1, kept) if kept else 0)
            if len(is_kept) == len(candidates):
                if corpus.is_exhausted or len(pool) >= most_units:
                    break
                growth = min(_MAX_GROWTH, 1.1 * wanted / max(1, kept))
                candidates = scan(pool := corpus.at_least(math.ceil(min(most_units, growth * len(pool)))))
            # A last group that was not full has grown with the pool, and is judged again.
            first = len(is_kept) - len(is_kept) % CANDIDATES_PER_FILE
            work = verdict_files(candidates, first, len(is_kept) + math.ceil(more or 1), selector.output)
            if missing := [(rows, path) for rows, path in work if not path.is_file()]:
                count = sum(len(rows) for rows, _ in missing)
                progress.note(f"Judging {count:,} candidates, with {kept:,} on-task units found so far.")
                backend.call(functools.partial(self.encoder.judge, boundary, missing), self.resources)
            is_kept = np.concatenate([is_kept[:first], *(read_array(path) for _, path in work)])
        return pool, candidates, is_kept


def _stage_names(pool: Pool) -> list[str]:
    return [f"{stage.parent.name}/{stage.name}" for stage in pool.stages]


class _Corpus:
    """The prepared start of a corpus, which grows on demand."""

    def __init__(self, pool: Pool, prepare: Callable[[int], Pool], asked_for: float) -> None:
        self.pool, self._prepare, self._asked_for = pool, prepare, asked_for

    def at_least(self, units: int) -> Pool:
        """Return a pool of at least this many units, or of all if there are fewer."""
        if len(self.pool) < units and not self.is_exhausted:
            self.pool, self._asked_for = self._prepare(units), units
        return self.pool

    @property
    def is_exhausted(self) -> bool:
        """Whether the corpus is known to have no more units."""
        return len(self.pool) < self._asked_for
