"""The fast student: a table over hashed words and word pairs. It imports no torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError

from propray.errors import ConfigError
from propray.models import folder as model_folder
from propray.models.base import ModelInfo, Work
from propray.models.runtime import Runtime
from propray.paths import AnyPath
from propray.recipe.tasks import SCORE, TASK_INFO
from propray.recipe.values import NGRAMS
from propray.record_columns import with_columns
from propray.store.files import write_json
from propray.tasks.classification.decisions import text_label_columns
from propray.text.ngrams import Table

if TYPE_CHECKING:
    from propray.tasks.base import Scores

TABLE = "ngrams.safetensors"
_NUMBERS_AT_ONCE = 2**18


class Answers(NamedTuple):
    """What the student says of some texts."""

    table: np.ndarray
    """The probabilities, or the score, as (texts, outputs)."""
    familiarity: np.ndarray | None
    """The probability that each text is on-task, if the model knows."""

    @classmethod
    def of(cls, outputs: np.ndarray, settings: Mapping[str, Any]) -> "Answers":
        """Read a `Table`'s outputs: a score, or the labels' logits and perhaps that of the familiarity.

        Two classes have one logit, which is the second's.
        """
        if not (labels := len(settings["labels"])):
            return cls(outputs, None)
        width = 1 if labels == 2 and not settings["independent"] else labels
        logits = outputs[:, :width]
        familiarity = sigmoid(outputs[:, width]) if outputs.shape[1] > width else None
        if settings["independent"]:
            return cls(sigmoid(logits), familiarity)
        if width == 1:
            return cls(sigmoid(np.hstack([-logits, logits])), familiarity)
        # With each label's values side by side, the sums over labels run on whole vectors.
        table = np.array(logits, order="F")
        table -= table.max(1, keepdims=True)
        np.exp(table, out=table)
        table /= table.sum(1, keepdims=True)
        return cls(table, familiarity)

    def take(self, rows: np.ndarray) -> "Answers":
        return Answers(self.table[rows], None if self.familiarity is None else self.familiarity[rows])

    @property
    def on_task(self) -> np.ndarray:
        """The familiarity, which is 1 throughout for a model without one."""
        return np.ones(len(self.table), np.float32) if self.familiarity is None else self.familiarity


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits.clip(-60, 60)))


def save_ngrams(folder: Path, task: str, settings: Mapping[str, Any], table: Table) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / TABLE).write_bytes(table.to_bytes())
    description = {"format": model_folder.FORMAT, "kind": NGRAMS, "task": task, "settings": settings}
    write_json(folder / model_folder.SETTINGS, description)


class NgramModel:
    """A predictor that labels or scores whole texts by their words and word pairs, on the CPU."""

    def __init__(self, folder: AnyPath, runtime: Runtime | None = None) -> None:
        self.info = ModelInfo.of(model_folder.read_description(folder))
        try:
            self._table = Table.from_bytes((folder / TABLE).read_bytes())
            # This builds the index and loads the loops, so that threads do not each do so.
            self._table(pa.array([""]))
        except (OSError, SafetensorError, IndexError, TypeError, ValueError) as error:
            raise ConfigError(
                f"The weights in {folder} are missing or damaged ({error}). Copy the model again."
            ) from None

    def answers(self, texts: pa.Array | pa.ChunkedArray) -> Answers:
        return Answers.of(self._table(texts), self.info.settings)

    def prepare(self, rows: pa.Table) -> pa.Table:
        return rows

    def compute(self, prepared: pa.Table, work: Work) -> pa.Table:
        """Predict a block of rows at a time, so that their numbers stay in the processor's cache."""
        texts, step = prepared["text"], max(1, _NUMBERS_AT_ONCE // len(self._table.bias))
        blocks = [
            self._columns(texts[start : start + step], work) for start in range(0, len(texts) or 1, step)
        ]
        work.heartbeat()
        return with_columns(
            prepared, {name: pa.chunked_array([one[name] for one in blocks]) for name in blocks[0]}
        )

    def finish(self, computed: pa.Table, work: Work) -> pa.Table:
        return computed

    def score(self, prepared: pa.Table, work: Work) -> "Scores":
        """Return the scores as a network's are, for an ensemble or an analysis. Only this needs torch."""
        import torch

        from propray.tasks.classification.base import ItemScores

        table, familiarity = self.answers(prepared["text"])
        return ItemScores(prepared, torch.from_numpy(table), np.arange(len(prepared) + 1), familiarity)

    def _columns(self, texts: pa.ChunkedArray, work: Work) -> dict[str, pa.Array]:
        answers = self.answers(texts)
        if TASK_INFO[self.info.task].scores_texts:
            return {SCORE: pa.array(answers.table[:, 0], pa.float64())}
        work.counts["unfamiliar"] += int((answers.on_task < 0.5).sum())
        return text_label_columns(answers.table, self.info.settings, answers.familiarity, as_struct=True)
