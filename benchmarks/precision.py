"""Measures how much F1 a trained model loses at each numeric precision.

python benchmarks/precision.py runs/mine data/ptc/dev-task-si.labels
"""

import argparse

import propray
from propray import formats
from propray.api.inputs import source_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("gold")
    parser.add_argument(
        "--precisions", nargs="+", default=["fp32", "int8"], help="the first is the reference"
    )
    arguments = parser.parse_args()
    gold = formats.read_labelled(source_of(arguments.gold))
    reference: list[propray.Record] = []
    for precision in arguments.precisions:
        predicted = propray.load(arguments.model, precision=precision).predict(gold)
        reference = reference or predicted
        scores, agreement = propray.evaluate(predicted, gold), propray.evaluate(predicted, reference)
        print(
            f"{precision}: overlap {100 * scores['f1']:.2f}, "
            f"character {100 * scores['character']['f1']:.2f}, "
            f"character F1 against the reference {100 * agreement['character']['f1']:.2f}"
        )


if __name__ == "__main__":
    main()
