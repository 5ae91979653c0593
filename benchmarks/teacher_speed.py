"""Compares the speed of a run's first teacher with that of its last student, on the same test rows.

    python benchmarks/teacher_speed.py RUN [--llm-url URL] [--rows 20]

A language model is asked anew, and this keeps none of its answers. Loading the models is not timed.
"""

import argparse
import time
from pathlib import Path

import propray
from propray.formats import parquet
from propray.results.result import GOLD, PREDICTIONS, RESULT, model_title
from propray.store.files import read_json


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--llm-url")
    parser.add_argument("--rows", type=int, default=20)
    arguments = parser.parse_args()
    test = parquet.records(arguments.run / PREDICTIONS / GOLD / "test.parquet")
    texts = [record.text for record in test[: arguments.rows]]
    teacher, *_, student = read_json(arguments.run / RESULT)["iterations"]
    for entry in (teacher, student):
        model = propray.load(entry["model"], llm={"url": arguments.llm_url})
        model.predict(["This text warms the model up."])
        started = time.perf_counter()
        model.predict(texts)
        rate = len(texts) / (time.perf_counter() - started)
        print(f"{model_title(entry)}: {rate:,.2f} rows a second, test score {entry['test']['score']:.3f}")


if __name__ == "__main__":
    main()
