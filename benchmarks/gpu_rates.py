"""Times tagging and training on this machine's device, beside transformers' own ways. `gpu.py` runs these.

The encoder has RoBERTa-large's shape and random weights. propray's rates are those of `propray.tag` and
`propray.run` with default settings, on Ray if that is installed and otherwise in this process. No rate
includes start-up, and both sides of a training are timed after the same warm-up.
"""

import json
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import transformers
from material import OUTSIDE_BIAS, flops_per_sentence, matmul_ceiling, propray_tag, save_untrained
from torchcrf import CRF

import propray
from propray.nn.attention import avoid_cudnn
from propray.nn.precision import DTYPES, best_precision, default_device, release_device_memory
from propray.store.events import read_events

_LARGE = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16, "num_hidden_layers": 24}
_SMALL = {"hidden_size": 128, "intermediate_size": 512, "num_attention_heads": 2, "num_hidden_layers": 2}
_BATCH_SIZE = 32
_WARM_UP_STEPS = 20
_PIPELINE_SENTENCES = 2048


class Bench:
    """The sentences and the untrained models that all rates share."""

    def __init__(
        self, tokenizer: Any, sentences: list[str], backend: str, peak: float | None, folder: Path
    ) -> None:
        self.tokenizer, self.sentences, self.backend, self.folder = tokenizer, sentences, backend, folder
        self.device, self.precision = default_device(), best_precision()
        self.dtype, on_gpu = DTYPES.get(self.precision, torch.float32), self.device.type == "cuda"
        self.ceiling = matmul_ceiling(self.dtype, self.device)
        self.peak = peak * 1e12 if peak else self.ceiling
        self.steps = _WARM_UP_STEPS + (80 if on_gpu else 10)
        self.shape = {**(_LARGE if on_gpu else _SMALL), "max_position_embeddings": 514}
        # The baselines would otherwise spend their time on cuDNN's plans, which would flatter propray.
        avoid_cudnn()

    def __str__(self) -> str:
        return (
            f"Matrix products reach {self.ceiling / 1e12:.2f} TFLOP/s in {self.precision}. "
            f"Shares are of {self.peak / 1e12:.2f}. The backend is {self.backend}."
        )

    def measure(self, name: str) -> str:
        """Time one of the `RATES`, and describe the result."""
        release_device_memory()
        rate = RATES[name](self)
        flops = flops_per_sentence(self._config(), self.tokenizer, self.sentences[:5000])
        passes = 3 if name.startswith("train") else 1
        return f"{rate:,.0f} sentences a second, {passes * rate * flops / self.peak:.1%} of the peak"

    def pipeline_rate(self, task: str, **options: Any) -> float:
        """Return the sentences a second of a transformers pipeline, at its best batch size."""
        model = self._model("ForTokenClassification" if task == "ner" else "ForSequenceClassification")
        if task == "ner":
            model.classifier.bias.data[0] += OUTSIDE_BIAS
        options |= {"model": model.to(self.dtype).eval(), "tokenizer": self.tokenizer, "device": self.device}
        pipeline = transformers.pipeline(task, **options)  # type: ignore[call-overload]
        # The pipeline for texts fails on one that is longer than the model allows.
        sentences, rates = [text[:1000] for text in self.sentences[:_PIPELINE_SENTENCES]], []
        for batch_size in (32, 256):
            pipeline(sentences[:batch_size], batch_size=batch_size)
            started = time.perf_counter()
            pipeline(sentences, batch_size=batch_size)
            rates.append(len(sentences) / (time.perf_counter() - started))
        return max(rates)

    def tagging_rate(self, model: Path) -> float:
        return propray_tag(model, "auto", self.sentences, backend=self.backend)[0]

    def compiled_tagging_rate(self) -> float:
        with patch("propray.nn.precision.COMPILE_FROM_ROWS", 0):
            # The first call fills the compiler's cache.
            propray_tag(self.tagger, "auto", self.sentences[:2000], backend="local")
            return propray_tag(self.tagger, "auto", self.sentences, backend="local")[0]

    def plain_training_rate(self) -> float:
        """Return the examples a second of a loop over padded batches, with transformers and pytorch-crf."""
        parts = [self._model("Model"), torch.nn.Linear(self.shape["hidden_size"], 3), CRF(3, True)]
        encoder, projection, crf = network = torch.nn.ModuleList(parts).to(self.device).train()
        optimizer = torch.optim.AdamW(network.parameters(), 2e-5, fused=True)
        times = []
        for step in range(1, self.steps + 1):
            texts = self.sentences[step * _BATCH_SIZE : (step + 1) * _BATCH_SIZE]
            batch = self.tokenizer(texts, padding=True, truncation=True, max_length=256, return_tensors="pt")
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16"):
                emissions = projection(encoder(**batch.to(self.device)).last_hidden_state)
            mask = batch["attention_mask"]
            loss = -crf(emissions.float(), torch.zeros_like(mask), mask.bool(), reduction="mean")
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            if step in (_WARM_UP_STEPS, self.steps):
                loss.item()
                times.append(time.perf_counter())
        return self._after_warm_up(*times)

    def training_rate(self, compiled: bool = False) -> float:
        """Return the examples a second of a CRF tagger's training."""
        folder, sentences = self.folder / f"training-{compiled}", self.sentences[: self.steps * _BATCH_SIZE]
        folder.mkdir()
        rows = ({"text": text, "spans": [{"start": 0, "end": len(text.split()[0])}]} for text in sentences)
        (folder / "gold.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        keys = {
            "backend": "local" if compiled else self.backend,
            "store": f"{folder}/store",
            "tracking": {"enabled": False},
            "data": {"train": f"{folder}/gold.jsonl", "dev_share": 0},
            "model": {"encoder": str(self.tagger / "encoder"), "head": "crf"},
            "train": {"steps": self.steps, "batch_size": _BATCH_SIZE, "eval_every": self.steps},
            "method": {"iterations": 0},
        }
        with patch("propray.training.network._COMPILE_FROM_PASSES", 0 if compiled else 10**9):
            (teacher,) = propray.run(propray.Recipe.model_validate(keys), output=folder / "out").iterations
        events, _ = read_events(Path(teacher["model"]).parents[1] / "events.jsonl")
        # A loss is logged once the device has finished its step.
        times = {event["step"]: event["time"] for event in events if "train/loss" in event["metrics"]}
        return self._after_warm_up(times[_WARM_UP_STEPS], times[self.steps])

    @cached_property
    def tagger(self) -> Path:
        return self.untrained_tagger("linear")

    def untrained_tagger(self, head: str) -> Path:
        return save_untrained(self._model("Model"), self.tokenizer, self.folder / head, head=head)

    def untrained_classifier(self) -> Path:
        for part in (self._model("ForSequenceClassification"), self.tokenizer):
            part.save_pretrained(self.folder / "classifier")
        return self.folder / "classifier"

    def _after_warm_up(self, started: float, ended: float) -> float:
        return (self.steps - _WARM_UP_STEPS) * _BATCH_SIZE / (ended - started)

    def _config(self) -> Any:
        labels = {0: "O", 1: "B-X", 2: "I-X"}
        return transformers.RobertaConfig.from_dict(
            {**self.shape, "vocab_size": len(self.tokenizer), "id2label": labels}
        )

    def _model(self, kind: str) -> Any:
        with self.device:
            return getattr(transformers, f"Roberta{kind}")(self._config())


RATES: dict[str, Callable[[Bench], float]] = {
    "spans-pipeline": lambda bench: bench.pipeline_rate("ner", aggregation_strategy="simple"),
    "spans": lambda bench: bench.tagging_rate(bench.tagger),
    "train-plain-loop": Bench.plain_training_rate,
    "train": Bench.training_rate,
    "train-compiled": lambda bench: bench.training_rate(compiled=True),
    "classes-pipeline": lambda bench: bench.pipeline_rate("text-classification"),
    "classes-imported": lambda bench: bench.tagging_rate(bench.untrained_classifier()),
    "spans-crf": lambda bench: bench.tagging_rate(bench.untrained_tagger("crf")),
    "spans-compiled": Bench.compiled_tagging_rate,
}
