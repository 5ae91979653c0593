"""Measures what `tag` costs around a model that does nothing, and how soon commands start (Linux).

    python benchmarks/pipeline.py copy news/       # CPU time, against a plain copy with pyarrow
    python benchmarks/pipeline.py disk news/       # the most disk that --keep-top 0.01 uses
    python benchmarks/pipeline.py growth news/     # time and memory with ten times the rows
    python benchmarks/pipeline.py startup

The text is real, in any format that propray reads, and is repeated under new ids to make up the size. The
model is a classifier with two labels, which gets the shards of a fast model. `--shard-scale 1` gives it those
of a Transformer.
"""

import argparse
import gzip
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

import propray
from propray import formats, paths, progress
from propray.api.inputs import source_of
from propray.models import loading
from propray.models.base import ModelInfo
from propray.record_columns import probs_to_struct, with_columns
from propray.text.units import cut

LABELS = ["no", "yes"]
DESCRIPTION = {
    "format": 2,
    "kind": "nothing",
    "task": "text_classification",
    "settings": {"labels": LABELS, "independent": False},
}


class Nothing:
    """A predictor that reads no text. Its answers are random, so they compress no better than real ones."""

    info = ModelInfo.of(DESCRIPTION)

    def __init__(self, *_: Any) -> None:
        self._random = np.random.default_rng(0)

    def prepare(self, rows: pa.Table) -> pa.Table:
        return rows

    def compute(self, rows: pa.Table, work: Any) -> pa.Table:
        return rows

    def finish(self, rows: pa.Table, work: Any) -> pa.Table:
        yes = self._random.random(len(rows), np.float32)
        label, probs = pa.array(LABELS).take((yes > 0.5).view(np.int8)), np.stack([1 - yes, yes], 1)
        columns = {
            "label": label,
            "probs": probs_to_struct(probs, LABELS),
            "confidence": np.maximum(yes, 1 - yes),
        }
        return with_columns(rows, {name: pa.array(column) for name, column in columns.items()})


def tag(source: Path, output: Path, scale: int, **options: Any) -> None:
    model = source.with_name("model")
    model.mkdir(exist_ok=True)
    (model / "propray.json").write_text(json.dumps(DESCRIPTION))
    with (
        patch.multiple(
            loading, open_predictor=Nothing, _WITHOUT_TORCH=["nothing"], SHARD_SCALES={"nothing": scale}
        ),
        progress.console.capture(),
    ):
        propray.tag(source, output, model=model, backend="local", **options)


def rows_of(text: str, unit: Any, count: int) -> Iterator[dict[str, str]]:
    texts = [piece.text for record in formats.read_labelled(source_of(text)) for piece in cut(record, unit)]
    return ({"id": f"doc-{number}", "text": text} for number, text in enumerate(islice(cycle(texts), count)))


def write(rows: Iterator[dict[str, str]], file: Path) -> Path:
    if file.suffix == ".gz":
        with gzip.open(file, "wt", compresslevel=1) as lines:
            lines.writelines(json.dumps(row) + "\n" for row in rows)
    else:
        pq.write_table(pa.Table.from_pylist(list(rows)), file, compression="zstd", row_group_size=100_000)
    return file


def plain_copy(source: Path, output: Path) -> None:
    """Write the rows as `tag` would compress them, a batch at a time, on one thread."""
    if source.suffix == ".gz":
        batches = pa.json.open_json(source, pa.json.ReadOptions(use_threads=False, block_size=2**24))
        schema = batches.schema
    else:
        batches, schema = pq.ParquetFile(source).iter_batches(use_threads=False), pq.read_schema(source)
    with pq.ParquetWriter(output, schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)


def cpu_seconds(function: Callable[[Path], object]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        function(Path(folder, "out"))
        return time.process_time() - started


def copy(arguments: argparse.Namespace, folder: Path) -> None:
    for kind, unit, count in (("long documents", "row", 20_000), ("short rows", "sentence", 600_000)):
        rows = list(rows_of(arguments.text, unit, count))
        megabytes = sum(len(row["text"].encode()) for row in rows) / 1e6
        for name in ("in.parquet", "in.jsonl.gz"):
            source = write(iter(rows), folder / name)
            rounds = [
                (
                    cpu_seconds(lambda output, source=source: plain_copy(source, output)),  # type: ignore[misc]
                    cpu_seconds(lambda output, source=source: tag(source, output, arguments.shard_scale)),  # type: ignore[misc]
                )
                for _ in range(1 + arguments.rounds)
            ][1:]
            ratio = statistics.median(plain / own for plain, own in rounds)
            rate = megabytes / statistics.median(own for _, own in rounds)
            print(f"{name:12}{kind:15}{rate:5.0f} MB of text a CPU second: {ratio:.2f} times the plain copy")


def disk(arguments: argparse.Namespace, folder: Path) -> None:
    for name in ("in.parquet", "in.jsonl.gz"):
        source, outputs = write(rows_of(arguments.text, "row", 20_000), folder / name), folder / f"of-{name}"
        sizes: list[int] = []

        def measure(outputs: Path = outputs, sizes: list[int] = sizes) -> None:
            sizes.append(sum(file.size for file in paths.listing(outputs)))

        with progress.repeating(measure, 0.01):
            tag(source, outputs / "out", arguments.shard_scale, keep_top=0.01, by="probs.yes")
        measure()
        print(f"{name:12}at most {max(sizes) / source.stat().st_size:.1%} of the input's size")


def tag_and_measure(source: Path, scale: int) -> tuple[float, float]:
    """Return the CPU seconds of tagging, and the peak megabytes of this process."""
    seconds = cpu_seconds(lambda output: tag(source, output, scale))
    peak = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM")
    )
    return seconds, int(peak.split()[1]) * 1024 / 1e6


def growth(arguments: argparse.Namespace, folder: Path) -> None:
    results = []
    for count in (arguments.rows, 10 * arguments.rows):
        rows = rows_of(arguments.text, "sentence", count)
        source = write(
            ({**row, "html": row["id"].ljust(arguments.column_bytes, "x")} for row in rows),
            folder / "in.jsonl.gz",
        )
        with get_context("spawn").Pool(1) as fresh:
            results.append(fresh.apply(tag_and_measure, (source, arguments.shard_scale)))
        print(f"{count:9,} rows: {results[-1][0]:.1f} CPU seconds, {results[-1][1]:.0f} MB")
    (short, before), (long, after) = results
    print(f"Ten times the rows: {long / short:.1f} times the time, {after - before:+.0f} MB")


def startup(arguments: argparse.Namespace, folder: Path) -> None:
    (folder / "in.csv").write_text("text,label\n" + "".join(f"text {n},{'ab'[n % 2]}\n" for n in range(20)))
    # An installed package has its bytecode, which the first round writes.
    environment = os.environ | {
        "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    commands = [
        "convert in.csv out.jsonl",
        "convert in.csv out.parquet",
        "check in.csv",
        "tag missing.csv out --model missing",
    ]
    for command in commands:
        seconds = []
        for _ in range(1 + arguments.rounds):
            for output in folder.glob("out.*"):
                output.unlink()
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            subprocess.run(
                [sys.executable, "-m", "propray", *command.split()],
                cwd=folder,
                env=environment,
                capture_output=True,
            )
            seconds.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2]))
        print(f"{command:38}{statistics.median(seconds[1:]):.2f} CPU seconds")


def main() -> None:
    measurements = {function.__name__: function for function in (copy, disk, growth, startup)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("text", nargs="?", help="long documents in any format that propray reads")
    parser.add_argument("--shard-scale", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=30_000, help="of growth's smaller run")
    parser.add_argument("--column-bytes", type=int, default=4000, help="of another column in growth's rows")
    arguments = parser.parse_args()
    if not arguments.text and arguments.measurement != "startup":
        parser.error("name a text")
    with tempfile.TemporaryDirectory() as folder:
        measurements[arguments.measurement](arguments, Path(folder))


if __name__ == "__main__":
    main()
