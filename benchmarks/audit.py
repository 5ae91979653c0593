"""Simulates audits of real filters whose true answers are known, and counts how often they are wrong.

python benchmarks/audit.py DATA [--audits 1000] [--only NAME ...] [--intents MODEL]

The filters are TF-IDF models. With --intents, a propray model of BANKING77 gives the confidences instead.
Each corpus is audited at its own size, where a sample is a good part of it, and as a thousand copies.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd  # type: ignore[import-untyped]
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge

import propray
from propray.analysis.intervals import proportion_interval
from propray.audit.cuts import widest_cut
from propray.audit.design import (
    FOR_A_CLASS,
    FOR_ACCURACY,
    KEPT,
    Design,
    Emphasis,
    Scored,
    allocation,
    design_for,
)
from propray.audit.intervals import Answers

ROWS = 300
COPIES = 1000


class Filter(NamedTuple):
    scores: np.ndarray
    threshold: float
    truth: np.ndarray
    min_precision: float
    emphasis: Emphasis = FOR_A_CLASS


def filters(data: Path, intents: str | None) -> dict[str, Callable[[], Filter]]:
    cache: dict[str, Any] = {}

    def mined(topic: str, kept_per_true: float, min_precision: float) -> Filter:
        if not cache:
            news = pd.concat(pd.read_json(file, lines=True) for file in sorted(data.glob("news/*.jsonl.gz")))
            cache.update(topics=news.topic.to_numpy(), words=_tfidf(3).fit_transform(news.text))
        truth, rng = cache["topics"] == topic, np.random.default_rng(0)
        rows = [*rng.choice(np.flatnonzero(truth), 10, False), *rng.choice(len(truth), 2000, False)]
        model = LogisticRegression(class_weight="balanced").fit(cache["words"][rows], np.arange(2010) < 10)
        scores = model.predict_proba(cache["words"])[:, 1]
        return Filter(scores, np.quantile(scores, 1 - kept_per_true * truth.mean()), truth, min_precision)

    def toxicity() -> Filter:
        rows = pd.read_csv(data / "jigsaw/validation.csv")
        words, truth = _tfidf(2).fit_transform(rows.comment_text), rows.toxic.to_numpy() == 1
        model = LogisticRegression(C=10, class_weight="balanced").fit(words[:2000], truth[:2000])
        return Filter(model.predict_proba(words[2000:])[:, 1], 0.5, truth[2000:], 0.7)

    def valence() -> Filter:
        train, test = (pd.read_csv(data / f"few-shot/emobank/{name}.csv") for name in ("tune", "test"))
        words = _tfidf(1).fit(train.text)
        scores = Ridge().fit(words.transform(train.text), train.score).predict(words.transform(test.text))
        return Filter(scores, np.quantile(scores, 0.75), test.score.to_numpy() > 3, 0.55)

    def banking() -> Filter:
        train, test = (pd.read_csv(data / f"few-shot/banking77/{name}.csv") for name in ("full", "test"))
        texts = [*test.text, *pd.read_csv(data / "few-shot/off-task/queries.csv").text]
        if intents:
            records = propray.load(intents).predict(texts)
            labels, scores = [one.label for one in records], [one.columns["confidence"] for one in records]
        else:
            words = _tfidf(2).fit(train.text)
            model = LogisticRegression(C=20).fit(words.transform(train.text), train.label)
            probs = model.predict_proba(words.transform(texts))
            labels, scores = model.classes_[probs.argmax(1)], probs.max(1)
        truth = np.array(labels) == np.array([*test.label, *[""] * (len(texts) - len(test))])
        return Filter(np.array(scores, float), 0.5, truth, 0.95, FOR_ACCURACY)

    return {
        "guns": lambda: mined("gun_control_and_gun_rights", 1, 0.7),
        "healthcare": lambda: mined("healthcare", 0.4, 0.8),
        "environment": lambda: mined("environment", 2, 0.6),
        "toxicity": toxicity,
        "valence": valence,
        "banking77": banking,
    }


def _tfidf(min_rows: int) -> TfidfVectorizer:
    return TfidfVectorizer(sublinear_tf=True, min_df=min_rows)


def simulate(one: Filter, copies: int, audits: int) -> dict[str, Any]:
    is_kept, truth, rng = one.scores >= one.threshold, one.truth, np.random.default_rng(copies)
    design = design_for(lambda: [Scored(one.scores, is_kept)])
    design = Design(design.edges, design.sizes * copies, design.strata)
    sides, bins = is_kept.astype(int), design.bins_of(one.scores)
    counts = allocation(design, ROWS, one.emphasis)
    members = [np.flatnonzero(design.strata[sides, bins] == stratum) for stratum in range(len(counts))]
    true_values = {"precision": truth[is_kept].mean(), "recall": is_kept[truth].mean(), "share": truth.mean()}
    ranked = truth[np.argsort(-one.scores)]
    best = np.flatnonzero(ranked.cumsum() >= one.min_precision * np.arange(1, len(ranked) + 1)).max() + 1

    def audit() -> Iterator[tuple[str, float]]:
        answered, yes = np.zeros((2, *design.sizes.shape), np.int64)
        for rows, count in zip(members, counts, strict=True):
            drawn = rows[rng.choice(len(rows) * copies, count, replace=False) // copies]
            np.add.at(answered, (sides[drawn], bins[drawn]), 1)
            np.add.at(yes, (sides[drawn], bins[drawn]), truth[drawn])
        answers, kept = Answers(design, answered, yes), design.side(KEPT)
        intervals = answers.within(kept).share(), answers.recall(kept), answers.within().share()
        for (name, value), interval in zip(true_values.items(), intervals, strict=True):
            yield f"{name} held", interval.low - 1e-9 <= value <= interval.high + 1e-9
            yield f"{name} width", interval.high - interval.low
        drawn = rng.choice(len(truth) * copies, ROWS, replace=False) // copies
        found = truth[drawn][is_kept[drawn]]
        low, high = proportion_interval(found.mean(), len(found)) if len(found) else (0, 1)
        yield "random rows' width", high - low
        edge = widest_cut(answers, one.min_precision)
        yield "no cut", edge is None
        yield "cut misses", edge is not None and truth[bins > edge].mean() < one.min_precision
        yield "kept of best", 0 if edge is None else (bins > edge).sum() / best

    means = pd.DataFrame([dict(audit()) for _ in range(audits)]).mean()
    return {"rows": len(truth) * copies, "wanted": one.min_precision, **true_values, **means}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--audits", type=int, default=1000)
    parser.add_argument("--only", nargs="+", help="the names of some filters")
    parser.add_argument("--intents", help="a model of BANKING77")
    arguments = parser.parse_args()
    results: dict[tuple[str, int], Any] = {}
    for name, build in filters(arguments.data, arguments.intents).items():
        if name in (arguments.only or [name]):
            one = build()
            results |= {(name, copies): simulate(one, copies, arguments.audits) for copies in (1, COPIES)}
    print(pd.DataFrame(results).to_string(float_format=lambda value: f"{value:.{3 if value < 9 else 0}f}"))
    print(
        "Recall and share count a right answer as a yes for banking77. An audit without a cut keeps no row."
    )


if __name__ == "__main__":
    main()
