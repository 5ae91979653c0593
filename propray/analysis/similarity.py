"""Measures how similar sets of text are, by the frequencies of their words.

A comparison is several runs, each on a sample of either side's words without English stop words. Both samples
are equally large, so the differences of their counts sum to zero, and Wilcoxon's signed-rank test on those
can miss sets that plainly differ. The Jensen-Shannon divergence does not.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np
from scipy import special, stats
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from propray import progress
from propray.errors import DataError
from propray.formats import sampling
from propray.formats.files import discovery
from propray.recipe.data import Source
from propray.records import Record
from propray.text.units import units, words

RUNS = 10
SAMPLE_WORDS = 10_000
_MIN_SENTENCES = 10
_WORDS_SHOWN = 8


class _TokenizedSet:
    """A set's content words as vocabulary ids, with the index of each word's sentence and document."""

    def __init__(self, name: str, records: Sequence[Record], vocabulary: dict[str, int]) -> None:
        sentences = [
            (record.doc_id, tokens)
            for record in records
            for start, end in units(record.text, "sentence", record.lang)
            if (tokens := _content_words(record.text[start:end]))
        ]
        if len(sentences) < _MIN_SENTENCES:
            raise DataError(
                f"{name} has {len(sentences)} sentences. Comparing takes {_MIN_SENTENCES} or more."
            )
        sizes = [len(tokens) for _, tokens in sentences]
        self.words = np.array(
            [vocabulary.setdefault(word, len(vocabulary)) for _, tokens in sentences for word in tokens]
        )
        _, document_ids = np.unique([document for document, _ in sentences], return_inverse=True)
        self.unit_ids = {
            "sentence": np.arange(len(sentences)).repeat(sizes),
            "document": document_ids.repeat(sizes),
        }

    def count(self, unit: str) -> int:
        return int(self.unit_ids[unit].max()) + 1

    def halves(self, unit: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Split the sentences or documents into two random halves, and return the words of each."""
        first = (rng.permutation(self.count(unit)) % 2 == 0)[self.unit_ids[unit]]
        return self.words[first], self.words[~first]


def read_text(source: Source) -> list[Record]:
    """Read the source's records, or a sample of them if it is large."""
    records, row_counts, scale = sampling.sample(discovery.parts(source), source)
    row_counts.check(0.05)
    if scale > 1.01:
        progress.note(f"{source}: reading {len(records):,} rows, about {1 / scale:.1%} of it.")
    return records


def similarity_of(sets: Mapping[str, Sequence[Record]]) -> dict[str, Any]:
    """Compare every pair of sets. As a baseline, also compare random halves of each set with each other."""
    vocabulary: dict[str, int] = {}
    texts = {name: _TokenizedSet(name, records, vocabulary) for name, records in sets.items()}
    rng = np.random.default_rng(0)
    comparisons: list[dict[str, Any]] = []
    for name, text in texts.items():
        for unit in (unit for unit in text.unit_ids if text.count(unit) > 1):
            runs = [_compare_samples(*text.halves(unit, rng), rng) for _ in range(RUNS)]
            comparisons.append(
                {"sets": [name, name], "halves_by": unit, **_summarize_runs(runs), "words": None}
            )
    for (left, left_text), (right, right_text) in combinations(texts.items(), 2):
        runs = [_compare_samples(left_text.words, right_text.words, rng) for _ in range(RUNS)]
        distinctive = _most_distinctive_words(left_text.words, right_text.words, list(vocabulary))
        comparisons.append(
            {"sets": [left, right], "halves_by": None, **_summarize_runs(runs), "words": distinctive}
        )
    sizes = {
        name: {
            "words": len(text.words),
            "sentences": text.count("sentence"),
            "documents": text.count("document"),
        }
        for name, text in texts.items()
    }
    return {"sets": sizes, "runs": RUNS, "sample": SAMPLE_WORDS, "comparisons": comparisons}


def _content_words(text: str) -> list[str]:
    folded = (text[start:end].casefold() for start, end in words(text) if text[start].isalpha())
    # A lone Latin letter is mostly the rest of a contraction.
    return [
        word for word in folded if word not in ENGLISH_STOP_WORDS and not (len(word) == 1 and word.isascii())
    ]


def _compare_samples(left: np.ndarray, right: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
    """Return Wilcoxon's p and the Jensen-Shannon divergence for a sample of each side's words.

    The samples are drawn with replacement.
    """
    size = max(left.max(), right.max()) + 1
    left_counts, right_counts = (
        np.bincount(rng.choice(word_ids, SAMPLE_WORDS), minlength=size) for word_ids in (left, right)
    )
    p = (
        stats.wilcoxon(left_counts, right_counts, method="asymptotic").pvalue
        if (left_counts != right_counts).any()
        else 1
    )
    return float(p), float(_divergences(left_counts / SAMPLE_WORDS, right_counts / SAMPLE_WORDS).sum())


def _divergences(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return each word's contribution to the Jensen-Shannon divergence of two distributions, in bits."""
    middle = (left + right) / 2
    return (special.rel_entr(left, middle) + special.rel_entr(right, middle)) / (2 * np.log(2))


def _summarize_runs(runs: Sequence[tuple[float, float]]) -> dict[str, float]:
    p_values, divergences = zip(*runs, strict=True)
    return {"lowest_p": min(p_values), "highest_p": max(p_values), "divergence": fmean(divergences)}


def _most_distinctive_words(
    left: np.ndarray, right: np.ndarray, vocabulary: Sequence[str]
) -> list[list[str]]:
    """Return each side's words that are commoner there and add most to the divergence of the whole sets."""
    left_shares, right_shares = (
        np.bincount(word_ids, minlength=len(vocabulary)) / len(word_ids) for word_ids in (left, right)
    )
    signed_divergences = _divergences(left_shares, right_shares) * np.sign(left_shares - right_shares)
    return [
        [vocabulary[index] for index in (-weights).argsort(stable=True)[:_WORDS_SHOWN] if weights[index] > 0]
        for weights in (signed_divergences, -signed_divergences)
    ]
