"""Measures how the tagging rate grows with the number of one-core actors.

    python benchmarks/scaling.py data/ptc/train-articles

Each actor has two shards of real sentences to tag. Rates leave out start-up, and are medians over the rounds.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from material import CORES, propray_tag, real_sentences, save_untrained

from propray.backends.ray.session import RaySession
from propray.nn.encoders import load_encoder, load_tokenizer
from propray.records import CHUNK_ROWS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", help="real text in any format that propray reads")
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    encoder, sentences = arguments.encoder, real_sentences(arguments.text, 2 * CHUNK_ROWS)
    rates: dict[int, list[float]] = {2**power: [] for power in range(CORES.bit_length())}
    with tempfile.TemporaryDirectory() as scratch, RaySession(Path(scratch, "ray.log")) as session:
        session.connect()
        model = save_untrained(load_encoder(encoder), load_tokenizer(encoder), Path(scratch, "model"))
        for _ in range(arguments.rounds):
            for actors, round_rates in rates.items():
                round_rates.append(
                    propray_tag(model, "auto", sentences * actors, workers=actors, cpus=1, gpus=0)[0]
                )
    for actors, round_rates in rates.items():
        ratios = [rate / single_rate for rate, single_rate in zip(round_rates, rates[1], strict=True)]
        times = f"{statistics.median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{actors:3} actors {statistics.median(round_rates):8.1f}/s  {times}")


if __name__ == "__main__":
    main()
