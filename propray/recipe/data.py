"""The keys under `data`."""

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

from propray.recipe.values import Auto, Format, Language, Listed, Offsets, Section, Share, Unit


class Source(Section):
    """Files to read. A bare path or a list of paths stands for `path`."""

    path: Annotated[list[str], Listed, Field(min_length=1)]
    """Files, folders or patterns, on disk or under `s3://`, or `hf://OWNER/NAME` on the hub."""
    format: Format | None = None
    """Follows from the name and layout when unset."""
    text_column: str = "text"
    """The column that holds the text."""
    id_column: str = "id"
    """A row without an id gets its file and line as one."""
    label_column: str | list[str] | None = None
    """Of the whole text's label, if not `label` or `labels`. A list names a column of 0 to 1 per label."""
    label_separator: Annotated[str, Field(min_length=1)] | None = None
    """What stands between the labels in a cell that holds several."""
    lang: Language | dict[str, Language] | None = None
    """For rows without one: a language, or one for each pattern of file names, of which the first fits."""
    offsets: Offsets | None = None
    """What offsets count; `lf` takes CRLF as one. Unset means the format's usual, with a check."""
    tag_column: PositiveInt | str | None = None
    """Of token tags: its name, or in CoNLL its number from 1."""
    annotator: Annotated[str, BeforeValidator(str)] | None = None
    """Whose labels to read from a tool's export. Unset means the ground truth, or else the latest."""
    sheet: Annotated[str, BeforeValidator(str)] | None = None
    """Of a workbook in which several have the text's column."""
    config: str | None = None
    """Of a `datasets` set that has several."""
    split: str = "train"
    """Of a `datasets` set."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Source) else {"path": value}

    @model_serializer
    def _shortest(self) -> Any:
        path = self.path[0] if len(self.path) == 1 else self.path
        fields = type(self).model_fields
        options = {key: value for key, value in self if key != "path" and value != fields[key].default}
        return {"path": path, **options} if options else path

    @property
    def reading(self) -> Any:
        """How it is read, wherever it lies."""
        return self.model_copy(update={"path": [""]}).model_dump()

    def __str__(self) -> str:
        return self.path[0] if len(self.path) == 1 else f"{self.path[0]} and {len(self.path) - 1} more"


def by_name(sources: Sequence[Source]) -> dict[str, Source]:
    """By their files' names, or if those are not distinct by their paths."""
    short = {source.path[0].rpartition("/")[2]: source for source in sources}
    return short if len(short) == len(sources) else {str(source): source for source in sources}


class Clean(Section):
    """What is dropped from the pool."""

    min_characters: NonNegativeInt = 10
    """Shorter units are dropped."""
    max_characters: Auto | PositiveInt = "auto"
    """Longer units are dropped. `auto` is 2,000 for sentences and no limit otherwise."""
    min_letters: Annotated[float, Field(ge=0, le=1)] = 0.5
    """A unit is junk if less than this share of its visible characters are letters. 0 keeps all junk."""
    deduplicate: bool = True
    """Keep only the first of the units that have the same text."""
    protect: Annotated[list[Literal["train", "dev", "test"]], Listed] = ["dev", "test"]
    """Gold whose near-copies and units are kept out of the silver."""
    near_copy: Annotated[float, Field(gt=0, le=1)] = 0.5
    """A near-copy shares this much of its own or of a protected document's runs of eight words."""


class Data(Section):
    train: Source | None = None
    """Gold that is learned from."""
    in_language: Source | None = None
    """More gold, in the target languages, where `train` is translated. Dev and test are split from this."""
    dev: Source | None = None
    """Gold that picks checkpoints, operating points and the iteration. Split from `train` when unset."""
    test: Source | None = None
    """Gold that is only scored. Split from `train` when unset."""
    pool: Source | None = None
    """Unlabelled text."""
    unit: Unit = "sentence"
    """What the pool is cut into, and what a tagger reads at once. Classifiers default to `row`."""
    multi_label: Auto | bool = "auto"
    """Whether a text may have several labels, or none. `auto` follows the gold."""
    seed: NonNegativeInt = 0
    """Fixes the splits and the order of the pool."""
    dev_share: Annotated[float, Field(gt=0, lt=1)] = 0.12
    """The share of documents split off for dev."""
    test_share: Share = 0.12
    """The same for test; 0 goes without a test set."""
    train_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Learn from only this share of the training documents. A larger share holds the smaller one."""
    split_by: Literal["document", "row", "span"] = "document"
    """What stays on one side of a split or fold. `row` and `span` flatter scores, as in some papers."""
    folds: Annotated[int, Field(ge=2)] | None = None
    """Cross-validation: `train` and `test` are pooled and cut into this many folds."""
    fold: NonNegativeInt = 0
    """The fold that is scored, counted from 0. Sweep it."""
    transductive: bool = False
    """Let test text stay in the pool. The result and the report say so."""
    pick_on_test: bool = False
    """Use `test` as dev too when `dev` is unset, as some papers do. The score is labelled dev-selected."""
    max_rejected: Annotated[float, Field(ge=0, le=1)] = 0.05
    """The share of bad pool rows past which the run fails."""
    credits: Annotated[list[str], Listed] = []
    """Who collected and labelled the data, for the model's card."""
    clean: Clean = Clean()

    @field_validator("train", mode="before")
    @classmethod
    def _awaits_its_path(cls, value: Any) -> Any:
        """A recipe may say how to read the gold, and leave its path to `--set`."""
        options = isinstance(value, dict) and "path" not in value and set(value) <= set(Source.model_fields)
        return None if options else value

    @model_validator(mode="after")
    def _fold_exists(self) -> Self:
        if self.fold >= (self.folds or 1):
            raise ValueError(f"fold {self.fold} needs data.folds of {self.fold + 1} or more")
        return self

    @property
    def gold_sources(self) -> list[Source]:
        return [source for source in (self.train, self.in_language, self.dev, self.test) if source]
