"""The keys under `model`, `train` and `tag`."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from propray.recipe.hashing import UnhashedAt
from propray.recipe.values import Auto, Decoder, Gpus, Listed, Precision, Punctuation, Section, Share, Text


class OperatingPoint(Section):
    """How scores become spans. `auto` is picked on dev; `false` in place of the section is plain Viterbi."""

    decoder: Auto | Decoder = "auto"
    """The best path, or the likeliest class or tag of each word. `auto` tries the first two."""
    bias: Auto | float = "auto"
    """Added to the log-score of every span tag."""
    gap: Auto | NonNegativeInt = "auto"
    """Spans of one label at most this many characters apart are joined."""
    punctuation: Auto | Punctuation = "auto"
    """Which marks next to a span are taken into it."""
    max_marked: PositiveFloat = 1.5
    """The pick may mark at most this many times the text that dev's gold marks."""

    @model_validator(mode="before")
    @classmethod
    def _from_switch(cls, value: Any) -> Any:
        if value in (False, "off"):
            return PLAIN_VITERBI
        return {} if value in (True, "on", "auto") else value


PLAIN_VITERBI = {"decoder": "viterbi", "bias": 0.0, "gap": 0, "punctuation": "none"}


class Model(Section):
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A Hugging Face name or a folder; or for a GRU over word vectors, their `.vec` or `.vec.gz` file."""
    revision: str | None = None
    """The encoder's branch, tag or commit on the hub."""
    head: Literal["linear", "crf", "lstm_crf", "markers", "span_cls"] = "crf"
    """A tagger takes the first three, a span classifier the last two, and a text classifier `linear`."""
    typed: Auto | bool = "auto"
    """Whether spans carry labels. `auto` follows the gold."""
    max_tokens: Annotated[int, Field(ge=8)] = 256
    """The window, special tokens included. Longer units go through overlapping windows."""
    overlaps: Literal["shortest", "random", "keep"] = "shortest"
    """Where a tagger's gold spans overlap, one wins; or with `keep`, each label has its own tag sequence."""
    context: NonNegativeInt | None = None
    """The most tokens on each side of a span to classify. Unset fills the window."""
    span_layers: PositiveInt = 3
    """Of `span_cls`."""
    inputs: Annotated[list[Literal["repetition", "length"]], Listed] = []
    """Also tell a span classifier how often the span comes in its row's text, and how long it is."""
    tagger: str | None = None
    """A tagger that runs first. A span classifier labels its spans, and a text classifier reads its tags."""
    tag_columns: Annotated[list[str], Listed] = []
    """Columns of part-of-speech or entity tags, which a text classifier reads as one-hot inputs."""
    long_text: Literal["windows", "start", "ends"] = "windows"
    """A text classifier averages windows over a long text, or reads only its start, or its two ends."""
    positive: Text | None = None
    """Of two classes, the one that `f1` is about. Unset means the one named so, or else the rarer."""
    threshold: Auto | Annotated[float, Field(gt=0, lt=1)] = "auto"
    """For the positive class, or for each label of several. `auto` is picked on dev."""
    vocabulary: NonNegativeInt = 100_000
    """Word vectors are kept for this many of the file's first words, and for the gold's."""
    gru_size: PositiveInt = 128
    """The GRU's width in each direction."""
    operating_point: OperatingPoint = OperatingPoint()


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


class Tag(Section):
    precision: Precision = "auto"
    """For silver and for scores. `auto` is bf16 where the hardware has it."""
    workers: Auto | PositiveInt = "auto"
    """`auto` is one per GPU, or one per share of the CPUs."""
    cpus: Auto | PositiveInt = "auto"
    """Per worker, on Ray. `auto` is as many as leaves room for all, and at most four beside a GPU."""
    gpus: Auto | Gpus = "auto"
    """Per worker, on Ray: 1, a fraction such as 0.5, or 0. `auto` is 1 if the cluster has or can add GPUs."""
    token_budget: PositiveInt | None = None
    """Padded tokens per batch; fitted to the device when unset."""
    shard_rows: PositiveInt = 2000
    """Pool units per silver shard, which is what a rerun redoes at most per worker."""
