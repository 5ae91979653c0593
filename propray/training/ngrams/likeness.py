"""Scores a sample of the pool by its likeness to a few examples, and finds where the likeness ends.

Three views vote: the words, the topics that the pool's words form, and an encoder's embeddings. Each compares
a text with the examples' mean, so an example's score without itself is known, and that sets the cut.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse, special

from propray.training.ngrams.features import Counts

EMBEDDED_CHARACTERS = 600
"""The encoder reads only this start of a text."""
_CHARACTERS_FOR_THE_ENCODER = 800_000
_RANDOM_ROWS_EMBEDDED = 200
_TOPICS = 200
_ENCODER_WEIGHTS = 0.7, 8
"""The encoder's vote beside the other two, where it reads little of a text and where it reads all."""
_SPREAD = 0.22
"""How far wanted texts scatter, as a share of their lead over the pool. A few examples cannot show that."""
_MIN_RECALL = 0.65
"""The share of the examples that must pass, however few of the pool's rows then stand out."""
_ROWS_UNSEEN = 5
"""The rows added to each count, so that a cut above nearly all of the sample does not win by luck."""

Embed = Callable[[np.ndarray], np.ndarray]
"""A function that returns the embeddings of the rows with these indices."""


class Likeness(NamedTuple):
    scores: np.ndarray
    """The score of each row. An example's comes from the other examples."""
    cut: float
    spread: float
    """The standard deviation that the scores of wanted texts are taken to have."""


def likeness(texts: pa.Array, counts: Counts, examples: int, embed: Embed) -> Likeness:
    """Score the `texts`, of which the first are the `examples` and the others a sample in random order.

    The `counts` are those of single words.
    """
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    texts_with = counts.texts_with
    columns = np.flatnonzero(texts_with > 1)
    words, idf = counts.matrix[:, columns], np.log(len(texts) / texts_with[columns]).astype(np.float32)
    scores = np.zeros(len(texts))
    if len(columns):
        smoothed = normalize(words.sqrt() @ sparse.diags(idf))
        left, strengths, _ = randomized_svd(smoothed, _TOPICS, n_iter=2, random_state=0)
        topics = left * strengths
        scores += _standardised(_closeness(normalize(words @ sparse.diags(idf + 1)), examples), examples)
        scores += _standardised(_closeness(normalize(topics - topics.mean(0)), examples), examples)
    scores += _encoders_vote(texts, scores, examples, embed)
    return Likeness(scores, *_cut(scores[:examples], scores[examples:]))


def _closeness(vectors: Any, examples: int, background: slice | np.ndarray = slice(None)) -> np.ndarray:
    """Project each row on the way from the pool's mean to that of the examples other than itself."""
    mean, own = np.asarray(vectors[background].mean(0)).ravel(), vectors[:examples]
    own = (own.toarray() if sparse.issparse(own) else own) - mean
    direction, others = own.mean(0), (own.sum(0) - own) / (examples - 1)
    scores = (vectors @ direction - mean @ direction) / (np.linalg.norm(direction) + 1e-9)
    scores[:examples] = (own * others).sum(1) / (np.linalg.norm(others, axis=1) + 1e-9)
    return scores


def _standardised(scores: np.ndarray, examples: int) -> np.ndarray:
    return (scores - scores[examples:].mean()) / (scores[examples:].std() + 1e-9)


def _encoders_vote(texts: pa.Array, by_words: np.ndarray, examples: int, embed: Embed) -> np.ndarray:
    """Embed some random rows and as many of the best as time allows. The others' words predict their vote."""
    lengths = pc.utf8_length(texts).to_numpy().clip(1)
    read, first = lengths.clip(max=EMBEDDED_CHARACTERS), min(len(texts), examples + _RANDOM_ROWS_EMBEDDED)
    rows = np.r_[np.arange(first), first + np.argsort(-by_words[first:], kind="stable")]
    rows = rows[: max(first, int(np.searchsorted(read[rows].cumsum(), _CHARACTERS_FOR_THE_ENCODER)))]
    vectors, random = embed(rows), slice(examples, first if len(rows) < len(texts) else None)
    vectors = vectors - vectors[random].mean(0)
    closeness = _closeness(
        vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9), examples, random
    )
    closeness /= closeness[random].std() + 1e-9
    words = by_words[rows][random] - by_words[rows][random].mean()
    votes = by_words * (words @ closeness[random]) / (words @ words + 1e-9)
    votes[rows] = closeness
    least, most = _ENCODER_WEIGHTS
    return votes * (least + (most - least) * np.mean(read / lengths) ** 3)


def _cut(examples: np.ndarray, pool: np.ndarray) -> tuple[float, float]:
    """Return the cut with the best expected F1, and the spread of the wanted texts' scores.

    Without negatives F1 is unknown, but the squared recall over the kept share rises and falls with it (Lee
    and Liu, 2003). A normal curve through the examples' scores gives the recall.
    """
    centre, usual = float(np.median(examples)), float(np.median(pool))
    spread = _SPREAD * max(centre - usual, pool.std(), 1e-9)
    ordered = np.sort(pool)[::-1]
    merits = special.ndtr((centre - ordered) / spread) ** 2 / (np.arange(len(pool)) + _ROWS_UNSEEN)
    highest = np.quantile(examples, 1 - _MIN_RECALL)
    return float(min(ordered[merits.argmax()], highest)), spread
