"""Picks the silver rows that a student learns from."""

import math
from collections.abc import Sequence

import numpy as np

from propray.corpus.units import cut
from propray.recipe.values import Unit
from propray.records import Record


def with_marked_share(records: Sequence[Record], share: float) -> list[Record]:
    """As many rows as can be kept while `share` of them have spans."""
    marked, blank = ([one for one in records if bool(one.spans) == side] for side in (True, False))
    total = min(len(marked) / share, len(blank) / (1 - share))
    return marked[: round(total * share)] + blank[: round(total * (1 - share))]


class Nearest:
    """Keeps the share of rows whose TF-IDF vectors are closest to their five nearest units of the gold."""

    def __init__(self, gold: Sequence[Record], unit: Unit, share: float) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.neighbors import NearestNeighbors

        self._share, self._vectorizer = share, TfidfVectorizer(sublinear_tf=True, stop_words="english")
        texts = [own.text for one in gold for own in cut(one, unit)]
        self._gold = NearestNeighbors(n_neighbors=min(5, len(texts)), metric="cosine")
        self._gold.fit(self._vectorizer.fit_transform(texts))

    def __call__(self, records: Sequence[Record]) -> list[Record]:
        if not records:
            return []
        distances, _ = self._gold.kneighbors(self._vectorizer.transform([one.text for one in records]))
        order = np.argsort(distances.mean(1), kind="stable")
        return [records[index] for index in order[: math.ceil(self._share * len(records))]]
