"""Measures what tagging costs beside the encoder, as a ratio to the tokenizer alone, in CPU time.

    python benchmarks/host.py news/ [--profile]

The encoder has no layers, so the time is that of the work which a GPU would leave to the host, and of
the embeddings and decoding.
Each row runs from distinct sentences in JSON Lines to Parquet shards, with a newly loaded
model. The time of tagging one sentence, which is that of loading, is subtracted.
"""

import argparse
import cProfile
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from material import real_sentences, save_untrained
from transformers import BertConfig, BertModel

import propray
from propray.inference.worker import TagJob
from propray.nn.encoders import load_tokenizer
from propray.records import SHARD_ROWS

CONTENDERS: dict[str, dict[str, Any]] = {
    "spans": {},
    "soft silver": {"silver": True},
    "a CRF's spans": {"head": "crf"},
    "a CRF's soft silver": {"head": "crf", "silver": True},
    "soft silver of 6 types": {"labels": 6, "silver": True},
    "soft silver of 60 types": {"labels": 60, "silver": True},
    "classes": {"task": "text_classification", "labels": 6},
}


def cpu_seconds(function: Callable[[], object]) -> float:
    started = time.process_time()
    function()
    return time.process_time() - started


def tag(source: Path, model: Path, silver: bool) -> None:
    """Run `propray.tag`. With `silver` it writes what a run's tagging does."""
    with (
        tempfile.TemporaryDirectory() as folder,
        patch("propray.annotate.job.TagJob", partial(TagJob, silver=silver)),
        # The columns of silver must not be taken for a change of the schema.
        patch("propray.annotate.forms.Form.key", lambda *_: "any"),
    ):
        propray.tag(source, Path(folder, "out"), model=model, backend="local", precision="fp32")


def profile(function: Callable[[], object]) -> None:
    """Print where the time goes, with all steps on this thread so that the profiler sees them."""

    def in_turn(items: Any, prepare: Any, compute: Any, finish: Any) -> Any:
        return (finish(compute(prepare(item))) for item in items)

    with patch("propray.inference.worker.run_pipelined", in_turn), cProfile.Profile() as profiler:
        function()
    rows: list[Any] = [
        entry for entry in profiler.getstats() if "propray/" in getattr(entry.code, "co_filename", "")
    ]
    rows.sort(key=lambda entry: -entry.totaltime)
    for entry in rows[:45]:
        module = entry.code.co_filename.rpartition("propray/")[2]
        print(f"{entry.totaltime / rows[0].totaltime:6.1%}  {module}: {entry.code.co_qualname}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", help="real text in any format that propray reads")
    parser.add_argument("--tokenizer", default="FacebookAI/roberta-base")
    parser.add_argument("--sentences", type=int, default=50_000)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--profile", action="store_true")
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    torch.set_num_threads(1)
    torch.manual_seed(0)
    sentences = list(dict.fromkeys(real_sentences(arguments.text, arguments.sentences)))
    tokenizer = load_tokenizer(arguments.tokenizer)
    shape = {"hidden_size": arguments.width, "num_attention_heads": 1, "num_hidden_layers": 0}
    encoder = BertModel(BertConfig.from_dict({**shape, "vocab_size": len(tokenizer)}))

    def tokenize() -> None:
        for first in range(0, len(sentences), SHARD_ROWS):
            tokenizer.backend_tokenizer.encode_batch(sentences[first : first + SHARD_ROWS])

    with tempfile.TemporaryDirectory() as scratch:
        source, single = Path(scratch, "all.jsonl"), Path(scratch, "one.jsonl")
        source.write_text("".join(json.dumps({"text": text}) + "\n" for text in sentences))
        single.write_text(json.dumps({"text": sentences[0]}))
        print(f"{len(sentences):,} sentences, {arguments.tokenizer}")
        for name in arguments.only:
            options = dict(CONTENDERS[name])
            silver = options.pop("silver", False)
            model = save_untrained(encoder, tokenizer, Path(scratch, name), **options)
            tag_all, tag_one = (partial(tag, path, model, silver) for path in (source, single))
            tag_one()
            if arguments.profile:
                profile(tag_all)
                continue
            rounds = [
                (cpu_seconds(tokenize), cpu_seconds(tag_all) - cpu_seconds(tag_one))
                for _ in range(arguments.rounds)
            ]
            ratio = statistics.median(alone / whole for alone, whole in rounds)
            alone, whole = (len(sentences) / statistics.median(side) for side in zip(*rounds, strict=True))
            print(f"{name:24}{whole:8,.0f} a CPU second: {ratio:.2f} times the tokenizer's {alone:,.0f}")


if __name__ == "__main__":
    main()
