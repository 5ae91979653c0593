"""Defines the recipe keys under `model`."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from propray.recipe.hashing import UnhashedAt
from propray.recipe.values import Auto, Decoder, Listed, LongText, Punctuation, Section, Text


class OperatingPoint(Section):
    """The settings that convert a tagger's scores to spans.

    Each `auto` value is picked on dev. `false` in place of the section means plain Viterbi decoding.
    """

    decoder: Auto | Decoder = "auto"
    """`viterbi` takes the best tag sequence, `marginals` each word's likeliest class, and `argmax` its
    likeliest tag. `auto` picks one of the first two on dev."""
    bias: Auto | float = "auto"
    """A number added to the log-score of every span tag, so that a higher one marks more text. `auto` picks
    it on dev."""
    gap: Auto | NonNegativeInt = "auto"
    """Spans of one label are joined across at most this many characters. `auto` picks it on dev, and 0 keeps
    neighbouring entities apart."""
    punctuation: Auto | Punctuation = "auto"
    """The neighbouring punctuation that a span is widened to include. `auto` picks it on dev."""
    max_marked: PositiveFloat = 1.5
    """The `auto` values may mark at most this many times as much of dev as its gold does. Raise it for more
    recall."""

    @model_validator(mode="before")
    @classmethod
    def _expand_on_or_off(cls, value: Any) -> Any:
        if value in (False, "off"):
            return PLAIN_VITERBI
        return {} if value in (True, "on", "auto") else value


PLAIN_VITERBI = {"decoder": "viterbi", "bias": 0.0, "gap": 0, "punctuation": "none"}


class Candidates(Section):
    """The encoders among which `model.encoder: auto` chooses."""

    english: Annotated[list[str], Listed, Field(min_length=1)] = [
        "sentence-transformers/all-MiniLM-L6-v2",
        "intfloat/e5-small-v2",
        "intfloat/e5-base-v2",
    ]
    """The encoders for English text, from the fastest to the slowest. `train.lr` is the rate for the first,
    and a wider one gets less."""
    multilingual: Annotated[list[str], Listed, Field(min_length=1)] = [
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "sentence-transformers/paraphrase-multilingual-mpnet-base-v2",
    ]
    """The encoders for text in other languages, from the fastest to the slowest."""
    graph: str | None = None
    """The `method.graph_encoder` for English text with ten classes or more and one label each, if the run can
    afford it."""
    max_teraflops: PositiveFloat | None = None
    """The arithmetic that a run may spend, of which two CPU cores do 7 to 20 a minute. To fit it, `auto`
    lowers `train.min_steps` and `method.min_silver`, or passes over an encoder. When unset, there is no
    limit."""


class ModelConfig(Section):
    """The architecture of the model, and how it reads text."""

    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The pretrained encoder's Hub name or folder, or `auto` to choose among `model.candidates`. A larger one
    usually scores higher and runs slower. `ngrams` is by far the fastest, and ignores the keys of a network
    and its optimiser. A text classifier also takes a `.vec` or `.vec.gz` file of word vectors."""
    candidates: Annotated[Candidates, UnhashedAt(Candidates())] = Candidates()
    revision: str | None = None
    """The encoder's branch, tag or commit on the Hub. A commit pins the weights."""
    head: Literal["linear", "crf", "lstm_crf", "markers", "span_cls", "cosine"] = "crf"
    """A tagger takes `crf`, `linear` or `lstm_crf`, a span classifier `markers` or `span_cls`, a text
    classifier `linear` or `cosine`, and regression `linear`. The first of each is its default. `cosine` suits
    few labels, and a tagger needs `linear` to be exported to transformers. `markers` encloses the span in
    special tokens, and `span_cls` runs a small Transformer over it."""
    typed: Auto | bool = "auto"
    """Whether a tagger's spans carry labels. `auto` is true if the gold's spans have labels. Set it to false
    to find the spans and ignore their labels.
    """
    max_tokens: Annotated[int, Field(ge=8)] = 256
    """The number of tokens that the encoder reads at once, special tokens included. Raise it for more
    context, or lower it to save time and memory."""
    overlaps: Literal["shortest", "random", "keep"] = "shortest"
    """Where gold spans of different labels overlap, the `shortest` or a `random` one wins the shared words.
    `keep` learns nested spans, and trains more slowly."""
    context: NonNegativeInt | None = None
    """The most tokens that a span classifier reads on each side of the span. When unset, they fill
    `model.max_tokens`."""
    span_layers: PositiveInt = 3
    """The number of Transformer layers in the `span_cls` head."""
    inputs: Annotated[list[Literal["repetition", "length"]], Listed] = []
    """Features of a span that its window cannot show: its `repetition` in its row's text, and its `length` in
    words."""
    tagger: str | None = None
    """A trained tagger that runs before a classifier. A span classifier labels its spans, and a text
    classifier reads their labels as inputs."""
    tag_columns: Annotated[list[str], Listed] = []
    """The columns of part-of-speech or entity tags that a text classifier reads as one-hot inputs. Set it
    only if all the text that you will tag has these columns too.
    """
    long_text: Auto | LongText = "auto"
    """How a text longer than `model.max_tokens` is classified or scored: by the `max` over its windows, their
    mean (`windows`), its `start`, or both `ends`. `auto` is `max` for short gold with a positive class or
    several labels a text, and otherwise `windows`."""
    positive: Text | None = None
    """The class that a binary classifier looks for, and for which `f1` is computed. When unset, it is the one
    whose name says so, or else the rarer one."""
    threshold: Auto | Annotated[float, Field(gt=0, lt=1)] = "auto"
    """The probability from which the positive class, or each of several labels, is predicted. Lower it for
    more recall. `auto` picks it on dev, and among several labels favours those with few rows."""
    vocabulary: NonNegativeInt = 100_000
    """The number of words kept from the start of a word vector file, besides those of the gold."""
    gru_size: PositiveInt = 128
    """The hidden size, in each direction, of the GRU over word vectors."""
    operating_point: OperatingPoint = OperatingPoint()


def is_word_vector_file(encoder: str) -> bool:
    """Return whether `encoder` names a file of word vectors."""
    return encoder.lower().endswith((".vec", ".vec.gz"))
