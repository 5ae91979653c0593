"""Scores a `co_training` run's models on gold in one language, to see if unlabelled text in it helps.

    python benchmarks/unlabelled_language.py runs/co_training test_fr.csv fr --text-column sentence

The run needs `method.control: true` and its store. It also checks the saved model against the running blend.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from paired import format_comparison

import propray
from propray import Record, formats
from propray.api.inputs import source_of
from propray.formats.labels import normalise_labels
from propray.models.folder import find_model, members_of, read_description
from propray.recipe.loading import load_recipe
from propray.results.result import MODEL_DETAILS, RESULT
from propray.store.files import read_json

POOL_ROWS = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("gold")
    parser.add_argument("lang")
    parser.add_argument("--text-column", default="text")
    arguments = parser.parse_args()
    source = source_of(arguments.gold, text_column=arguments.text_column)
    result, details = read_json(arguments.run / RESULT), read_json(arguments.run / MODEL_DETAILS)["models"]
    teacher, *rounds = result["iterations"]
    pool = formats.read_labelled(source_of(details[rounds[-1]["name"]]["silver_folder"] + "/*.parquet"))
    in_pool = {row.text for row in pool}
    rows = normalise_labels(formats.read_labelled(source), source)
    gold = [replace(row, lang=arguments.lang) for row in rows if row.text not in in_pool]
    print(f"{len(gold):,} rows, without {len(rows) - len(gold)} that are in the silver.")

    settings = read_description(find_model(arguments.run))["settings"]
    by_teacher = propray.load(teacher["model"]).predict(gold)
    for entry in rounds:
        by_blend, by_control = (
            propray.load(trained["model"]).predict(gold) for trained in (entry, entry["control"])
        )
        number = entry["iteration"]
        print(f"Round {number} and the teacher: {format_comparison(by_blend, by_teacher, gold, settings)}")
        print(f"Round {number} and two stages: {format_comparison(by_blend, by_control, gold, settings)}")

    def scores(rows: list[Record]) -> np.ndarray:
        return np.array([(row.probs or {})[settings["positive"]] for row in rows])

    recipe = load_recipe(str(arguments.run / "recipe.yaml"))
    last, pool = find_model(rounds[-1]["model"]), pool[:POOL_ROWS]
    weight, student = recipe.method.round_at(len(rounds)).weight, list(members_of(last).values())[-1]
    newest, saved = (
        scores(propray.load(str(folder), precision=recipe.tag.precision).predict(pool))
        for folder in (student, last)
    )
    gaps = np.abs(saved - ((1 - weight) * scores(pool) + weight * newest))
    print(
        f"On {len(pool)} pool rows, the last model and the running blend differ by at most {gaps.max():.1g}."
    )


if __name__ == "__main__":
    main()
