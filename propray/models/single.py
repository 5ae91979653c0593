"""Saves, loads and runs one network with its task."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from propray.errors import ConfigError
from propray.models import folder as model_folder
from propray.models import term_overlay
from propray.models.base import ModelInfo, Work
from propray.models.runtime import Runtime
from propray.nn.classifier import Classifier
from propray.nn.encoders import load_classifier, load_encoder, load_tokenizer, quiet_transformers
from propray.nn.hf_classifier import wrap_classifier
from propray.nn.pooling import FIRST_TOKEN, MEAN, PRETRAINED
from propray.nn.pooling_files import load_pooling, save_pooling
from propray.nn.precision import for_inference
from propray.paths import AnyPath, local_copy
from propray.recipe.model import ModelConfig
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
        self._overlay = (
            term_overlay.TermOverlay(folder, description) if term_overlay.KEY in description else None
        )

    def prepare(self, rows: pa.Table) -> _Prepared:
        encoded = self.task.encode(rows)
        batches = sorted_batches(encoded.examples, self._budget)
        return _Prepared(encoded, pack_batches(encoded.examples, batches, self._device))

    def compute(self, prepared: _Prepared, work: Work) -> Scores:
        return self._run(prepared, work, lambda scores: self.task.download(scores, silver=work.silver))

    def finish(self, computed: Scores, work: Work) -> pa.Table:
        work.count_unfamiliar(getattr(computed, "familiarity", None))
        columns = self.task.decode(computed, silver=work.silver)
        if self._overlay:
            columns["spans"] = self._overlay.laid_over(columns["spans"], computed.rows["text"])
        return with_columns(computed.rows, columns)

    def score(self, prepared: _Prepared, work: Work) -> Scores:
        return self._run(prepared, work, lambda scores: scores.probabilities)

    def _run(self, prepared: _Prepared, work: Work, decode: Callable[[Scores], object]) -> Scores:
        """Return the scores once `decode` has run on them, since they keep what it has worked out."""
        encoded, batches = prepared
        outputs = run_batches(self.network, batches, self._device, work.heartbeat)
        tokens = len(encoded.examples["input_ids"].values)
        padded_tokens = sum(batch.tokens.mask.numel() for batch in batches.packed)
        work.counts.update(tokens=tokens, padding=padded_tokens - tokens)
        work.long_rows |= Counter(encoded.long_rows)

        def decoded(values: Tensor) -> Scores:
            scores = self.task.scores(
                self.network, encoded, Outputs(values, outputs.order), silver=work.silver
            )
            decode(scores)
            return scores

        return on_device_or_host(decoded, outputs.values)


def save_model(folder: Path, task_name: str, task: Task, network: Any, base: dict[str, str | None]) -> None:
    """Write the network and its task as a model folder.

    `base` names the pretrained encoder, for information only.
    """
    with quiet_transformers():
        network.encoder.save_pretrained(folder / model_folder.ENCODER)
        task.tokenizer.save_pretrained(folder / model_folder.ENCODER)
    # A folder that describes no pooling gets the head's own: the mean, or the first token.
    usual = FIRST_TOKEN if isinstance(network, Classifier) else MEAN
    if (pooling := getattr(network, "pooling", None)) and not pooling.is_only(usual):
        save_pooling(pooling, network.encoder.config.hidden_size, folder / model_folder.ENCODER)
    head = {
        name: value.cpu() for name, value in network.state_dict().items() if not name.startswith(PRETRAINED)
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


def new_network(task: Task, model: ModelConfig, dropouts: tuple[float, float] = (0.0, 0.0)) -> Any:
    """Build the task's network, with an untrained head, on the recipe's pretrained encoder."""
    encoder = load_encoder(model.encoder, model.revision, dropouts)
    return task.network(encoder, dropouts[0], task.pooling_for(model.encoder, model.revision))


def load_network(task: Task, folder: Path, dropouts: tuple[float, float] = (0.0, 0.0)) -> nn.Module:
    try:
        source = str(folder / model_folder.ENCODER)
        network = task.network(load_encoder(source, None, dropouts), dropouts[0], load_pooling(source))
        weights = {name: value for name, value in network.state_dict().items() if name.startswith(PRETRAINED)}
        head = load_file(folder / model_folder.HEAD)
        if "confidence" not in task.settings:
            # A student goes on from its teacher's weights, and is calibrated anew.
            head = {name: value for name, value in head.items() if not name.startswith("familiarity.")}
        network.load_state_dict(weights | head)
    except (OSError, RuntimeError, SafetensorError) as error:
        raise ConfigError(
            f"The weights in {folder} are missing or damaged ({error}). Copy the model again."
        ) from None
    return network
