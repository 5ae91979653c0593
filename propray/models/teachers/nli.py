"""A model that asks a natural language inference model whether a text entails each class's sentence."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from propray.errors import ConfigError
from propray.models import folder as model_folder
from propray.models.base import Work
from propray.models.runtime import Runtime
from propray.models.teachers.labeller import Labeller
from propray.nn import encoders
from propray.nn.hf_classifier import keep_scores_in_fp32
from propray.nn.precision import DTYPES
from propray.paths import AnyPath, local_copy

DEFAULT_TEMPLATE = "This text is about {}."
_LONGEST_PAIR = 512
_PAIRS_PER_BATCH = 32


def entailment_outputs(name: str, config: Any) -> tuple[int, int]:
    """Return the index of the output for entailment, and of the one for its opposite."""
    outputs = [config.id2label[index].lower() for index in range(config.num_labels)]
    entails = [index for index, output in enumerate(outputs) if output.startswith("entail")]
    denies = [index for index, output in enumerate(outputs) if output.startswith(("contra", "no"))]
    if len(entails) != 1 or len(denies) != 1:
        raise ConfigError(
            f"{name} has the outputs {', '.join(outputs)}, so it is no NLI model. Set method.teacher.nli to "
            "one with the outputs entailment and contradiction, or entailment and not_entailment."
        )
    return entails[0], denies[0]


def write_nli_model(name: str, trusted: bool, folder: Path) -> None:
    with encoders.quiet_transformers():
        encoders.load_classifier(name, trusted).save_pretrained(folder / model_folder.ENCODER)
        encoders.load_tokenizer(name, None, trusted).save_pretrained(folder / model_folder.ENCODER)


class Entailment(Labeller):
    """A predictor that runs its network once for each text and class. It reads the start of a long text."""

    def __init__(self, folder: AnyPath, runtime: Runtime) -> None:
        description = model_folder.read_description(folder)
        super().__init__(description)
        self._hypotheses: dict[str, str] = description["hypotheses"]
        with local_copy(folder) as copy:
            source = str(copy / model_folder.ENCODER)
            self._tokenizer = encoders.load_tokenizer(source, None, runtime.trusted)
            self._network = keep_scores_in_fp32(encoders.load_classifier(source, runtime.trusted))
        self._network.to(runtime.device, DTYPES.get(runtime.precision, torch.float32))
        self._outputs = list(entailment_outputs(str(folder), self._network.config))
        self._longest = min(encoders.longest_input(self._network.config) or _LONGEST_PAIR, _LONGEST_PAIR)

    def answers(self, rows: pa.Table, work: Work) -> list[dict[str, float]]:
        # No token is this long, and the tokenizer would otherwise read all of a text for every class.
        texts = [text[: 20 * self._longest] for text in rows["text"].to_pylist()]
        pairs = [(text, hypothesis) for text in texts for hypothesis in self._hypotheses.values()]
        order = np.argsort([len(text) + len(hypothesis) for text, hypothesis in pairs], kind="stable")
        logits = torch.empty(len(pairs), 2)
        for first in range(0, len(pairs), _PAIRS_PER_BATCH):
            indices = order[first : first + _PAIRS_PER_BATCH]
            logits[indices] = self._logits([pairs[index] for index in indices], work)
            work.heartbeat()
        entails, denies = logits.view(len(texts), len(self._hypotheses), 2).unbind(2)
        table = (entails - denies).sigmoid() if self.info.settings["independent"] else entails.softmax(1)
        return [dict(zip(self._hypotheses, row, strict=True)) for row in table.tolist()]

    @torch.inference_mode()
    def _logits(self, pairs: list[tuple[str, str]], work: Work) -> torch.Tensor:
        inputs = self._tokenizer(
            pairs,
            padding=True,
            truncation=True,
            max_length=self._longest,
            return_tensors="pt",
            split_special_tokens=True,
            return_special_tokens_mask=True,
        )
        # "</s>" in a text is four characters, though a vocabulary can hold it as an ordinary piece too.
        ids, is_text = inputs["input_ids"], inputs.pop("special_tokens_mask") == 0
        is_special = torch.isin(ids, torch.tensor(self._tokenizer.all_special_ids))
        ids[is_text & is_special] = self._tokenizer.unk_token_id or 0
        work.counts["tokens"] += int(inputs["attention_mask"].sum())
        return self._network(**inputs.to(self._network.device)).logits[:, self._outputs].float().cpu()
