"""Fits the head to a session's labels, and ranks the whole pool for the user's focus."""

import functools
from collections.abc import Sequence

import numpy as np
import regex
from scipy import special

from propray.labelling.embeddings import Embeddings
from propray.labelling.head import Head, centred
from propray.labelling.pool import Pool
from propray.labelling.ranking import RECENT_LABELS, Ranking, Snapshot
from propray.labelling.words import WordStatistics
from propray.pool.ngram_scorer import NgramScorer
from propray.recipe.tasks import TEXT_CLASSIFICATION
from propray.records import Record
from propray.selection.candidates import Candidate
from propray.selection.diversity import choose_varied, cover
from propray.selection.suspects import rank_suspects
from propray.selection.uncertainty import Uncertainty
from propray.text.units import UNSPACED, WORD_CHARACTER

_RANKED = 30
_CANDIDATES = 500
_CANDIDATES_BY_WORDS = 150
_SAMPLE = 2000
_MIN_EMBEDDED = 100
_MAX_FITTED = 10_000
_MAX_EXAMPLES = 200
_EXAMPLE_CHARACTERS = 10_000
_BEST_BY_WORDS = 200
_LOGITS_PER_BLOCK = 1_000_000
_DOUBT_SCALE = 1.0
_NOISE = 0.3
_SHARPNESS = 3
"""The power of the cosine by which one row stands for another, so that only near neighbours do."""
_MIN_SUSPICION = 0.98
"""Chosen rows are hard, so the model mildly contradicts many labels that are right."""
_MIN_LABELS_TO_DOUBT = 3
_WEIGHT_OF_UNWANTED = 0.3
_WHITENING_SHRINKAGE = 5
_WORD = regex.compile(rf"{WORD_CHARACTER}+|[{UNSPACED}]", regex.V1)


class Ranker:
    """Ranks the pool again and again, and keeps what changes slowly from one ranking to the next."""

    def __init__(self, pool: Pool, embeddings: Embeddings) -> None:
        self.pool, self.embeddings = pool, embeddings
        self._words: tuple[int, WordStatistics] | None = None
        self._changed_share: tuple[int, float | None] = (0, None)

    def rank(self, snapshot: Snapshot) -> Ranking:
        work = _Round(self, snapshot)
        head, held_out = work.fit(work.labelled)
        focus, scorer, threshold = snapshot.focus, None, 0.0
        if focus.kind == "useful":
            rows, wanted = work.most_useful(head), work.like_any_class()
        else:
            rows, wanted, scorer, threshold = work.likeliest()
        phrases = [*filter(None, snapshot.classes.values()), *[focus.value] * (focus.kind == "search")]
        self.embeddings.want(phrases, np.r_[work.capped(work.labelled)[::-1], wanted])
        if head and abs(len(work.labelled) - self._changed_share[0]) >= RECENT_LABELS // 5:
            self._changed_share = len(work.labelled), work.changed_share(head)
        doubted = work.doubted(head, held_out) if head else {}
        keys = self.pool.keys[rows].tolist()
        changed_share = self._changed_share[1]
        return Ranking(snapshot.revision, focus, keys, head, doubted, changed_share, scorer, threshold)

    def word_statistics(self) -> WordStatistics:
        size = len(self.pool)
        if not self._words or size >= 2 * self._words[0]:
            sample = self.pool.texts(self.pool.shuffled(np.arange(size), _SAMPLE), _EXAMPLE_CHARACTERS // 4)
            self._words = size, WordStatistics(sample)
        return self._words[1]


class _Round:
    """One ranking's view of the pool, which goes on growing and being embedded meanwhile."""

    def __init__(self, ranker: Ranker, snapshot: Snapshot) -> None:
        self._ranker, self._snapshot = ranker, snapshot
        self._pool, self._embeddings = ranker.pool, ranker.embeddings
        self._size = self._embeddings.look_up_new_rows()
        self._is_embedded = self._embeddings.is_embedded[: self._size].copy()
        self._vectors = self._embeddings.vectors[: self._size]
        self._labels = {
            row: labels
            for key, labels in snapshot.labels.items()
            if (row := self._pool.number_of.get(key, self._size)) < self._size
        }
        self.labelled = np.array(list(self._labels), int)
        self._shown = self._rows_of([snapshot.shown])
        self._is_open = np.ones(self._size, bool)
        self._is_open[np.r_[self.labelled, self._shown, self._rows_of([*snapshot.skipped])]] = False
        self._sample = self._pool.shuffled(np.flatnonzero(self._is_embedded), _SAMPLE)
        self._has_vectors = len(self._sample) >= min(_MIN_EMBEDDED, self._size)

    def _rows_of(self, keys: Sequence[int | None]) -> np.ndarray:
        rows = np.array([self._pool.number_of.get(key or 0, self._size) for key in keys], int)
        return rows[rows < self._size]

    @functools.cached_property
    def _centre(self) -> np.ndarray:
        return self._vectors[self._sample].mean(0)

    def _centred(self, rows: np.ndarray) -> np.ndarray:
        return centred(self._vectors[rows], self._centre)

    def _fitted(self, rows: np.ndarray) -> np.ndarray:
        rows = self.capped(rows)
        return rows[self._is_embedded[rows]]

    def capped(self, rows: np.ndarray) -> np.ndarray:
        """Return the labelled rows, or of very many the latest and a sample of the others."""
        if len(rows) <= _MAX_FITTED:
            return rows
        earlier, latest = np.split(rows, [-_MAX_FITTED // 5])
        return np.r_[self._pool.shuffled(earlier, _MAX_FITTED - len(latest)), latest]

    def _targets(self, rows: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        numbers = {name: number for number, name in enumerate(classes)}
        targets = np.zeros((len(rows), len(classes)), np.float32)
        for position, row in enumerate(rows.tolist()):
            for name in self._labels[row]:
                targets[position, numbers[name]] = 1
        return targets

    def fit(self, rows: np.ndarray, classes: Sequence[str] = ()) -> tuple[Head | None, np.ndarray]:
        """Return a head for these labelled rows if there can be one yet, and its held-out probabilities."""
        snapshot, rows = self._snapshot, self._fitted(rows)
        names = {name: self._embeddings.of_phrase(text) for name, text in snapshot.classes.items() if text}
        used = {name for row in rows.tolist() for name in self._labels[row]}
        classes = classes or [one for one in snapshot.classes if one in used or names.get(one) is not None]
        if not self._has_vectors or len(classes) < (1 if snapshot.multi_label else 2):
            return None, np.zeros(0)
        nothing = np.zeros_like(self._centre)
        named = np.stack([nothing if (vector := names.get(one)) is None else vector for one in classes])
        targets = self._targets(rows, classes)
        return Head.fit(classes, self._centre, self._vectors[rows], targets, named, snapshot.multi_label)

    def most_useful(self, head: Head | None) -> np.ndarray:
        """Return rows that stand for many doubtful rows, and are unlike each other and the labelled ones."""
        rows = np.flatnonzero(self._is_open & self._is_embedded)
        if not self._has_vectors or len(rows) < min(_RANKED, self._is_open.sum()):
            return self._varied_by_words()
        if not len(rows):
            return rows
        worth = self._worth(head, rows) if head else np.ones(len(rows), np.float32)
        # The candidates are drawn by their worth, since the very top of a large pool is mostly oddities.
        noise = np.random.default_rng(len(self.labelled)).gumbel(size=len(rows))
        drawn = _best(np.log(worth + 1e-30) + _NOISE * noise, _CANDIDATES)
        rows, worth, vectors = rows[drawn], worth[drawn], self._centred(rows[drawn])
        known = self._centred(self._fitted(np.r_[self.labelled, self._shown]))
        covered = (vectors @ known.T).max(1, initial=0) ** _SHARPNESS
        similarities = np.maximum(vectors @ vectors.T, 0) ** _SHARPNESS
        documents = [self._pool.records[row].doc_id for row in rows]
        return rows[cover(similarities, worth / worth.max(), documents, min(_RANKED, len(rows)), covered)]

    def _varied_by_words(self) -> np.ndarray:
        rows = self._pool.shuffled(np.flatnonzero(self._is_open), _CANDIDATES_BY_WORDS).tolist()
        candidates = [Candidate(self._pool.records[row], Uncertainty(1.0, {})) for row in rows]
        row_of = {candidate.record.text: row for candidate, row in zip(candidates, rows, strict=True)}
        return np.array([row_of[one.record.text] for one in choose_varied(candidates, _RANKED)], int)

    def _worth(self, head: Head, rows: np.ndarray) -> np.ndarray:
        """Return the head's doubt about each row, which counts for less in a class that has many labels."""
        scarcity = 1 / (1 + self._targets(self._fitted(self.labelled), head.classes).sum(0))
        step, uncertainties, scarcities = _LOGITS_PER_BLOCK // len(head.classes), [], []
        for block in np.split(rows, range(step, len(rows), step)):
            logits = head.logits(self._vectors[block])
            if head.multi_label:
                uncertainties.append(special.expit(-np.abs(logits)) @ scarcity)
                continue
            best = np.arange(len(block)), logits.argmax(1)
            highest = logits[best]
            logits[best] = -np.inf
            uncertainties.append(highest - logits.max(1))
            scarcities.append(scarcity[best[1]])
        if head.multi_label:
            return np.concatenate(uncertainties) + 1e-12
        margins = np.concatenate(uncertainties)
        return np.exp(-margins / (_DOUBT_SCALE * np.median(margins) + 1e-6)) * np.concatenate(scarcities)

    def like_any_class(self) -> np.ndarray:
        """Return the rows to embed first if the labels show that some of the pool belongs to no class."""
        classes = self._snapshot.classes
        is_wanted = np.array([any(map(classes.get, labels)) for labels in self._labels.values()], bool)
        if self._is_embedded.all() or is_wanted.all() or not is_wanted.any():
            return np.zeros(0, int)
        scorer = self._scorer_of(self.labelled[is_wanted], self.labelled[~is_wanted])
        return self._best_open(self._pool.scores(scorer)[: self._size], _CANDIDATES)

    def likeliest(self) -> tuple[np.ndarray, np.ndarray, NgramScorer, float]:
        """Rank by words and by meaning at once, for a search or a class.

        Return the best rows, the best by words alone, the words' scorer and the last of those rows' score.
        """
        focus = self._snapshot.focus
        is_wanted = np.array([focus.value in labels for labels in self._labels.values()], bool)
        wanted, unwanted = self.labelled[is_wanted], self.labelled[~is_wanted]
        phrase = focus.value if focus.kind == "search" else self._snapshot.classes.get(focus.value, "")
        if is_query := focus.kind == "search" or not len(wanted):
            scorer = self._ranker.word_statistics().scorer_of_query(phrase)
            direction = self._embeddings.of_phrase(phrase) if phrase else None
        else:
            scorer, direction = self._scorer_of(wanted, unwanted), self._direction_of(wanted, unwanted)
        by_words = self._pool.scores(scorer)[: self._size]
        best_by_words = self._best_open(by_words, _BEST_BY_WORDS)
        threshold = float(by_words[best_by_words].min(initial=np.inf))
        if is_query:
            by_words[self._lacking(phrase, best_by_words)] = 0
        scores = (by_words - by_words.mean()) / (by_words.std() + 1e-9)
        if direction is not None and self._has_vectors:
            ray = Head([""], self._centre, direction[:, None], np.zeros(1, np.float32), False)
            by_meaning = ray.logits(self._vectors)[:, 0]
            usual = by_meaning[self._sample]
            scores += self._is_embedded * (by_meaning - usual.mean()) / (usual.std() + 1e-9)
        elif is_query:
            scores[by_words <= 0] = -np.inf
        return self._best_open(scores, _RANKED), best_by_words, scorer, threshold

    def _lacking(self, query: str, rows: np.ndarray) -> np.ndarray:
        """Return the rows that have none of the query's words, and so scored by a collision of hashes."""
        words, texts = _WORD.findall(query.casefold()), map(str.casefold, self._pool.texts(rows))
        return rows[np.array([not any(word in text for word in words) for text in texts], bool)]

    def _scorer_of(self, wanted: np.ndarray, unwanted: np.ndarray) -> NgramScorer:
        texts = (self._pool.texts(rows[-_MAX_EXAMPLES:], _EXAMPLE_CHARACTERS) for rows in (wanted, unwanted))
        return self._ranker.word_statistics().scorer_of_examples(*texts)

    def _direction_of(self, wanted: np.ndarray, unwanted: np.ndarray) -> np.ndarray | None:
        """Return the direction from the unwanted rows to the wanted, less what varies all over the pool."""
        wanted, unwanted = self._fitted(wanted), self._fitted(unwanted)
        if not (self._has_vectors and len(wanted)):
            return None
        direction, sample = self._centred(wanted).mean(0), self._centred(self._sample)
        if len(unwanted):
            direction -= _WEIGHT_OF_UNWANTED * self._centred(unwanted).mean(0)
        shrinkage = _WHITENING_SHRINKAGE * np.eye(len(direction), dtype=np.float32) / len(direction)
        return np.linalg.solve(sample.T @ sample / len(sample) + shrinkage, direction)

    def _best_open(self, scores: np.ndarray, count: int) -> np.ndarray:
        rows = np.flatnonzero(self._is_open & np.isfinite(scores))
        return rows[_best(scores[rows], count)]

    def changed_share(self, head: Head) -> float | None:
        """Return the share of a sample that a head without the latest labels would label differently."""
        if len(self.labelled) <= RECENT_LABELS:
            return None
        earlier, _ = self.fit(self.labelled[:-RECENT_LABELS], head.classes)
        assert earlier
        before, now = (one.logits(self._vectors[self._sample]) for one in (earlier, head))
        differs = (
            ((before > 0) != (now > 0)).any(1) if head.multi_label else before.argmax(1) != now.argmax(1)
        )
        return float(differs.mean())

    def doubted(self, head: Head, held_out: np.ndarray) -> dict[int, str]:
        """Return the objection to each label that the other labels firmly contradict, the worst first."""
        rows = self._fitted(self.labelled)
        targets = self._targets(rows, head.classes)
        # A class with few labels is not known well enough to say what does not belong to it.
        errors = np.abs(targets - held_out) * (targets.sum(0) > _MIN_LABELS_TO_DOUBT)
        errors = (errors if head.multi_label else errors * targets).max(1, initial=0)
        # With several labels, a row has many chances to be contradicted.
        least = _MIN_SUSPICION ** (1 / 4 if head.multi_label else 1)
        positions = [place for place in _best(errors, _MAX_EXAMPLES) if errors[place] > least]
        gold, predicted = [], []
        for position in positions:
            labels, probs = self._labels[rows[position]], held_out[position].tolist()
            gold.append(
                Record("", "", labels=labels) if head.multi_label else Record("", "", label=labels[0])
            )
            predicted.append(Record("", "", probs=dict(zip(head.classes, probs, strict=True))))
        objections: dict[int, str] = {}
        for index, suspect in rank_suspects(TEXT_CLASSIFICATION, gold, predicted):
            if suspect.suspicion > least:
                objection = f"suggests {suspect.suggested}" if suspect.suggested else f"doubts {suspect.gold}"
                objections.setdefault(int(self._pool.keys[rows[positions[index]]]), objection)
        return objections


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of the `count` highest scores, the highest first."""
    best = np.argpartition(-scores, count)[:count] if len(scores) > count else np.arange(len(scores))
    return best[np.argsort(-scores[best], kind="stable")]
