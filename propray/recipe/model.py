"""Defines the recipe keys under `model`."""

from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from propray.recipe.hashing import UnhashedAt
from propray.recipe.values import Auto, Decoder, Listed, LongText, Punctuation, Section, Text


class OperatingPoint(Section):
    """The settings that convert a tagger's scores to spans.

    Each `auto` value is picked on dev. `false` in place of the section means plain Viterbi decoding.
    """

    decoder: Auto | Decoder = "auto"
    """How a tagger's scores are decoded: `viterbi` takes the best tag sequence, `marginals` each word's
    likeliest class, and `argmax` each word's likeliest tag. `auto` picks between `viterbi` and `marginals` on
    dev. Set it only if you have no dev set, or to match another system.
    """
    bias: Auto | float = "auto"
    """A number added to the log-score of every span tag before decoding, so that a higher value marks more
    text. `auto` picks it on dev. Set it to trade precision for recall yourself.
    """
    gap: Auto | NonNegativeInt = "auto"
    """Predicted spans with the same label are joined if at most this many characters lie between them. `auto`
    picks it on dev. Set it to 0 if neighbouring entities must stay apart.
    """
    punctuation: Auto | Punctuation = "auto"
    """The punctuation next to a predicted span that the span is widened to include. `auto` picks it on dev.
    Set it if your guidelines say whether quotes belong to a span.
    """
    max_marked: PositiveFloat = 1.5
    """A limit for picking the `auto` values: the predicted spans on dev may cover at most this many times as
    much text as the gold spans. Raise it if recall matters more to you than short spans.
    """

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
    """The encoders for English text, from the fastest to the slowest. `train.lr` is the rate for the first.
    List only one if the speed of tagging matters more than the last points of the score.
    """
    multilingual: Annotated[list[str], Listed, Field(min_length=1)] = [
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "sentence-transformers/paraphrase-multilingual-mpnet-base-v2",
    ]
    """The encoders for text in other languages, from the fastest to the slowest."""
    max_teraflops: PositiveFloat | None = None
    """The arithmetic that a run may spend on training and on its silver, in trillions of operations. Two CPU
    cores do about 20 a minute. `auto` lowers `train.min_steps` and `method.min_silver` to stay within it, and
    passes over the encoders for which that is not enough. When unset, there is no limit.
    """


class ModelConfig(Section):
    """The architecture of the model, and how it reads text."""

    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The pretrained encoder, as a Hugging Face Hub name or a folder, or `auto` to choose among
    `model.candidates` by the data. A larger encoder usually scores higher and runs slower, and text that is
    not English needs a multilingual one. For text classification it may also be a `.vec` or `.vec.gz` file of
    word vectors, over which a GRU is trained. `ngrams` is a table over hashed words and word pairs, which is
    by far the fastest, and ignores the keys of a network and its optimiser.
    """
    candidates: Annotated[Candidates, UnhashedAt(Candidates())] = Candidates()
    revision: str | None = None
    """The branch, tag or commit of the encoder on the Hugging Face Hub. Set it to a commit to get the same
    weights after the model is updated there.
    """
    head: Literal["linear", "crf", "lstm_crf", "markers", "span_cls", "cosine"] = "crf"
    """The layers on top of the encoder. A tagger takes `crf`, `linear` or `lstm_crf`, a span classifier
    `markers` or `span_cls`, a text classifier `linear` or `cosine`, and regression `linear`. Each task's
    default is the first named. Choose `cosine` for a text classifier with few labels, and `linear` for a
    tagger that you will export to transformers.
    """
    typed: Auto | bool = "auto"
    """Whether a tagger's spans carry labels. `auto` is true if the gold's spans have labels. Set it to false
    to find the spans and ignore their labels.
    """
    max_tokens: Annotated[int, Field(ge=8)] = 256
    """The number of tokens that the encoder reads at once, special tokens included. A tagger reads a longer
    unit in overlapping windows of this size. Raise it for more context, or lower it to save time and memory.
    """
    overlaps: Literal["shortest", "random", "keep"] = "shortest"
    """How a tagger trains on overlapping gold spans with different labels. Either the `shortest` span or a
    `random` one wins the shared words, or `keep` gives each label its own tag sequence. Use `keep` if you
    need nested spans, at the cost of slower training.
    """
    context: NonNegativeInt | None = None
    """The most tokens of context that a span classifier reads on each side of the span. When unset, the
    context fills `model.max_tokens`. Lower it to save time if the nearby words decide the label.
    """
    span_layers: PositiveInt = 3
    """The number of Transformer layers in the `span_cls` head. Fewer layers train faster, and other heads
    ignore the key.
    """
    inputs: Annotated[list[Literal["repetition", "length"]], Listed] = []
    """Extra features for a span classifier: `repetition` is how often the span's words occur in its row's
    text, and `length` is the span's length in words. Add one if a label depends on it, since a window shows
    neither.
    """
    tagger: str | None = None
    """A trained tagger that runs before a classifier. A span classifier labels the spans that it finds, and a
    text classifier reads their labels as extra inputs. A span classifier needs one for self-training, since
    the pool has no spans.
    """
    tag_columns: Annotated[list[str], Listed] = []
    """The columns of part-of-speech or entity tags that a text classifier reads as one-hot inputs. Set it
    only if all the text that you will tag has these columns too.
    """
    long_text: Auto | LongText = "auto"
    """How a text classifier or a regression model reads a text longer than `model.max_tokens`. It is cut into
    windows, of which `max` takes the highest score and `windows` the mean. `start` reads only its start, and
    `ends` its start and its end, which is much faster. `auto` is `max` if the gold's texts are short and have
    a positive class or several labels at once, and otherwise `windows`.
    """
    positive: Text | None = None
    """The positive class of a binary text classifier, which `f1` is computed for. When unset, it is the class
    whose name says yes (`1`, `true`), that stands beside an all clear (`unsafe` beside `safe`) or that the
    other negates (`spam` beside `not spam`), or else the rarer class. Set it if that is not the class that
    you are looking for.
    """
    threshold: Auto | Annotated[float, Field(gt=0, lt=1)] = "auto"
    """The probability at or above which a text classifier predicts the positive class, or each label of
    multi-label gold. `auto` picks it on dev, and for multi-label gold also favours the labels that have few
    rows. Set a lower value for more recall, or a higher one for more precision.
    """
    vocabulary: NonNegativeInt = 100_000
    """The number of words to keep from the start of a word vector file. The gold's words are kept as well.
    Raise it if your text has many rare words, at the cost of a larger model.
    """
    gru_size: PositiveInt = 128
    """The hidden size, in each direction, of the GRU over word vectors. Raise it if you have much gold.
    Transformer encoders ignore it.
    """
    operating_point: OperatingPoint = OperatingPoint()


def is_word_vector_file(encoder: str) -> bool:
    """Return whether `encoder` names a file of word vectors."""
    return encoder.lower().endswith((".vec", ".vec.gz"))
