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
    `synonyms` inserts synonyms, and `drop` removes words. `none` adds no copies. Try `oversample` first if a
    rare class has low recall.
    """
    rows: Literal["minority", "all"] = "minority"
    """The rows that augmentation copies: `minority` fills each class up to the size of the largest, and `all`
    copies every row once. Use `all` to vary the text without changing the shares of the classes.
    """
    rate: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The number of words that augmentation inserts into or drops from a copy, as a share of its words. Lower
    it if the copies lose their meaning.
    """
    synonyms: str | None = None
    """The source of synonyms for augmentation: WordNet's `dict` folder, or a file with one comma-separated
    group of synonyms per line, as Solr uses. The method `synonyms` needs it.
    """

    @model_validator(mode="after")
    def _check_synonyms_are_set(self) -> Self:
        if self.method == "synonyms" and not self.synonyms:
            raise ValueError("inserting synonyms needs a list of them, so set train.augment.synonyms")
        return self


class Train(Section):
    """The settings for training each model."""

    steps: PositiveInt | None = None
    """The number of optimiser steps for the teacher. Set it in place of `train.epochs` to fix the cost
    whatever the size of the gold. `method.student_steps` sets the steps of the students.
    """
    epochs: PositiveFloat | None = None
    """The number of passes over the gold, as an alternative to `train.steps`. Training takes three passes
    when neither is set. Raise it if the dev score is still rising at the end.
    """
    min_steps: Annotated[NonNegativeInt, UnhashedAt(0)] = 0
    """The fewest steps that `train.epochs` may come to, since a few passes over little gold are too few.
    Raise it if a model underfits a small gold set, or set it to 0 for the exact number of epochs.
    """
    batch_size: PositiveInt = 32
    """The number of examples per optimiser step, summed over all workers. Raise it to keep a GPU busy. If
    memory runs out, raise `train.accumulation` instead of lowering it.
    """
    accumulation: PositiveInt = 1
    """The number of gradient accumulation passes per step. Each worker cuts its share of the batch into this
    many pieces, which saves memory and leaves the batch size unchanged. Raise it if training runs out of
    memory.
    """
    optimizer: Literal["adamw", "sgd"] = "adamw"
    """The optimiser that updates the weights. `adamw` suits fine-tuning, and `sgd` is for repeating a paper
    that used it.
    """
    lr: PositiveFloat = 5e-5
    """The peak learning rate. Lower it if the loss diverges or the encoder is large, and raise it for a small
    encoder or for word vectors.
    """
    head_lr: PositiveFloat | None = None
    """The peak learning rate for the layers on top of the encoder, including the CRF. When unset, it is
    `train.lr`. These layers are not pretrained, so a rate of 10 to 20 times `train.lr` helps in a short
    training.
    """
    momentum: Share = 0.9
    """The share of the previous update that the `sgd` optimiser carries into the next. Lower it if the loss
    oscillates. AdamW ignores it.
    """
    weight_decay: NonNegativeFloat = 0.01
    """How strongly the optimiser pulls the weights towards zero, except for biases and normalisation layers.
    Raise it if a long training overfits.
    """
    schedule: Literal["linear", "constant"] = "linear"
    """The learning rate schedule after the warm-up: `linear` decays to zero, and `constant` stays at the
    peak. Use `constant` if `train.patience` is likely to end the training early.
    """
    warmup: Share = 0.1
    """The share of the steps over which the learning rate rises to its peak. Raise it if the loss jumps in
    the first steps.
    """
    clip: PositiveFloat | None = 1.0
    """The norm to which gradients are clipped, so that one batch cannot derail the training. Lower it if the
    loss has spikes, or set it to null for no clipping.
    """
    dropout: Share = 0.1
    """The dropout rate in the encoder's hidden layers and before the head. Raise it against overfitting, or
    set it to 0 for a student that has plenty of silver.
    """
    attention_dropout: Share = 0.1
    """The dropout rate on the encoder's attention weights. Set it to 0 on a CPU, where it slows training
    down.
    """
    masking: Annotated[Auto | Share, UnhashedAt(0.0)] = 0.0
    """The share of input tokens that is replaced by the mask token in training, drawn anew at each step. Set
    it to about 0.15 for a student, so that it cannot just repeat its teacher. `auto` is 0.15, or 0 for
    multi-label gold, where a hidden word often takes a label with it.
    """
    freeze_embeddings: bool = False
    """Whether to freeze the encoder's word embeddings, which makes training much faster on a CPU. Leave it
    off if your text has many words that the encoder knows poorly.
    """
    class_weights: Literal["none", "inverse", "effective"] | dict[Text, PositiveFloat] = "none"
    """The class weights in a classifier's loss: `inverse` uses each label's inverse frequency, `effective`
    its inverse effective number of examples, and a mapping gives the weights by label. Set it if rare classes
    have low recall.
    """
    effective_beta: Share = 0.999
    """The beta in a class's effective number of examples, `(1 - beta^n) / (1 - beta)`, for
    `train.class_weights: effective`. The lower it is, the sooner that number saturates. Lower it to make the
    weights more even.
    """
    negatives: PositiveFloat | None = None
    """A text classifier's commonest class is downsampled to at most this many rows for each training row of
    the other classes. When unset, all rows are kept. Set it to shorten training when one class is most of the
    gold.
    """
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
    """The number of steps between checkpoints, besides the one after each evaluation. At most this many steps
    are repeated after a failure, so set it on machines that can be taken away.
    """
    workers: Auto | PositiveInt = "auto"
    """The number of data-parallel workers that train a model. `auto` is one per GPU of a single node, as far
    as each gets at least eight examples of the batch. Without GPUs it is one. Set it to train across several
    nodes.
    """
    cpus: Auto | PositiveInt = "auto"
    """The number of CPUs for each training worker on Ray. `auto` is as many as still lets all the workers
    fit, and at most four for a worker with a GPU. Lower it to leave cores for other work.
    """
    gpus: Auto | Gpus = "auto"
    """The number of GPUs for each training worker on Ray: 1, a fraction such as 0.5, or 0. `auto` is 1 if the
    cluster has GPUs or can add them, and otherwise 0. A fraction lets several trainings of a sweep share a
    GPU.
    """
    augment: Augment = Augment()

    def steps_between_evaluations(self, steps: int) -> int:
        return self.eval_every or max(1, math.ceil(steps / 5))

    @model_validator(mode="after")
    def _check_steps_or_epochs(self) -> Self:
        if self.steps and self.epochs:
            raise ValueError("set steps or epochs, not both")
        return self
