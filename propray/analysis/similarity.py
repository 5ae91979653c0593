"""How alike sets of text are, by the frequencies of their words."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np
from scipy import special, stats
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from propray import progress
from propray.errors import DataError
from propray.formats import discovery, sampling
from propray.recipe.data import Source
from propray.records import Record
from propray.text.units import units, words

RUNS = 10
SAMPLE = 10_000
_FEWEST_SENTENCES = 10
_WORDS_SHOWN = 8


class _Text:
    """A set's words as numbers, each with its sentence and its document."""

    def __init__(self, name: str, records: Sequence[Record], vocabulary: dict[str, int]) -> None:
        sentences = [
            (record.doc_id, own)
            for record in records
            for start, end in units(record.text, "sentence", record.lang)
            if (own := _content_words(record.text[start:end]))
        ]
        if len(sentences) < _FEWEST_SENTENCES:
            raise DataError(
                f"{name} has {len(sentences)} sentences. Comparing takes {_FEWEST_SENTENCES} or more."
            )
        sizes = [len(own) for _, own in sentences]
        self.words = np.array(
            [vocabulary.setdefault(w, len(vocabulary)) for _, own in sentences for w in own]
        )
        self.homes = {
            "sentence": np.arange(len(sentences)).repeat(sizes),
            "document": np.unique([document for document, _ in sentences], return_inverse=True)[1].repeat(
                sizes
            ),
        }

    def count(self, unit: str) -> int:
        return int(self.homes[unit].max()) + 1

    def halves(self, unit: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        first = (rng.permutation(self.count(unit)) % 2 == 0)[self.homes[unit]]
        return self.words[first], self.words[~first]


def read_text(source: Source) -> list[Record]:
    """Of a large corpus, a sample."""
    records, tally, scale = sampling.sample(discovery.parts(source), source)
    tally.check(0.05)
    if scale > 1.01:
        progress.note(f"{source}: reading {len(records):,} rows, about {1 / scale:.1%} of it.")
    return records


def similarity_of(sets: Mapping[str, Sequence[Record]]) -> dict[str, Any]:
    vocabulary: dict[str, int] = {}
    texts = {name: _Text(name, records, vocabulary) for name, records in sets.items()}
    rng = np.random.default_rng(0)
    comparisons: list[dict[str, Any]] = []
    for name, text in texts.items():
        for unit in (unit for unit in text.homes if text.count(unit) > 1):
            runs = [_compared(*text.halves(unit, rng), rng) for _ in range(RUNS)]
            comparisons.append({"sets": [name, name], "halves_by": unit, **_summed(runs), "words": None})
    for (left, ours), (right, theirs) in combinations(texts.items(), 2):
        runs = [_compared(ours.words, theirs.words, rng) for _ in range(RUNS)]
        different = _most_different(ours.words, theirs.words, list(vocabulary))
        comparisons.append({"sets": [left, right], "halves_by": None, **_summed(runs), "words": different})
    sizes = {
        name: {
            "words": len(own.words),
            "sentences": own.count("sentence"),
            "documents": own.count("document"),
        }
        for name, own in texts.items()
    }
    return {"sets": sizes, "runs": RUNS, "sample": SAMPLE, "comparisons": comparisons}


def _content_words(text: str) -> list[str]:
    plain = (text[start:end].casefold() for start, end in words(text) if text[start].isalpha())
    # A lone Latin letter is mostly the rest of a contraction.
    return [
        word for word in plain if word not in ENGLISH_STOP_WORDS and not (len(word) == 1 and word.isascii())
    ]


def _compared(left: np.ndarray, right: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
    """Wilcoxon's p and the Jensen-Shannon divergence, for a sample of each, drawn with replacement."""
    size = max(left.max(), right.max()) + 1
    ours, theirs = (np.bincount(rng.choice(own, SAMPLE), minlength=size) for own in (left, right))
    p = stats.wilcoxon(ours, theirs, method="asymptotic").pvalue if (ours != theirs).any() else 1
    return float(p), float(_divergences(ours / SAMPLE, theirs / SAMPLE).sum())


def _divergences(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Each word's part in the divergence, in bits."""
    middle = (ours + theirs) / 2
    return (special.rel_entr(ours, middle) + special.rel_entr(theirs, middle)) / (2 * np.log(2))


def _summed(runs: Sequence[tuple[float, float]]) -> dict[str, float]:
    chances, divergences = zip(*runs, strict=True)
    return {"lowest_p": min(chances), "highest_p": max(chances), "divergence": fmean(divergences)}


def _most_different(left: np.ndarray, right: np.ndarray, vocabulary: Sequence[str]) -> list[list[str]]:
    """For each side, the words that are commoner there and add most to the divergence of the whole sets."""
    ours, theirs = (np.bincount(own, minlength=len(vocabulary)) / len(own) for own in (left, right))
    leaning = _divergences(ours, theirs) * np.sign(ours - theirs)
    return [
        [vocabulary[index] for index in (-own).argsort(stable=True)[:_WORDS_SHOWN] if own[index] > 0]
        for own in (leaning, -leaning)
    ]
