"""Defines the recipe keys under `train`."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from propray.recipe.hashing import UnhashedAt
from propray.recipe.values import Auto, Gpus, Section, Share, Text


class Augment(Section):
    """The settings for adding copies of rows to the training gold of a text classifier."""

    method: Literal["none", "oversample", "synonyms", "drop"] = "none"
    """How a text classifier's training rows are copied: `none`, unchanged (`oversample`), with `synonyms`
    inserted, or with words removed (`drop`)."""
    rows: Literal["minority", "all"] = "minority"
    """`minority` fills each class up to the size of the largest, and `all` copies every row once."""
    rate: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The share of a copy's words that is inserted or dropped."""
    synonyms: str | None = None
    """WordNet's `dict` folder, or a file with one comma-separated group of synonyms on each line."""

    @model_validator(mode="after")
    def _check_synonyms_are_set(self) -> Self:
        if self.method == "synonyms" and not self.synonyms:
            raise ValueError("inserting synonyms needs a list of them, so set train.augment.synonyms")
        return self


class Train(Section):
    """The settings for training each model."""

    steps: PositiveInt | None = None
    """The teacher's number of optimiser steps, in place of `train.epochs`. `method.student_steps` sets those
    of the students."""
    epochs: PositiveFloat | None = None
    """The number of passes over the gold. It is three if `train.steps` is unset too. Raise it if the dev
    score is still rising at the end."""
    min_steps: Annotated[NonNegativeInt, UnhashedAt(0)] = 0
    """The fewest steps that `train.epochs` may come to. Raise it if a model underfits little gold, or set 0
    for the exact number of epochs."""
    batch_size: PositiveInt = 32
    """The number of examples per optimiser step, summed over all workers. Raise it to keep a GPU busy."""
    accumulation: PositiveInt = 1
    """The number of pieces into which each worker cuts its share of a batch. Raise it if training runs out of
    memory."""
    optimizer: Literal["adamw", "sgd"] = "adamw"
    """`adamw` suits fine-tuning, and `sgd` is for repeating a paper that used it."""
    lr: PositiveFloat = 5e-5
    """The peak learning rate. Lower it if the loss diverges or the encoder is large, and raise it for a small
    encoder or for word vectors.
    """
    head_lr: PositiveFloat | None = None
    """The peak learning rate of the head, or `train.lr` when unset. In a short training, 10 to 20 times
    `train.lr` helps."""
    momentum: Share = 0.9
    """The momentum of the `sgd` optimiser."""
    weight_decay: NonNegativeFloat = 0.01
    """The weight decay, which spares biases and normalisation layers."""
    schedule: Literal["linear", "constant"] = "linear"
    """After the warm-up, the learning rate decays to zero (`linear`) or stays `constant`, which suits
    `train.patience`."""
    warmup: Share = 0.1
    """The share of the steps over which the learning rate rises to its peak. Raise it if the loss jumps in
    the first steps.
    """
    clip: PositiveFloat | None = 1.0
    """The norm to which gradients are clipped, or null for no clipping."""
    dropout: Share = 0.1
    """The dropout rate in the encoder's hidden layers and before the head. Raise it against overfitting, or
    set it to 0 for a student that has plenty of silver.
    """
    attention_dropout: Share = 0.1
    """The dropout rate on the encoder's attention weights. Set it to 0 on a CPU, where it slows training
    down.
    """
    masking: Annotated[Auto | Share, UnhashedAt(0.0)] = 0.0
    """The share of tokens that is masked in training, so that a student cannot just repeat its teacher.
    `auto` is 0.15, or 0 for multi-label gold."""
    freeze_embeddings: bool = False
    """Whether to freeze the encoder's word embeddings, which makes training much faster on a CPU. Leave it
    off if your text has many words that the encoder knows poorly.
    """
    class_weights: Literal["none", "inverse", "effective"] | dict[Text, PositiveFloat] = "none"
    """The class weights in a classifier's loss: `none`, the `inverse` frequency, the inverse `effective`
    number of examples, or a mapping by label."""
    effective_beta: Share = 0.999
    """The beta in the effective number of examples, `(1 - beta^n) / (1 - beta)`. Lower it for more even class
    weights."""
    negatives: PositiveFloat | None = None
    """The most training rows of a text classifier's commonest class that are kept for each row of the others.
    When unset, all are kept."""
    class_names: Annotated[Literal["auto", "none"], UnhashedAt("none")] = "none"
    """Whether a text classifier learns the name of each class as one more example of it. `auto` does so
    unless the names are codes, such as `A` or `class 1`. Set it to `none` if the names would mislead.
    """
    only_marked: bool = False
    """Whether a tagger trains only on the units that contain a span. Silver with soft labels is always kept.
    Turn it on if the units without spans may not have been annotated.
    """
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """The numeric precision for training. `auto` is bf16 where the hardware supports it, and otherwise fp32.
    Set `fp32` to rule out rounding as the cause of a problem.
    """
    eval_every: PositiveInt | None = None
    """The number of steps between evaluations on dev. When unset, it is a fifth of the training's steps.
    Raise it if dev is large and scoring takes much of the time.
    """
    patience: PositiveInt | None = None
    """Training stops early after this many evaluations in a row without a better dev score. When unset, it
    never stops early. Set it when you do not know how many steps are enough.
    """
    checkpoint_every: PositiveInt | None = None
    """The number of steps between checkpoints, besides the one after each evaluation. Set it on machines that
    can be taken away."""
    workers: Auto | PositiveInt = "auto"
    """The number of data-parallel workers. `auto` is one per GPU of a single node, as far as the batch
    allows, and one without GPUs. Set it to train across nodes."""
    cpus: Auto | PositiveInt = "auto"
    """The CPUs of each training worker on Ray. `auto` shares out the available ones, with at most four beside
    a GPU."""
    gpus: Auto | Gpus = "auto"
    """The GPUs of each training worker on Ray. `auto` is 1 if the cluster has or can add any. A fraction lets
    a sweep's trainings share one."""
    augment: Augment = Augment()

    def steps_between_evaluations(self, steps: int) -> int:
        return self.eval_every or max(1, math.ceil(steps / 5))

    @model_validator(mode="after")
    def _check_steps_or_epochs(self) -> Self:
        if self.steps and self.epochs:
            raise ValueError("set steps or epochs, not both")
        return self
