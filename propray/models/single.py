"""Saves, loads and runs one network with its task."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from propray.errors import ConfigError
from propray.models import folder as model_folder
from propray.models.base import ModelInfo, Work
from propray.models.runtime import Runtime
from propray.nn.encoders import load_classifier, load_encoder, load_tokenizer, quiet_transformers
from propray.nn.hf_classifier import wrap_classifier
from propray.nn.precision import for_inference
from propray.paths import AnyPath, local_copy
from propray.record_columns import with_columns
from propray.store.files import write_json
from propray.tasks import TASKS
from propray.tasks.base import Encoded, Scores, Task
from propray.tasks.batching import (
    Batches,
    Outputs,
    default_budget,
    on_device_or_host,
    pack_batches,
    run_batches,
    sorted_batches,
)


class _Prepared(NamedTuple):
    encoded: Encoded
    batches: Batches


class Single:
    """A predictor with one network."""

    def __init__(self, folder: AnyPath, runtime: Runtime) -> None:
        description = model_folder.read_description(folder)
        self.info, self._device = ModelInfo.of(description), runtime.device
        self._budget = runtime.token_budget or default_budget(self._device)
        with local_copy(folder) as copy:
            self.task, network = load_task_and_network(copy, runtime.trusted)
        network.eval().encoder = for_inference(
            network.encoder, runtime.precision, self._device, runtime.expected_rows
        )
        self.network = network.to(self._device)

    def prepare(self, rows: pa.Table) -> _Prepared:
        encoded = self.task.encode(rows)
        batches = sorted_batches(encoded.examples, self._budget)
        return _Prepared(encoded, pack_batches(encoded.examples, batches, self._device))

    def compute(self, prepared: _Prepared, work: Work) -> Scores:
        return self._run(prepared, work, lambda scores: self.task.download(scores, silver=work.silver))

    def finish(self, computed: Scores, work: Work) -> pa.Table:
        return with_columns(computed.rows, self.task.decode(computed, silver=work.silver))

    def score(self, prepared: _Prepared, work: Work) -> Scores:
        return self._run(prepared, work, lambda scores: scores.probabilities)

    def _run(self, prepared: _Prepared, work: Work, decode: Callable[[Scores], object]) -> Scores:
        """Return the scores once `decode` has run on them, since they keep what it has worked out."""
        encoded, batches = prepared
        outputs = run_batches(self.network, batches, self._device, work.heartbeat)
        tokens = len(encoded.examples["input_ids"].values)
        padded_tokens = sum(batch.tokens.mask.numel() for batch in batches.packed)
        work.counts.update(tokens=tokens, padding=padded_tokens - tokens)

        def decoded(values: Tensor) -> Scores:
            scores = self.task.scores(self.network, encoded, Outputs(values, outputs.order))
            decode(scores)
            return scores

        return on_device_or_host(decoded, outputs.values)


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


def load_task_and_network(folder: Path, trusted: bool) -> tuple[Task, Any]:
    """Load a single model as it was saved, whether propray trained it or imported it from transformers."""
    description = model_folder.read_description(folder)
    encoder, tags = str(folder / model_folder.ENCODER), description.get("classifier_tags", [])
    classifier = tags and load_classifier(encoder, trusted)
    task = TASKS[description["task"]](load_tokenizer(encoder, None, trusted), description["settings"])
    return task, wrap_classifier(task, classifier, tags) if classifier else load_network(task, folder)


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
