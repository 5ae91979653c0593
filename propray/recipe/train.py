"""Defines the recipe keys under `train`."""

import math
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from propray.recipe.hashing import UnhashedAt
from propray.recipe.values import Auto, Gpus, Section, Share, Text


class Augment(Section):
    """The settings for adding copies of rows to the training gold of a text classifier."""

    method: Literal["none", "oversample", "synonyms", "drop"] = "none"
    """How copies of training rows are made for a text classifier: `oversample` leaves them unchanged,
    `synonyms` inserts synonyms, and `drop` removes words. `none` adds no copies.
    """
    rows: Literal["minority", "all"] = "minority"
    """The rows that augmentation copies: `minority` fills each class up to the size of the largest, and `all`
    copies every row once.
    """
    rate: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The number of words that augmentation inserts into or drops from a copy, as a share of its words."""
    synonyms: str | None = None
    """The source of synonyms for augmentation: WordNet's `dict` folder, or a file with one comma-separated
    group of synonyms per line, as Solr uses.
    """

    @model_validator(mode="after")
    def _check_synonyms_are_set(self) -> Self:
        if self.method == "synonyms" and not self.synonyms:
            raise ValueError("inserting synonyms needs a list of them, so set train.augment.synonyms")
        return self


class Train(Section):
    """The settings for training each model."""

    steps: PositiveInt | None = None
    """The number of optimiser steps for the teacher. See `method.student_steps` for the students."""
    epochs: PositiveFloat | None = None
    """The number of passes over the gold, as an alternative to `train.steps`. Training takes three passes
    when neither is set.
    """
    min_steps: Annotated[NonNegativeInt, UnhashedAt(0)] = 0
    """The fewest steps that `train.epochs` may come to, since a few passes over little gold are too few.
    Setting `train.epochs` drops an inherited value.
    """
    batch_size: PositiveInt = 32
    """The number of examples per optimiser step, summed over all workers."""
    accumulation: PositiveInt = 1
    """The number of gradient accumulation passes per step. Each worker cuts its share of the batch into this
    many pieces, which saves memory and leaves the batch size unchanged.
    """
    optimizer: Literal["adamw", "sgd"] = "adamw"
    """The optimiser. `sgd` also uses `train.momentum`."""
    lr: PositiveFloat = 5e-5
    """The peak learning rate."""
    head_lr: PositiveFloat | None = None
    """The peak learning rate for the layers on top of the encoder, including the CRF. When unset, it is
    `train.lr`.
    """
    momentum: Share = 0.9
    """The momentum of the `sgd` optimiser. AdamW ignores it."""
    weight_decay: NonNegativeFloat = 0.01
    """The optimiser's weight decay. It does not apply to biases and normalisation layers."""
    schedule: Literal["linear", "constant"] = "linear"
    """The learning rate schedule after the warm-up: `linear` decays to zero, and `constant` stays at the
    peak.
    """
    warmup: Share = 0.1
    """The share of the steps over which the learning rate rises to its peak."""
    clip: PositiveFloat | None = 1.0
    """The norm to which gradients are clipped. Set it to null for no clipping."""
    dropout: Share = 0.1
    """The dropout rate in the encoder's hidden layers and before the head."""
    attention_dropout: Share = 0.1
    """The dropout rate on the encoder's attention weights."""
    masking: Annotated[Share, UnhashedAt(0.0)] = 0.0
    """The share of input tokens that is replaced by the mask token in training, drawn anew at each step."""
    freeze_embeddings: bool = False
    """Whether to freeze the encoder's word embeddings, which makes training much faster on a CPU."""
    class_weights: Literal["none", "inverse", "effective"] | dict[Text, PositiveFloat] = "none"
    """The class weights in a classifier's loss: `inverse` uses each label's inverse frequency, `effective`
    its inverse effective number of examples, and a mapping gives the weights by label.
    """
    effective_beta: Share = 0.999
    """The beta in a class's effective number of examples, `(1 - beta^n) / (1 - beta)`, for
    `train.class_weights: effective`. The lower it is, the sooner that number saturates.
    """
    negatives: PositiveFloat | None = None
    """A text classifier's commonest class is downsampled to at most this many rows for each training row of
    the other classes. When unset, all rows are kept.
    """
    only_marked: bool = False
    """Whether a tagger trains only on the units that contain a span. Silver with soft labels is
    always kept.
    """
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """The numeric precision for training. `auto` is bf16 where the hardware supports it, and
    otherwise fp32.
    """
    eval_every: PositiveInt | None = None
    """The number of steps between evaluations on dev. When unset, it is a fifth of the training's steps."""
    patience: PositiveInt | None = None
    """Training stops early after this many evaluations in a row without a better dev score. When unset, it
    never stops early.
    """
    checkpoint_every: PositiveInt | None = None
    """The number of steps between checkpoints. A checkpoint is also saved after each evaluation."""
    workers: Auto | PositiveInt = "auto"
    """The number of data-parallel workers that train a model. `auto` is one per GPU, or a single worker if
    there are no GPUs.
    """
    cpus: Auto | PositiveInt = "auto"
    """The number of CPUs for each training worker on Ray. `auto` is as many as still lets all the workers
    fit, and at most four for a worker with a GPU.
    """
    gpus: Auto | Gpus = "auto"
    """The number of GPUs for each training worker on Ray: 1, a fraction such as 0.5, or 0. `auto` is 1 if the
    cluster has GPUs or can add them, and otherwise 0.
    """
    augment: Augment = Augment()

    def steps_between_evaluations(self, steps: int) -> int:
        return self.eval_every or max(1, math.ceil(steps / 5))

    @model_validator(mode="after")
    def _check_steps_or_epochs(self) -> Self:
        if self.steps and self.epochs:
            raise ValueError("set steps or epochs, not both")
        return self
