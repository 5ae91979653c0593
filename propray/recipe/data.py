"""Defines the recipe keys under `data`."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_serializer,
    model_validator,
)

from propray.recipe.hashing import UnhashedAt
from propray.recipe.values import Auto, Column, Format, Language, Listed, Offsets, Section, Share, Unit


class Source(Section):
    """A set of files and how to read them. A bare path or a list of paths is shorthand for `path`."""

    path: Annotated[list[str], Listed, Field(min_length=1)]
    """The files, folders or glob patterns to read, on disk or under `s3://`. `hf://OWNER/NAME` names a
    dataset on the Hugging Face Hub.
    """
    format: Format | None = None
    """The file format. When unset, it is detected from the files' names and layout. Plain text with a
    text on each line needs `lines`, since a text file is otherwise one document.
    """
    text_column: Column = "text"
    """The column that holds the text, or a list of chat messages. This and the other columns may be dotted
    paths into objects, such as `meta.title`. In a table without a header, give their numbers, counted from 1.
    """
    id_column: Column = "id"
    """The column that holds each row's id. A row without one gets its file name and line number as its id."""
    label_column: Column | list[Column] | None = None
    """The column that holds the label of the whole text, if it is not called `label` or `labels`. A list
    names one column per label, each with values from 0 to 1. For regression it holds the number to learn, and
    defaults to `score`, or else `label`.
    """
    label_separator: Annotated[str, Field(min_length=1)] | None = None
    """The string that separates the labels in a cell that holds several."""
    encoding: str | None = None
    """The encoding of text files that are not UTF-8, such as `cp1252` or `utf-16`."""
    quote: Annotated[str, Field(min_length=1, max_length=1)] = '"'
    """The character that quotes the cells of a CSV or TSV file."""
    lang: Language | dict[str, Language] | None = None
    """The language of rows that do not state one. Give a language code, or a mapping from file name patterns
    to codes, in which the first matching pattern wins.
    """
    offsets: Offsets | None = None
    """What span offsets count: `codepoints`, `utf16` units, either with CRLF as one (`lf` and `utf16-lf`), or
    `tokens`. When unset, it is the format's usual count."""
    tag_column: PositiveInt | str | None = None
    """The column that holds the token tags: its name, or in a CoNLL file its number, counted from 1."""
    annotator: Annotated[str, BeforeValidator(str)] | None = None
    """The annotator whose labels are read from a labelling tool's export. When unset, the annotation marked
    as ground truth is read, or else the latest one.
    """
    unedited: Literal["skip", "gold"] = "skip"
    """What to do with doccano tasks that come back empty, or just as a model suggested them. doccano does not
    say whether anyone has looked at those, so give `gold` only if you exported just the approved ones.
    """
    sheet: Annotated[str, BeforeValidator(str)] | None = None
    """The sheet to read from a workbook. It is needed when several sheets have the text column."""
    config: str | None = None
    """The configuration to read from a Hugging Face dataset that has several."""
    split: str = "train"
    """The split to read from a Hugging Face dataset."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Source) else {"path": value}

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except (LookupError, UnicodeError):
            raise ValueError(
                "no encoding has this name. Give one such as cp1252, latin-1 or utf-16"
            ) from None
        return name

    @field_validator("quote")
    @classmethod
    def _check_quote(cls, quote: str) -> str:
        if quote in ",;|" or quote.isspace():
            raise ValueError("that character separates cells. Give one such as '")
        return quote

    @model_serializer
    def _dump_shortest_form(self) -> Any:
        """Leave out the options that have their defaults, and dump the bare path if none remains."""
        path = self.path[0] if len(self.path) == 1 else self.path
        fields = type(self).model_fields
        options = {key: value for key, value in self if key != "path" and value != fields[key].default}
        return {"path": path, **options} if options else path

    @property
    def reading(self) -> Any:
        """The options that say how the files are read, with the path blanked out."""
        return self.model_copy(update={"path": [""]}).model_dump()

    def __str__(self) -> str:
        return self.path[0] if len(self.path) == 1 else f"{self.path[0]} and {len(self.path) - 1} more"


def by_name(sources: Sequence[Source]) -> dict[str, Source]:
    """Return the sources keyed by file name, or by path if the file names are not distinct."""
    by_file_name = {source.path[0].rpartition("/")[2]: source for source in sources}
    if len(by_file_name) == len(sources):
        return by_file_name
    return {str(source): source for source in sources}


class Clean(Section):
    """The rules for dropping text from the pool."""

    min_characters: NonNegativeInt = 10
    """Pool units with fewer characters than this are dropped."""
    max_characters: Auto | PositiveInt = "auto"
    """Pool units with more characters than this are dropped. `auto` is 2,000 when `data.unit` is `sentence`,
    and no limit otherwise.
    """
    min_letters: Annotated[float, Field(ge=0, le=1)] = 0.5
    """Pool units with a smaller share of letters are dropped, as are garbled ones. 0 keeps both."""
    deduplicate: bool = True
    """Whether to keep only the first of the pool units that have the same text."""
    protect: Annotated[list[Literal["train", "dev", "test"]], Listed] = ["dev", "test"]
    """The gold splits whose text, and near-copies of it, are kept out of the silver."""
    near_copy: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The share of the shorter document's word 8-grams that two documents must have in common to be
    near-copies."""


class Data(Section):
    """The gold and the pool, and how they are split and cleaned."""

    train: Source | None = None
    """The labelled data (gold) to train on. It may be unset if `method.teacher` is set."""
    in_language: Source | None = None
    """More training gold in the target languages, for when `data.train` is translated or in another language.
    When it is set, dev and test are split from it instead of from `data.train`.
    """
    dev: Source | None = None
    """The gold that picks checkpoints, thresholds and the best model. When unset, it is split from the
    training gold."""
    test: Source | None = None
    """The held-out gold that is only scored. When unset, it is split from the training gold."""
    pool: Source | None = None
    """The unlabelled text that teachers tag to make the silver."""
    unit: Unit = "sentence"
    """The unit of text that the pool is cut into, and that a tagger reads at once. For classifiers and
    regression the default is `row`.
    """
    multi_label: Auto | bool = "auto"
    """Whether a text may have several labels, or none. `auto` is true if any gold row has several labels, or
    if a `label_column` is a list.
    """
    seed: NonNegativeInt = 0
    """The seed for splitting the gold and for the order of the pool."""
    dev_share: Auto | Share = 0.12
    """The share of the gold's documents that becomes dev when `data.dev` is unset. `auto` is 0.12 if the gold
    can spare it, and otherwise 0."""
    test_share: Auto | Share = 0.12
    """The same for test, when `data.test` is unset."""
    dev_coverage: Annotated[float, Field(ge=0, le=1), UnhashedAt(0.0)] = 0.0
    """The share of the training gold's classes that dev must have in order to pick models. A dev set with
    fewer is only scored.
    """
    train_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of the documents left in `data.train` that is used for training. A larger share includes all
    the documents of a smaller one.
    """
    split_by: Literal["document", "row", "span"] = "document"
    """What is kept whole on one side of a split or fold. `row` and `span` let one document reach both sides,
    as in some papers, which inflates scores.
    """
    folds: Annotated[int, Field(ge=2)] | None = None
    """The number of cross-validation folds, which are cut from `data.test` together with `data.in_language`
    or else `data.train`."""
    fold: NonNegativeInt = 0
    """The cross-validation fold that is the test set, counted from 0. Sweep this key to score every fold."""
    transductive: bool = False
    """Whether test text may stay in the pool. If it may, the result and the report say so."""
    pick_on_test: bool = False
    """Whether the test set also serves as dev when `data.dev` is unset, as in some papers. The test score is
    then labelled dev-selected.
    """
    max_rejected: Annotated[float, Field(ge=0, le=1)] = 0.05
    """The largest share of pool rows that may be rejected as invalid. Above it, the run fails."""
    credits: Annotated[list[str], Listed] = []
    """The names of those who collected and labelled the data, for the model card."""
    clean: Clean = Clean()

    @field_validator("train", mode="before")
    @classmethod
    def _unset_until_path_is_set(cls, value: Any) -> Any:
        """Treat reading options without a path as no source, since `--set` may add the path later."""
        lacks_path = (
            isinstance(value, dict) and "path" not in value and set(value) <= set(Source.model_fields)
        )
        return None if lacks_path else value

    @model_validator(mode="after")
    def _check_fold_exists(self) -> Self:
        if self.fold >= (self.folds or 1):
            raise ValueError(f"fold {self.fold} needs data.folds of {self.fold + 1} or more")
        return self

    @property
    def gold_sources(self) -> list[Source]:
        return [source for source in (self.train, self.in_language, self.dev, self.test) if source]
