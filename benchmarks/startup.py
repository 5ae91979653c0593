"""Compares the start-up of ONNX exports with that of `propray.load`, and their predictions (Linux).

    propray export model runs/mine exported --to onnx
    python benchmarks/startup.py runs/mine data/mit-movie/test.conll exported

Each start is a new process, which is timed up to its first answer. The two sides take turns, after one round
that fills the file cache, and the medians are printed.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from propray import formats
from propray.api.inputs import source_of
from propray.deploy.comparison import Comparison, unlabelled
from propray.deploy.onnx_export import open_export

_LOAD = "import propray; model = propray.load(sys.argv[1], precision='fp32', device='cpu')"
_LOAD_EXPORT = "sys.path.insert(0, sys.argv[1]); from predict import Model; model = Model()"
_ANSWER = """import sys; {load}
model.predict([sys.argv[2]])
print(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')), flush=True)"""


def first_answer(load: str, folder: str, text: str) -> tuple[float, float]:
    """Return the seconds until a new process has answered for the text, and its peak memory in megabytes."""
    command = [sys.executable, "-c", _ANSWER.format(load=load), folder, text]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        kilobytes = int(process.stdout.readline())
        return time.perf_counter() - started, kilobytes * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="a run's output or a model folder")
    parser.add_argument("text", help="real text in any format that propray reads")
    parser.add_argument("exports", nargs="+", help="ONNX exports of that model")
    parser.add_argument("--rows", type=int, default=2500, help="the most rows on which to compare")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    records = list(map(unlabelled, formats.read_labelled(source_of(arguments.text))[: arguments.rows]))

    sides = [(_LOAD, arguments.model), *((_LOAD_EXPORT, folder) for folder in arguments.exports)]
    rounds = [[first_answer(*side, records[0].text) for side in sides] for _ in range(1 + arguments.repeats)]
    (base_seconds, base_megabytes), *medians = np.median(rounds[1:], 0)
    print(f"propray.load: first answer in {base_seconds:.2f} s, peak {base_megabytes:.0f} MB")
    for folder, (seconds, megabytes) in zip(arguments.exports, medians, strict=True):
        agreement = Comparison.of(Path(arguments.model), open_export(Path(folder)), records).agreement()
        print(
            f"{folder}: first answer in {seconds:.2f} s ({seconds / base_seconds:.3f} of propray.load's), "
            f"peak {megabytes:.0f} MB ({megabytes / base_megabytes:.2f}), "
            f"the same spans or labels on {agreement['same_rows']:,} of {agreement['rows']:,} rows, "
            f"scores at most {agreement['largest_error']:.1g} apart"
        )


if __name__ == "__main__":
    main()
