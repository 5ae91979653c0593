"""Runs the three background threads of a session, which rank the pool, embed it, and read the corpus."""

import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from propray import progress
from propray.errors import ProprayError
from propray.formats.corpus import RowCounts
from propray.labelling.embeddings import Embeddings, encoder_for, leaving_a_core
from propray.labelling.pool import Corpus, Pool
from propray.labelling.ranking import Focus, Ranking, Snapshot

_ROWS_PER_SEARCH = 2000
_GROWTH_WORTH_RANKING = 1.3
_NICENESS = 10
_SECONDS_TO_SHOW_A_ROW = 0.04
_SECONDS_TO_YIELD = 1.0
_SECONDS_BETWEEN_CHECKS = 0.05


class Learner:
    """Keeps `ranking` up to date with the latest snapshot, with the pool and with its embeddings."""

    def __init__(self, corpus: Corpus, pool: Pool, encoder: str | None) -> None:
        self.corpus, self.pool, self.named_encoder = corpus, pool, encoder
        self.embeddings = Embeddings(pool)
        self.ranking: Ranking | None = None
        self._snapshot: Snapshot | None = None
        self._problems: dict[str, str] = {}
        self._is_reading, self._is_sampled = True, corpus.share < 1
        self._is_stale = False
        self._changed = threading.Condition()
        self._is_idle, self._stopped = threading.Event(), threading.Event()
        pool.add(corpus.first_units)

    def tell(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._rank_again()

    def wait_for(self, revision: int, seconds: float) -> None:
        """Wait until the ranking knows this revision of the session, but for no more than `seconds`."""
        with self._changed:
            self._changed.wait_for(lambda: self.ranking and self.ranking.revision >= revision, seconds)

    def status(self) -> dict[str, Any]:
        return {
            "rows": len(self.pool),
            "embedded": int(self.embeddings.is_embedded.sum()),
            "isLoading": not self.embeddings.is_loaded and "embed" not in self._problems,
            "isReading": self._is_reading,
            "isSampled": self._is_sampled,
            "problems": list(self._problems.values()),
        }

    @contextmanager
    def running(self) -> Iterator[None]:
        jobs = {"rank": self._rank, "embed": self._embed, "read": self._read}
        threads = [threading.Thread(target=self._run, args=job, daemon=True) for job in jobs.items()]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stopped.set()
            self._is_idle.set()
            self._rank_again()
            for thread in threads:
                thread.join()

    def _run(self, name: str, job: Callable[[], None]) -> None:
        """Run a thread's job. If it fails, labelling goes on without it, and the page says why."""
        if sys.platform == "linux":
            # There a thread has a priority of its own. The requests and the browser come first.
            os.nice(_NICENESS)
        try:
            job()
        except Exception as error:
            is_expected = isinstance(error, ProprayError | OSError)
            cause = str(error).partition("\nSet model.encoder")[0] if is_expected else repr(error)
            consequence = {
                "rank": "Rows come in random order, because ranking them failed.",
                "embed": "Rows are compared by their words alone. Check --encoder and start again.",
                "read": "Only some of the corpus was read.",
            }[name]
            self._problems[name] = f"{consequence} {cause}"
            progress.warn(self._problems[name])
            if not is_expected:
                raise
        finally:
            self._is_reading &= name != "read"
            if name == "rank":
                self._is_idle.set()

    @property
    def can_rank(self) -> bool:
        return "rank" not in self._problems

    def _rank_again(self) -> None:
        with self._changed:
            self._is_stale = True
            self._changed.notify_all()

    def _rank(self) -> None:
        from threadpoolctl import threadpool_limits

        from propray.labelling.ranker import Ranker

        # NumPy's and SciPy's threads spin while they wait, and take the cores from each other.
        with threadpool_limits(1, "blas"):
            self._keep_ranking(Ranker(self.pool, self.embeddings).rank)

    def _keep_ranking(self, rank: Callable[[Snapshot], Ranking]) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._is_stale or self._stopped.is_set())
                self._is_idle.clear()
            # The request that brought a label is still under way, and should have the cores.
            if self._stopped.wait(_SECONDS_TO_SHOW_A_ROW):
                return
            self._is_stale = False
            assert self._snapshot
            ranking = rank(self._snapshot)
            with self._changed:
                self.ranking = ranking
                self._changed.notify_all()
            self._is_idle.set()

    def _may_go_on(self) -> bool:
        """Let a ranking that is under way finish first, and return whether the session is still open."""
        self._is_idle.wait(_SECONDS_TO_YIELD if self.ranking else None)
        return not self._stopped.is_set()

    def _embed(self) -> None:
        if not self._may_go_on():
            return
        encoder = self.named_encoder or encoder_for(self.corpus.first_units)
        self.embeddings.open_cache(encoder, self.corpus.source.path)
        self._rank_again()
        self.embeddings.load(encoder)
        with leaving_a_core():
            self._keep_embedding()

    def _keep_embedding(self) -> None:
        ranked_at = 0
        while self._may_go_on():
            lacked_wanted = self.embeddings.lacks_wanted
            if not self.embeddings.embed_some():
                self._stopped.wait(_SECONDS_BETWEEN_CHECKS)
                continue
            embedded = int(self.embeddings.is_embedded.sum())
            has_grown = embedded >= min(_GROWTH_WORTH_RANKING * ranked_at, len(self.pool))
            if has_grown or (lacked_wanted and not self.embeddings.lacks_wanted):
                ranked_at = embedded
                self._rank_again()
        self.embeddings.save()

    def _read(self) -> None:
        """Read the sample. Then, if it is not the whole corpus, scan the corpus for each search or class."""
        from propray.labelling import words

        row_counts, size = RowCounts(), len(self.pool)
        for batch in self.corpus.batches(0, row_counts):
            if not self._may_go_on():
                return
            self.pool.add(batch, self.corpus.share)
            if len(self.pool) >= 2 * size:
                size = len(self.pool)
                self._rank_again()
            if self.corpus.is_sample_complete(self.pool):
                self._is_sampled = True
                break
        if row_counts.rejected:
            progress.warn(
                f"{row_counts.rejected:,} bad rows are left out. The first is {row_counts.first_problem}"
            )
        self._rank_again()
        words.warm_up()
        scanned, seeds = Focus(), itertools.count(1)
        self._is_reading = False
        while self._is_sampled and not self._stopped.wait(_SECONDS_BETWEEN_CHECKS):
            if self.ranking and self.ranking.focus != scanned:
                scanned, self._is_reading = self.ranking.focus, True
                self._scan(scanned, next(seeds))
                self._is_reading = False
            if self.pool.is_full:
                self._problems["full"] = "Searches bring in no more of the corpus until you start again."
                return

    def _scan(self, focus: Focus, seed: int) -> None:
        """Add the units whose words suit the focus as well as those of the pool's best rows do."""
        found = 0
        for batch in self.corpus.batches(seed, RowCounts()):
            ranking = self.ranking
            if not (self._may_go_on() and ranking and ranking.scorer and ranking.focus == focus):
                return
            scores = ranking.scorer.scores(pa.array([unit.text for unit in batch], pa.large_string()))
            if added := self.pool.add(itertools.compress(batch, scores > max(0, ranking.threshold))):
                self._rank_again()
            if (found := found + added) >= _ROWS_PER_SEARCH or self.pool.is_full:
                return
