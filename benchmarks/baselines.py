"""Sets a finished run against a simple baseline, with the same gold to learn from and the same test set.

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

from paired import compared
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import propray
from propray import Record, Span, formats, metrics
from propray.analysis.error_report import of_run
from propray.api.inputs import source_of
from propray.gold.gold import read_gold
from propray.models.folder import find_model, read_description
from propray.recipe.loading import load_recipe
from propray.text.units import words

Splits = Mapping[str, Sequence[Record]]
Candidates = Iterator[tuple[str, Splits]]
"""For each setting, its predictions on each split."""

NGRAMS = {"words": ("word", (1, 2)), "characters": ("char_wb", (2, 5))}
LONGEST_PHRASE = 8


def tf_idf(kind: str, taught: Sequence[Record], splits: Splits, settings: Mapping[str, Any]) -> Candidates:
    positive = settings["positive"]
    (negative,) = set(settings["labels"]) - {positive}
    analyzer, sizes = NGRAMS[kind]
    vectorizer = TfidfVectorizer(analyzer=analyzer, ngram_range=sizes, min_df=2, sublinear_tf=True)
    table = vectorizer.fit_transform([row.text for row in taught])
    tables = {name: vectorizer.transform([row.text for row in rows]) for name, rows in splits.items()}
    for strength in (0.3, 1, 3, 10):
        model = LogisticRegression(C=strength, class_weight="balanced", solver="liblinear")
        model.fit(table, [row.label == positive for row in taught])
        chances = {name: model.predict_proba(own)[:, 1].tolist() for name, own in tables.items()}
        for threshold in (0.5, 0.45, 0.4, 0.35, 0.3, 0.55):
            predicted = {
                name: [
                    replace(row, label=positive if p >= threshold else negative, probs={positive: p})
                    for row, p in zip(rows, chances[name], strict=True)
                ]
                for name, rows in splits.items()
            }
            yield f"C {strength}, threshold {threshold}", predicted


def phrases(taught: Sequence[Record], splits: Splits) -> Candidates:
    """A phrase gets its commonest label, if it is marked often enough and in enough of its uses."""
    labels: dict[str, Counter[str | None]] = defaultdict(Counter)
    for row in taught:
        for span in row.spans or ():
            inner = row.text[span.start : span.end]
            labels[" ".join(inner[start:end] for start, end in words(inner)).casefold()][span.label] += 1

    def known(row: Record) -> list[tuple[str, Span]]:
        return [
            (phrase, Span(start, end, labels[phrase].most_common(1)[0][0]))
            for phrase, start, end in _phrases_in(row.text)
            if phrase in labels
        ]

    uses = Counter(phrase for row in taught for phrase, _ in known(row))
    found = {name: list(map(known, rows)) for name, rows in splits.items()}
    for least, share in product((1, 2), (0.05, 0.1, 0.2, 0.3, 0.5)):
        kept = {phrase for phrase, own in labels.items() if own.total() >= max(least, share * uses[phrase])}
        predicted = {
            name: [
                replace(row, spans=[span for phrase, span in own if phrase in kept])
                for row, own in zip(rows, found[name], strict=True)
            ]
            for name, rows in splits.items()
        }
        yield f"marked {least} times or more and in {share:.0%} of uses", predicted


def _phrases_in(text: str) -> Iterator[tuple[str, int, int]]:
    ranges = list(words(text))
    plain = [text[start:end].casefold() for start, end in ranges]
    for first in range(len(ranges)):
        for last in range(first, min(first + LONGEST_PHRASE, len(ranges))):
            yield " ".join(plain[first : last + 1]), ranges[first][0], ranges[last][1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("baseline", choices=[*NGRAMS, "phrases"])
    parser.add_argument("--also", help="more gold to score both on")
    arguments = parser.parse_args()
    gold = read_gold(load_recipe(str(arguments.run / "recipe.yaml")))
    settings = read_description(find_model(arguments.run))["settings"]
    ours, test = of_run(arguments.run, "test")
    splits, predicted = {"dev": gold.dev.records, "test": test}, {"test": ours}
    if also := arguments.also:
        splits[also] = formats.read_labelled(source_of(also))
        predicted[also] = propray.load(arguments.run).predict(splits[also])
    candidates = (
        phrases(gold.training_records, splits)
        if arguments.baseline == "phrases"
        else tf_idf(arguments.baseline, gold.training_records, splits, settings)
    )
    judged = metrics.judged_by(settings)
    picked, theirs = max(
        candidates, key=lambda own: metrics.score(own[1]["dev"], splits["dev"], *judged)["score"]
    )
    print(f"The run against {arguments.baseline} ({picked}), by {settings['metric']}:")
    for name in predicted:
        print(f"{name}: {compared(predicted[name], theirs[name], splits[name], settings)}")


if __name__ == "__main__":
    main()
