"""Compares a finished run with a simple baseline that has the same training gold and test set.

    python benchmarks/baselines.py runs/sentences words
    python benchmarks/baselines.py runs/toxicity characters
    python benchmarks/baselines.py runs/fragments phrases

words, characters: TF-IDF and class-balanced logistic regression, for two classes.
phrases: marks each phrase that is a span in the training gold.
Each baseline picks its settings on the run's dev set.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import propray
from propray import Record, Span, formats, metrics
from propray.analysis.error_report import read_run_predictions
from propray.analysis.intervals import contributions, score, spread
from propray.api.inputs import source_of
from propray.gold.gold import read_gold
from propray.models.folder import find_model, read_description
from propray.recipe.loading import load_recipe
from propray.text.units import words

Splits = Mapping[str, Sequence[Record]]
Candidates = Iterator[tuple[str, Splits]]
"""Pairs of a baseline setting's description and its predictions on each split."""

NGRAMS = {"words": ("word", (1, 2)), "characters": ("char_wb", (2, 5))}
LONGEST_PHRASE = 8


def tf_idf(kind: str, train: Sequence[Record], splits: Splits, settings: Mapping[str, Any]) -> Candidates:
    """Yield the predictions of TF-IDF and logistic regression for each regularisation and threshold."""
    positive = settings["positive"]
    (negative,) = set(settings["labels"]) - {positive}
    analyzer, sizes = NGRAMS[kind]
    vectorizer = TfidfVectorizer(analyzer=analyzer, ngram_range=sizes, min_df=2, sublinear_tf=True)
    train_features = vectorizer.fit_transform([row.text for row in train])
    features = {name: vectorizer.transform([row.text for row in rows]) for name, rows in splits.items()}
    for strength in (0.3, 1, 3, 10):
        model = LogisticRegression(C=strength, class_weight="balanced", solver="liblinear")
        model.fit(train_features, [row.label == positive for row in train])
        probabilities = {
            name: model.predict_proba(matrix)[:, 1].tolist() for name, matrix in features.items()
        }
        for threshold in (0.5, 0.45, 0.4, 0.35, 0.3, 0.55):
            predicted = {
                name: [
                    replace(row, label=positive if p >= threshold else negative, probs={positive: p})
                    for row, p in zip(rows, probabilities[name], strict=True)
                ]
                for name, rows in splits.items()
            }
            yield f"C {strength}, threshold {threshold}", predicted


def phrases(train: Sequence[Record], splits: Splits) -> Candidates:
    """Yield the predictions of a phrase lookup for each pair of frequency limits.

    A phrase gets its commonest label, if the gold marks it often enough and in a large enough share of its
    uses.
    """
    labels: dict[str, Counter[str | None]] = defaultdict(Counter)
    for row in train:
        for span in row.spans or ():
            span_text = row.text[span.start : span.end]
            phrase = " ".join(span_text[start:end] for start, end in words(span_text)).casefold()
            labels[phrase][span.label] += 1

    def known_phrases(row: Record) -> list[tuple[str, Span]]:
        return [
            (phrase, Span(start, end, labels[phrase].most_common(1)[0][0]))
            for phrase, start, end in _phrases_in(row.text)
            if phrase in labels
        ]

    uses = Counter(phrase for row in train for phrase, _ in known_phrases(row))
    matches = {name: list(map(known_phrases, rows)) for name, rows in splits.items()}
    for min_count, share in product((1, 2), (0.05, 0.1, 0.2, 0.3, 0.5)):
        frequent = {
            phrase
            for phrase, label_counts in labels.items()
            if label_counts.total() >= max(min_count, share * uses[phrase])
        }
        predicted = {
            name: [
                replace(row, spans=[span for phrase, span in row_matches if phrase in frequent])
                for row, row_matches in zip(rows, matches[name], strict=True)
            ]
            for name, rows in splits.items()
        }
        yield f"marked {min_count} times or more and in {share:.0%} of uses", predicted


def _phrases_in(text: str) -> Iterator[tuple[str, int, int]]:
    ranges = list(words(text))
    folded = [text[start:end].casefold() for start, end in ranges]
    for first in range(len(ranges)):
        for last in range(first, min(first + LONGEST_PHRASE, len(ranges))):
            yield " ".join(folded[first : last + 1]), ranges[first][0], ranges[last][1]


def format_comparison(
    predicted: Sequence[Record],
    baseline: Sequence[Record],
    gold: Sequence[Record],
    settings: Mapping[str, Any],
) -> str:
    """Return both scores in points, and the gain of `predicted` over `baseline` with a 95% interval.

    The interval covers the variation between documents, but not between seeds.
    """
    sides = [
        metrics.by_document(records, gold, *metrics.metric_and_positive(settings))
        for records in (predicted, baseline)
    ]
    groups = sorted({group for side in sides for counts in side.values() for group in counts})
    counts = np.array(
        [
            [[[document.get(group, [0] * 4) for group in groups] for document in side.values()]]
            for side in sides
        ],
        float,
    )
    first, second = 100 * score(counts.sum(2))[:, 0]
    margin, gain = 100 * spread(contributions(counts[0]) - contributions(counts[1])).margin(1), first - second
    return f"{first:.2f} against {second:.2f}: {gain:+.2f} ({gain - margin:+.2f} to {gain + margin:+.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("baseline", choices=[*NGRAMS, "phrases"])
    parser.add_argument("--also", help="more gold to score both on")
    arguments = parser.parse_args()
    gold = read_gold(load_recipe(str(arguments.run / "recipe.yaml")))
    settings = read_description(find_model(arguments.run))["settings"]
    run_predictions, test = read_run_predictions(arguments.run, "test")
    splits, predicted = {"dev": gold.picking_records, "test": test}, {"test": run_predictions}
    if also := arguments.also:
        splits[also] = formats.read_labelled(source_of(also))
        predicted[also] = propray.load(arguments.run).predict(splits[also])
    candidates = (
        phrases(gold.training_records, splits)
        if arguments.baseline == "phrases"
        else tf_idf(arguments.baseline, gold.training_records, splits, settings)
    )
    judged = metrics.metric_and_positive(settings)
    picked, baseline_predictions = max(
        candidates, key=lambda candidate: metrics.score(candidate[1]["dev"], splits["dev"], *judged)["score"]
    )
    print(f"The run against {arguments.baseline} ({picked}), by {settings['metric']}:")
    for name in predicted:
        comparison = format_comparison(predicted[name], baseline_predictions[name], splits[name], settings)
        print(f"{name}: {comparison}")


if __name__ == "__main__":
    main()
