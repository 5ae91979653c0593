"""Saves, loads and runs one network with its task."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from propray.errors import ConfigError, ProprayError
from propray.models import folder as model_folder
from propray.models.base import WorkCounts
from propray.models.runtime import Runtime
from propray.nn.encoders import load_classifier, load_encoder, load_tokenizer, quiet_transformers
from propray.nn.hf_classifier import wrap_classifier
from propray.nn.precision import for_inference
from propray.paths import AnyPath, local_copy
from propray.records import Record
from propray.store.files import write_json
from propray.tasks import TASKS
from propray.tasks.base import Encoded, Scores, Task
from propray.tasks.batching import collate_batches, default_budget, run_batches, sorted_batches

_Batched = tuple[int, list[list[int]], list[dict[str, torch.Tensor]]]
"""A token budget, the batches under it, and their tensors."""
_Computed = tuple[Encoded, list[np.ndarray]]
"""The encoded records, and the network's output for each example."""


class Single:
    """A predictor with one network. It halves its token budget whenever the device runs out of memory."""

    def __init__(self, folder: AnyPath, runtime: Runtime) -> None:
        description = model_folder.read_description(folder)
        self._device = runtime.device
        self._budget = runtime.token_budget or default_budget(self._device)
        with local_copy(folder) as copy:
            encoder, tags = str(copy / model_folder.ENCODER), description.get("classifier_tags", [])
            classifier = tags and load_classifier(encoder, runtime.trusted)
            tokenizer = load_tokenizer(encoder, None, runtime.trusted)
            self.task = TASKS[description["task"]](tokenizer, description["settings"])
            network: Any = (
                wrap_classifier(self.task, classifier, tags) if classifier else load_network(self.task, copy)
            )
        network.eval().encoder = for_inference(
            network.encoder, runtime.precision, self._device, runtime.expected_rows
        )
        self.task.move_to_device(network, self._device)
        self.network = network

    def columns(self, silver: bool) -> Sequence[pa.Field]:
        return self.task.silver_columns if silver else ()

    def prepare(self, records: list[Record]) -> tuple[Encoded, _Batched]:
        encoded = self.task.encode(records)
        return encoded, self._make_batches(encoded)

    def compute(
        self, ready: tuple[Encoded, _Batched], heartbeat: Callable[[], None], work: WorkCounts
    ) -> _Computed:
        encoded, (budget, batches, tensors) = ready
        while True:
            if budget == self._budget:
                with suppress(torch.OutOfMemoryError):
                    outputs = run_batches(self.network, batches, tensors, self._device, heartbeat)
                    tokens = sum(len(example["input_ids"]) for example in encoded.examples)
                    padded_tokens = sum(batch["input_ids"].numel() for batch in tensors)
                    work.update(tokens=tokens, padding=padded_tokens - tokens)
                    return encoded, [outputs[index] for index in range(len(outputs))]
                self._halve_budget(batches)
            budget, batches, tensors = self._make_batches(encoded)

    def scores(self, computed: _Computed) -> Scores:
        return self.task.scores(self.network, *computed)

    def finish(self, computed: _Computed, silver: bool) -> list[Record]:
        return self.task.decode(self.scores(computed), silver=silver)

    def _make_batches(self, encoded: Encoded) -> _Batched:
        budget = self._budget
        batches = sorted_batches(encoded.examples, budget)
        return budget, batches, collate_batches(self.task, encoded.examples, batches, self._device)

    def _halve_budget(self, batches: list[list[int]]) -> None:
        if all(len(batch) == 1 for batch in batches):
            raise ProprayError(
                f"{self._device} runs out of memory on a single text. "
                "Free it of other work, or use a smaller model."
            )
        self._budget //= 2
        torch.cuda.empty_cache()


def save_model(
    folder: Path, task_name: str, task: Task, network: nn.Module, base: dict[str, str | None]
) -> None:
    """Write the network and its task as a model folder.

    `base` names the pretrained encoder, for information only.
    """
    with quiet_transformers():
        network.encoder.save_pretrained(folder / model_folder.ENCODER)  # type: ignore[operator, union-attr]
        task.tokenizer.save_pretrained(folder / model_folder.ENCODER)
    head = {
        name: value.cpu() for name, value in network.state_dict().items() if not name.startswith("encoder.")
    }
    save_file(head, folder / model_folder.HEAD)
    description = {"format": model_folder.FORMAT, "kind": "single", "task": task_name, "base": base}
    write_json(folder / model_folder.SETTINGS, {**description, "settings": task.settings})


def load_network(task: Task, folder: Path, dropouts: tuple[float, float] = (0.0, 0.0)) -> nn.Module:
    try:
        encoder = load_encoder(str(folder / model_folder.ENCODER), None, dropouts)
        network = task.network(encoder, dropouts[0])
        weights = {f"encoder.{name}": value for name, value in encoder.state_dict().items()}
        network.load_state_dict(weights | load_file(folder / model_folder.HEAD))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise ConfigError(
            f"The weights in {folder} are missing or damaged ({error}). Copy the model again."
        ) from None
    return network
