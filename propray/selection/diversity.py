"""Chooses rows that are unlike each other, and that stand for as many uncertain rows as possible.

This is greedy facility location. Each candidate is covered as far as it resembles a chosen row, and the next
row is the one that adds the most cover, weighted by the candidates' uncertainty.
"""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize

from propray.selection.candidates import Candidate
from propray.text.units import words

Embed = Callable[[pa.Array], np.ndarray]
"""A function that returns one vector for each text."""

_MAX_COMPARED = 4000
_CHARACTERS_COMPARED = 2000
_MAX_PER_DOCUMENT = 2
_LEAST_WEIGHT = 1e-6


def choose_varied(candidates: Sequence[Candidate], count: int, embed: Embed | None = None) -> list[Candidate]:
    """Return `count` of the candidates, or all if there are fewer, with the most useful first.

    Texts are compared by their embeddings if `embed` is given, and otherwise by their words. Comparing all
    pairs takes quadratic memory, so many candidates are cut into groups that each give their share.
    """
    # Rows with the same main topic are the likeliest to be alike, so they go into the same group.
    ordered = sorted(candidates, key=lambda candidate: next(iter(candidate.uncertainty.topics), ""))
    count, groups = min(count, len(ordered)), math.ceil(len(ordered) / _MAX_COMPARED)
    ranked: list[tuple[int, Candidate]] = []
    for number in range(groups):
        start, stop = (len(ordered) * edge // groups for edge in (number, number + 1))
        group, share = ordered[start:stop], count * stop // len(ordered) - len(ranked)
        uncertainties = np.array([candidate.uncertainty.level for candidate in group], np.float32)
        documents = [candidate.record.doc_id for candidate in group]
        chosen = cover(_similarities(group, embed), uncertainties, documents, share)
        ranked += enumerate(group[index] for index in chosen)
    return [candidate for _, candidate in sorted(ranked, key=lambda pair: pair[0])]


def _similarities(candidates: Sequence[Candidate], embed: Embed | None) -> np.ndarray:
    """Return the mean of the cosines of the texts and of their topics, as (candidates, candidates)."""
    texts = [candidate.record.text[:_CHARACTERS_COMPARED] for candidate in candidates]
    if embed:
        vectors = embed(pa.array(texts))
        # Without centring, many encoders give all pairs of texts a cosine near 1.
        vectors = normalize(vectors - vectors.mean(0))
        table = vectors @ vectors.T
    else:
        counts = HashingVectorizer(analyzer=_terms, alternate_sign=False, norm=None, dtype=np.float32)
        vectors = TfidfTransformer(sublinear_tf=True).fit_transform(counts.transform(texts))
        table = (vectors @ vectors.T).toarray()
    np.fill_diagonal(table, 1)
    topics = [candidate.uncertainty.topics for candidate in candidates]
    if not any(topics):
        return table
    vectors = normalize(DictVectorizer(dtype=np.float32).fit_transform(topics))
    return (table + (vectors @ vectors.T).toarray()) / 2


def _terms(text: str) -> list[str]:
    """Return the runs of four characters in each word, which also match other forms of the word."""
    text = text.casefold()
    padded = (f" {text[start:end]} " for start, end in words(text))
    return [word[start : start + 4] for word in padded for start in range(max(1, len(word) - 3))]


def cover(
    similarities: np.ndarray,
    uncertainties: np.ndarray,
    documents: Sequence[str],
    count: int,
    covered: np.ndarray | None = None,
) -> list[int]:
    """Return the indices of `count` candidates in the order in which they were chosen.

    A row's gain is also weighted by its uncertainty, since the label of a row that the model knows teaches
    nothing about its neighbours. A document gives more than two rows only when no other has any left.
    `covered` is each candidate's similarity to the nearest row that has a label already.
    """
    weights, per_document = uncertainties + _LEAST_WEIGHT, Counter[str]()
    covered = np.zeros_like(weights) if covered is None else covered.copy()

    def rank_of(index: int) -> tuple[int, float, int]:
        excess = max(0, per_document[documents[index]] + 1 - _MAX_PER_DOCUMENT)
        gain = np.maximum(similarities[index] - covered, 0) @ weights
        return excess, -float(gain) * float(weights[index]), index

    queue, chosen = sorted(map(rank_of, range(len(uncertainties)))), list[int]()
    while len(chosen) < count:
        # Ranks only get worse, so a row that is still first after its rank is renewed is the best.
        renewed = rank_of(heapq.heappop(queue)[-1])
        if queue and renewed > queue[0]:
            heapq.heappush(queue, renewed)
            continue
        chosen.append(index := renewed[-1])
        per_document[documents[index]] += 1
        np.maximum(covered, similarities[index], out=covered)
    return chosen
