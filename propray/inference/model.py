"""A trained model, which maps records to records."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from propray.errors import ConfigError, DataError, ProprayError
from propray.inference import folder as layout
from propray.inference.batching import collated, default_budget, run_batches, sorted_batches
from propray.inference.overlap import overlapped
from propray.inference.precision import best_precision, check_precision, default_device, for_inference
from propray.nn.classifiers import Fold, take_apart
from propray.nn.encoders import load_classifier, load_encoder, load_tokenizer, quiet
from propray.paths import Place, on_disk
from propray.records import Record, chunks
from propray.store.files import write_json
from propray.tasks import TASKS
from propray.tasks.contract import Encoded, Task

S = TypeVar("S")
T = TypeVar("T")
_Batched = tuple[int, list[list[int]], list[dict[str, torch.Tensor]]]
"""A token budget, the batches under it, and their tensors."""
_Computed = tuple[dict[int, np.ndarray], int]
"""Each example's output, and the size of all batches with their padding."""


class Model:
    """Get one from `propray.load`."""

    def __init__(
        self,
        folder: str | Place,
        precision: str = "auto",
        device: str | None = None,
        token_budget: int | None = None,
        expected_rows: int = 0,
        trusted: bool = False,
    ) -> None:
        check_precision(precision)
        folder = layout.find_model(folder)
        description = layout.read_description(folder)
        self._device = torch.device(device) if device else default_device()
        self._budget = token_budget or default_budget(self._device)
        self.precision = best_precision(self._device) if precision == "auto" else precision

        with on_disk(folder) as copy:
            encoder, tags = str(copy / layout.ENCODER), description.get("classifier_tags", [])
            classifier = tags and load_classifier(encoder, trusted)
            tokenizer = load_tokenizer(encoder, None, trusted)
            self._task = TASKS[description["task"]](tokenizer, description["settings"])
            network: Any = (
                _around(classifier, tags, self._task) if classifier else load_network(self._task, copy)
            )
        network.eval().encoder = for_inference(network.encoder, self.precision, self._device, expected_rows)
        self._task.place(network, self._device)
        self._network = network

    def predict(self, texts: Iterable[str | Record]) -> list[Record]:
        """One record per text, in order. A plain string gets its position as its id."""
        if isinstance(texts, str):
            raise DataError("predict takes a list of texts. For one text, write predict([text]).")
        predicted = self._stream(chunks(_as_records(texts)), list, lambda _, records, __: records)
        return [record for records in predicted for record in records]

    def _stream(
        self,
        items: Iterable[S],
        read: Callable[[S], list[Record]],
        write: Callable[[S, list[Record], tuple[int, int]], T],
        silver: bool = False,
        beat: Callable[[], None] = lambda: None,
    ) -> Iterator[T]:
        """Predicts each item's records together. Reading and writing run beside the forward pass.

        `write` is also told how many tokens and how much padding were computed.
        """

        def prepare(item: S) -> tuple[S, Encoded, _Batched]:
            encoded = self._task.encode(read(item))
            return item, encoded, self._batched(encoded)

        def compute(ready: tuple[S, Encoded, _Batched]) -> tuple[S, Encoded, _Computed]:
            item, encoded, (budget, batches, tensors) = ready
            while True:
                if budget == self._budget:
                    with suppress(torch.OutOfMemoryError):
                        outputs = run_batches(self._network, batches, tensors, self._device, beat)
                        return item, encoded, (outputs, sum(batch["input_ids"].numel() for batch in tensors))
                    self._halve_budget(batches)
                budget, batches, tensors = self._batched(encoded)

        def finish(computed: tuple[S, Encoded, _Computed]) -> T:
            item, encoded, (outputs, padded) = computed
            tokens = sum(len(example["input_ids"]) for example in encoded.examples)
            rows = [outputs[index] for index in range(len(outputs))]
            records = self._task.decode(self._network, encoded, rows, silver=silver)
            return write(item, records, (tokens, padded - tokens))

        return overlapped(items, prepare, compute, finish)

    def _batched(self, encoded: Encoded) -> _Batched:
        budget = self._budget
        batches = sorted_batches(encoded.examples, budget)
        return budget, batches, collated(self._task, encoded.examples, batches, self._device)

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
    """`base` names the pretrained encoder, for the record only."""
    with quiet():
        network.encoder.save_pretrained(folder / layout.ENCODER)  # type: ignore[operator, union-attr]
        task.tokenizer.save_pretrained(folder / layout.ENCODER)
    head = {
        name: value.cpu() for name, value in network.state_dict().items() if not name.startswith("encoder.")
    }
    save_file(head, folder / layout.HEAD)
    description = {"format": layout.FORMAT, "kind": "single", "task": task_name, "base": base}
    write_json(folder / layout.SETTINGS, {**description, "settings": task.settings})


def load_network(task: Task, folder: Path, dropouts: tuple[float, float] = (0.0, 0.0)) -> nn.Module:
    try:
        encoder = load_encoder(str(folder / layout.ENCODER), None, dropouts)
        network = task.network(encoder, dropouts[0])
        weights = {f"encoder.{name}": value for name, value in encoder.state_dict().items()}
        network.load_state_dict(weights | load_file(folder / layout.HEAD))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise ConfigError(
            f"The weights in {folder} are missing or damaged ({error}). Copy the model again."
        ) from None
    return network


def _around(classifier: nn.Module, tags: list[int], task: Task) -> nn.Module:
    encoder, projection = take_apart(classifier, Fold(tags, 1 + 2 * max(1, len(task.settings["labels"]))))
    network = task.network(encoder, 0.0)
    network.projection = projection
    return network


def _as_records(texts: Iterable[str | Record]) -> Iterator[Record]:
    for index, item in enumerate(texts):
        record = item if isinstance(item, Record) else Record(str(index), item)
        try:
            record.text.encode()
        except (AttributeError, UnicodeEncodeError):
            raise DataError(
                f"Text {index} is {record.text!r:.60}, which is not a valid Unicode string."
            ) from None
        yield record
