"""A trained model, which maps records to records."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from propray.errors import ConfigError, DataError
from propray.inference import folder as layout
from propray.inference.batching import default_budget, run_batches, sorted_batches
from propray.inference.precision import best_precision, check_precision, convert, default_device
from propray.nn.encoders import load_encoder, load_tokenizer, quiet
from propray.records import Record, chunks
from propray.store.files import write_json
from propray.tasks import TASKS
from propray.tasks.contract import Task


class Model:
    """Get one from `propray.load`."""

    def __init__(
        self,
        folder: str | Path,
        precision: str = "auto",
        device: str | None = None,
        token_budget: int | None = None,
    ) -> None:
        check_precision(precision)
        folder = layout.find_model(folder)
        description = layout.read_description(folder)
        self._device = torch.device(device) if device else default_device()
        self._budget = token_budget or default_budget(self._device)
        self.precision = best_precision(self._device) if precision == "auto" else precision

        self._task = TASKS[description["task"]](
            load_tokenizer(str(folder / layout.ENCODER)), description["settings"]
        )
        self._network = load_network(self._task, folder).eval().to(self._device)
        convert(self._network.get_submodule("encoder"), self.precision, self._device)

    def predict(self, texts: Iterable[str | Record]) -> list[Record]:
        """One record per text, in order. A plain string gets its position as its id."""
        if isinstance(texts, str):
            raise DataError("predict takes a list of texts. For one text, write predict([text]).")
        return self._predict(_as_records(texts), silver=False)

    def _predict(self, records: Iterable[Record], *, silver: bool) -> list[Record]:
        predicted = []
        for chunk in chunks(records):
            encoded = self._task.encode(chunk)
            batches = sorted_batches(encoded.examples, self._budget)
            outputs = run_batches(self._network, self._task, encoded.examples, batches, self._device)
            rows = [outputs[index] for index in range(len(outputs))]
            predicted += self._task.decode(self._network, encoded, rows, silver=silver)
        return predicted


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
