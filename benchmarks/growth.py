"""Measures how time and each process's memory grow with ten times the rows (Linux).

    python benchmarks/growth.py data/ptc/train-articles
    python benchmarks/growth.py data/ptc/train-articles --command run
    python benchmarks/growth.py data/ptc/train-articles --rows 1000 --column-bytes 200000

The encoder is tiny, so what is measured is everything around it. Rows are the first eight words of real
sentences and a number, in one gzipped file. `run` makes all of them silver and trains a few steps on it.
Memory is a process's peak resident size without mapped files, which the kernel can drop at will.
"""

import argparse
import gzip
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from material import real_sentences, save_untrained
from peak_memory import process_tree
from transformers import BertConfig, BertModel

from propray.nn.encoders import load_tokenizer


def measure_command(command: list[str], folder: Path) -> tuple[float, Counter[str]]:
    """Run a propray command, and return its wall seconds and the peak memory of each kind of process.

    The peak is that of the largest process of the kind, in megabytes.
    """
    started, peaks = time.monotonic(), Counter[str]()
    with subprocess.Popen(
        [sys.executable, "-m", "propray", *command], cwd=folder, stdout=sys.stderr
    ) as process:
        while process.poll() is None:
            for pid in process_tree(process.pid):
                # A process may end while it is being read.
                with suppress(OSError, IndexError):
                    status = Path(f"/proc/{pid}/status").read_text()
                    kind = "driver" if pid == process.pid else re.findall(r"Name:\s+(.*)", status)[0]
                    size = sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status))) * 1024 // 10**6
                    peaks[kind] = max(peaks[kind], size)
            time.sleep(0.5)
    if process.returncode:
        sys.exit(process.returncode)
    return time.monotonic() - started, peaks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", help="real text in any format that propray reads")
    parser.add_argument("--command", choices=["tag", "run"], default="tag")
    parser.add_argument("--rows", type=int, default=500_000, help="of the smaller run")
    parser.add_argument("--column-bytes", type=int, default=0, help="the size of another column in each row")
    parser.add_argument("--tokenizer", default="sentence-transformers/all-MiniLM-L6-v2")
    arguments = parser.parse_args()
    starts = [" ".join(text.split()[:8]) for text in real_sentences(arguments.text, 10_000)]
    tokenizer = load_tokenizer(arguments.tokenizer)
    shape = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1}
    encoder = BertModel(BertConfig.from_dict({**shape, "vocab_size": len(tokenizer)}))
    keys = ["data.pool=in.jsonl.gz", "model.encoder=./model/encoder", "tracking.enabled=false"]
    keys += ["method.iterations=1", "method.silver_size=all", "method.student_steps=500"]
    command = ["tag", "in.jsonl.gz", "out", "--model", "model", "--backend", "ray"]
    if arguments.command == "run":
        command = ["run", "quickstart", *(f"--set={key}" for key in keys)]

    results = []
    for rows in (arguments.rows, 10 * arguments.rows):
        with tempfile.TemporaryDirectory() as scratch:
            save_untrained(encoder, tokenizer, Path(scratch, "model"))
            with gzip.open(f"{scratch}/in.jsonl.gz", "wt", compresslevel=1) as file:
                for number in range(rows):
                    page = (
                        {"html": f"{number} ".ljust(arguments.column_bytes, "x")}
                        if arguments.column_bytes
                        else {}
                    )
                    file.write(json.dumps({"text": f"{starts[number % 10_000]} {number}", **page}) + "\n")
            results.append(measure_command(command, Path(scratch)))
    (short, before), (long, after) = results
    print(
        f"{arguments.rows:,} rows: {short:.0f} s. Ten times as many: {long:.0f} s, {long / short:.1f} times."
    )
    for kind, size in after.most_common():
        print(f"{kind:18}{before[kind]:6} MB{size:6} MB{size - before[kind]:+6}")


if __name__ == "__main__":
    main()
