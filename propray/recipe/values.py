"""Defines the types of value that recipe keys take."""

import re
from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

Auto = Literal["auto"]
Unit = Literal["row", "paragraph", "sentence"]
Format = Literal[
    "jsonl",
    "json",
    "parquet",
    "arrow",
    "csv",
    "xlsx",
    "conll",
    "label-studio",
    "doccano",
    "prodigy",
    "brat",
    "text",
    "lines",
    "tar",
    "ptc",
    "nlp4if",
    "datasets",
]
Offsets = Literal["codepoints", "utf16", "lf", "utf16-lf", "tokens"]
Precision = Literal["auto", "fp32", "bf16", "fp16", "int8"]
LongText = Literal["max", "windows", "start", "ends"]
Decoder = Literal["viterbi", "marginals", "argmax"]
Punctuation = Literal["none", "quotes", "all"]
Share = Annotated[float, Field(ge=0, lt=1)]
Gpus = Annotated[float, Field(ge=0, le=1)]

_NUMBER = r"\d+(?:\.\d+)?"


def _check_ratio(ratio: str) -> str:
    match = re.fullmatch(rf"({_NUMBER}):({_NUMBER})", ratio.replace(" ", ""))
    if ratio != "natural" and not (match and float(match[2]) > 0):
        raise ValueError("write gold:silver with some silver, such as 1:4, or natural")
    return ratio.replace(" ", "")


def _check_size(size: Any) -> Any:
    if isinstance(size, float) and size.is_integer():
        size = int(size)
    is_multiple = isinstance(size, str) and re.fullmatch(rf"{_NUMBER}x", size) and float(size[:-1]) > 0
    if not (size == "all" or is_multiple or (type(size) is int and size > 0)):
        raise ValueError("write a number of pool units, a multiple of the gold such as 4x, or all")
    return size


def language_of(code: str | None) -> str:
    """Return the base language of a code, such as `pt` for `pt-BR` or `PT`, or "" if there is no code."""
    return re.split("[-_]", (code or "").strip().lower())[0]


def matches_language(code: str | None, languages: Collection[str]) -> bool:
    """Return whether the code's language is in `languages`. An empty collection matches every language."""
    return not languages or language_of(code) in languages


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _label_as_text(value: Any) -> Any:
    """Convert a label such as 1 or true back to a string, since YAML reads it as a number or a boolean."""
    return str(value).lower() if isinstance(value, int | float) else value


def _column_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


Column = Annotated[str, BeforeValidator(_column_as_text)]
Ratio = Annotated[str, BeforeValidator(str), AfterValidator(_check_ratio)]
Size = Annotated[int | str, BeforeValidator(_check_size)]
Text = Annotated[str, BeforeValidator(_label_as_text)]
Language = Annotated[str, AfterValidator(language_of)]
Name = Annotated[str, BeforeValidator(str), Field(pattern=r"^\w[\w+-]*$", max_length=60)]
Listed = BeforeValidator(_as_list)


class Section(BaseModel):
    """The base class of recipe sections, which are frozen and refuse unknown keys.

    The docstring under each field is that key's entry in docs/keys.md.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


NGRAMS = "ngrams"
"""The value of `model.encoder` for a table over hashed words and pairs, and the kind of that model."""
