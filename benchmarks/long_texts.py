"""Compares the ways to read a long text, on the topics of whole news articles.

    python benchmarks/long_texts.py NEWS_FOLDER

A multi-label classifier learns six topics from 240 articles: once from their openings, and once from the
whole articles. It is scored on 240 others, and on articles of no topic that hold a topic's opening.
"""

import argparse
import random
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, f1_score

import propray
from propray import formats
from propray.api.inputs import source_of
from propray.models.folder import read_description
from propray.records import Record

TOPICS = ["abortion", "education", "environment", "gun_control_and_gun_rights", "healthcare", "immigration"]
OPENING = 450
"""The number of characters in an article's opening, which fits one window."""
LENGTHS = {"openings": OPENING, "articles": None}


def topics_of(article: Record) -> list[str]:
    return [topic for topic in TOPICS if article.columns["topic"] == topic]


def predicted(model: propray.Model, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the probability of each topic, and whether it was chosen, as (texts, topics)."""
    records = model.predict(texts)
    probs = [[(record.probs or {})[topic] for topic in TOPICS] for record in records]
    return np.array(probs), np.array([[topic in record.classes for topic in TOPICS] for record in records])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("news", type=Path, help="Articles with the columns text and topic.")
    parser.add_argument("--gold", choices=LENGTHS, action="append", help="Default: both.")
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    arguments = parser.parse_args()
    articles = formats.read_labelled(source_of(arguments.news))
    random.Random(0).shuffle(articles)
    groups = [[one for one in articles if topics_of(one) == [topic]] for topic in TOPICS]
    others = [one for one in articles if not topics_of(one)]
    train = [one for group in groups for one in group[:20]] + others[:120]
    on_topic, off_topic = [one for group in groups for one in group[20:35]], others[120:270]
    test = on_topic + off_topic
    truth = np.array([[topic in topics_of(one) for topic in TOPICS] for one in test])
    planted = [
        f"{host.text[: len(host.text) // 2]}\n\n{one.text[:OPENING]}\n\n{host.text[len(host.text) // 2 :]}"
        for one, host in zip(on_topic, off_topic, strict=False)
    ]

    print("| Gold | Reading | Average precision | Macro F1 | Planted openings found |\n|---|---|---|---|---|")
    for gold in arguments.gold or LENGTHS:
        with tempfile.TemporaryDirectory() as scratch:
            rows = [{"text": one.text[: LENGTHS[gold]], "labels": topics_of(one)} for one in train]
            keys = {"data.train": rows, "backend": "local", "tracking.enabled": False, "store": scratch}
            keys |= {"model.encoder": arguments.encoder}
            keys |= {"train.steps": 150, "data.multi_label": True, "data.dev_share": 0, "data.test_share": 0}
            folder = Path(propray.run("cpu/classification", keys, output=Path(scratch, "run")).model)
            for reading in ("max", "windows"):
                model = propray.load(folder, long_text=reading)
                probs, chosen = predicted(model, [one.text for one in test])
                found = predicted(model, planted)[1][truth[: len(planted)]].mean()
                figures = (
                    average_precision_score(truth, probs),
                    f1_score(truth, chosen, average="macro"),
                    found,
                )
                default = ", the default" * (read_description(folder)["settings"]["long_text"] == reading)
                cells = " | ".join(f"{100 * figure:.1f}" for figure in figures)
                print(f"| {gold} | `{reading}`{default} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
