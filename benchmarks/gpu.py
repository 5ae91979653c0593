"""One tagging worker on one GPU, without Ray and without the hub.

    python benchmarks/gpu.py data/ptc/train-articles --tokenizer FOLDER --peak 989

The encoder has RoBERTa-large's shape and random weights. Rates run from records to committed Parquet
shards. The same work with an encoder of no layers shows what the host alone can feed.
"""

import argparse
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from material import flops_per_sentence, matmul_ceiling, real_sentences, save_untrained
from transformers import RobertaConfig, RobertaModel

from propray.inference.precision import COMPILE_FROM_ROWS, best_precision, default_device
from propray.inference.shards import Shard, ShardTagger, TagJob
from propray.nn.encoders import load_tokenizer
from propray.records import Record, chunks


@dataclass
class Rows:
    records: list[Record]

    def __len__(self) -> int:
        return len(self.records)

    def read(self) -> list[Record]:
        return self.records


def measure(job: TagJob, expected_rows: int, sentences: list[str]) -> tuple[float, float]:
    """Sentences a second, and the seconds of loading and of a first shard, which compiles."""
    records = [Record(str(number), text) for number, text in enumerate(sentences)]
    with tempfile.TemporaryDirectory() as folder:
        shards = [Shard(Rows(chunk), Path(folder, str(n))) for n, chunk in enumerate(chunks(records))]
        loading = time.perf_counter()
        tagger = ShardTagger(job, expected_rows)
        list(tagger([Shard(shards[0].rows, Path(folder, "warm-up"))]))
        started = time.perf_counter()
        rows = sum(totals.rows for totals in tagger(shards))
        return rows / (time.perf_counter() - started), started - loading


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", help="real text in any format that propray reads")
    parser.add_argument("--tokenizer", default="FacebookAI/roberta-large", help="a hub name or a folder")
    parser.add_argument("--peak", type=float, help="the card's dense bf16 TFLOP/s. Default: measured")
    parser.add_argument("--sentences", type=int, default=200_000)
    parser.add_argument("--budgets", type=int, nargs="*", default=[16_384, 32_768, 65_536])
    arguments = parser.parse_args()
    device, precision = default_device(), best_precision()
    sentences, tokenizer = (
        real_sentences(arguments.text, arguments.sentences),
        load_tokenizer(arguments.tokenizer),
    )
    ceiling = matmul_ceiling(
        {"bf16": torch.bfloat16, "fp16": torch.float16}.get(precision, torch.float32), device
    )
    peak = arguments.peak * 1e12 if arguments.peak else ceiling
    on_gpu = device.type == "cuda"
    print(f"{torch.cuda.get_device_name() if on_gpu else 'No GPU: this is the CPU'}, {precision}")
    print(f"Matrix products reach {ceiling / 1e12:.1f} TFLOP/s. Shares are of {peak / 1e12:.1f}.\n")

    shape = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16}
    runs = [(f"budget {budget:,}", 24, budget, 0) for budget in arguments.budgets]
    runs += [("compiled", 24, 0, COMPILE_FROM_ROWS)] * on_gpu + [("the host alone", 0, 0, 0)]
    with tempfile.TemporaryDirectory() as scratch:
        for name, layers, budget, expected_rows in runs:
            config = RobertaConfig.from_dict(
                {
                    **shape,
                    "num_hidden_layers": layers,
                    "vocab_size": len(tokenizer),
                    "max_position_embeddings": 514,
                }
            )
            folder = Path(scratch, str(layers))
            if not folder.exists():
                save_untrained(RobertaModel(config), tokenizer, folder)
            rate, start_up = measure(TagJob(folder, precision, budget or None), expected_rows, sentences)
            share = rate * flops_per_sentence(config, tokenizer, sentences[:5000]) / peak
            print(f"{name:16}{rate:10,.0f}/s{share:7.1%} of the peak, start-up {start_up:.0f} s")


if __name__ == "__main__":
    main()
