"""The keys under `model`."""

from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from propray.recipe.values import Auto, Decoder, Listed, Punctuation, Section, Text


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


class ModelConfig(Section):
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


def is_vectors(encoder: str) -> bool:
    return encoder.lower().endswith((".vec", ".vec.gz"))
