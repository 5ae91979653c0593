"""The keys under `train`."""

import math
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from propray.recipe.hashing import UnhashedAt
from propray.recipe.values import Auto, Gpus, Section, Share, Text


class Augment(Section):
    """Copies added to the training gold of a text classifier."""

    method: Literal["none", "oversample", "synonyms", "drop"] = "none"
    """Copies are unchanged, get synonyms inserted, or lose words."""
    rows: Literal["minority", "all"] = "minority"
    """Top up each class to the size of the largest, or copy every row once."""
    rate: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The share of a copy's words that is inserted or dropped."""
    synonyms: str | None = None
    """A file with a comma-separated group per line, as Solr has, or WordNet's `dict` folder."""

    @model_validator(mode="after")
    def _has_synonyms(self) -> Self:
        if self.method == "synonyms" and not self.synonyms:
            raise ValueError("inserting synonyms needs a list of them, so set train.augment.synonyms")
        return self


class Train(Section):
    steps: PositiveInt | None = None
    """Optimiser steps of the teacher."""
    epochs: PositiveFloat | None = None
    """Passes over the gold, in place of `steps`. Three when neither is set."""
    batch_size: PositiveInt = 32
    """Examples per optimiser step, over all workers."""
    accumulation: PositiveInt = 1
    """Forward passes into which each worker cuts its share of a batch, to save memory."""
    optimizer: Literal["adamw", "sgd"] = "adamw"
    """SGD uses `momentum`."""
    lr: PositiveFloat = 5e-5
    """The peak learning rate."""
    head_lr: PositiveFloat | None = None
    """For the head and the CRF; `lr` when unset."""
    momentum: Share = 0.9
    """Of SGD."""
    weight_decay: NonNegativeFloat = 0.01
    """Biases and norms are left out."""
    schedule: Literal["linear", "constant"] = "linear"
    """After the warm-up the rate falls to zero, or stays."""
    warmup: Share = 0.1
    """The share of the steps over which the learning rate rises."""
    clip: PositiveFloat | None = 1.0
    """The largest gradient norm."""
    dropout: Share = 0.1
    """In the encoder and before the head."""
    attention_dropout: Share = 0.1
    """On attention weights."""
    masking: Annotated[Share, UnhashedAt(0.0)] = 0.0
    """The share of tokens that is hidden from the model in training, drawn anew at each step."""
    freeze_embeddings: bool = False
    """Leave the word embeddings as they are, which is much faster on CPU."""
    class_weights: Literal["none", "inverse", "effective"] | dict[Text, PositiveFloat] = "none"
    """Of a classifier's loss: by inverse frequency, by effective number, or given by label."""
    effective_beta: Share = 0.999
    """How fast a class's effective number of examples saturates."""
    negatives: PositiveFloat | None = None
    """Keep at most this many texts of the commonest class for each of the others."""
    only_marked: bool = False
    """A tagger learns only from the units that hold a span."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 where the hardware has it."""
    eval_every: PositiveInt | None = None
    """Steps between evaluations on dev; a fifth of the run when unset."""
    patience: PositiveInt | None = None
    """Stop after this many evaluations without a better score."""
    checkpoint_every: PositiveInt | None = None
    """Steps between checkpoints, besides the one after each evaluation."""
    workers: Auto | PositiveInt = "auto"
    """`auto` is one per GPU, or a single one on CPUs."""
    cpus: Auto | PositiveInt = "auto"
    """Per worker, on Ray. `auto` is as many as leaves room for all, and at most four beside a GPU."""
    gpus: Auto | Gpus = "auto"
    """Per worker, on Ray: 1, a fraction such as 0.5, or 0. `auto` is 1 if the cluster has or can add GPUs."""
    augment: Augment = Augment()

    def steps_between_evaluations(self, steps: int) -> int:
        return self.eval_every or max(1, math.ceil(steps / 5))

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.steps and self.epochs:
            raise ValueError("set steps or epochs, not both")
        return self
