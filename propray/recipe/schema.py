"""Every recipe key, with its default and its meaning."""

import re
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_serializer,
    model_validator,
)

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
    "tar",
    "ptc",
    "datasets",
]
Offsets = Literal["codepoints", "utf16", "lf"]
Precision = Literal["auto", "fp32", "bf16", "fp16", "int8"]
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
    multiple = isinstance(size, str) and re.fullmatch(rf"{_NUMBER}x", size) and float(size[:-1]) > 0
    if not (size == "all" or multiple or (type(size) is int and size > 0)):
        raise ValueError("write a number of pool units, a multiple of the gold such as 4x, or all")
    return size


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Ratio = Annotated[str, BeforeValidator(str), AfterValidator(_check_ratio)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Source(Section):
    """Files to read. A bare path or a list of paths stands for `path`."""

    path: Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1)]
    """Files, folders or patterns, on disk or under `s3://`, or `hf://OWNER/NAME` on the hub."""
    format: Format | None = None
    """Follows from the name and layout when unset."""
    text_column: str = "text"
    """The column that holds the text."""
    id_column: str = "id"
    """A row without an id gets its file and line as one."""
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

    def __str__(self) -> str:
        return self.path[0] if len(self.path) == 1 else f"{self.path[0]} and {len(self.path) - 1} more"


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
    protect: Annotated[list[Literal["train", "dev", "test"]], BeforeValidator(_as_list)] = ["dev", "test"]
    """Gold whose near-copies and units are kept out of the silver."""
    near_copy: Annotated[float, Field(gt=0, le=1)] = 0.5
    """A near-copy shares this much of its own or of a protected document's runs of eight words."""


class Data(Section):
    train: Source | None = None
    """Gold that is learned from."""
    dev: Source | None = None
    """Gold that picks checkpoints, operating points and the iteration. Split from `train` when unset."""
    test: Source | None = None
    """Gold that is only scored. Split from `train` when unset."""
    pool: Source | None = None
    """Unlabelled text."""
    unit: Unit = "sentence"
    """What the model reads at once, in gold, pool and later input alike."""
    seed: NonNegativeInt = 0
    """Fixes the splits and the order of the pool."""
    dev_share: Annotated[float, Field(gt=0, lt=1)] = 0.12
    """The share of documents split off for dev."""
    test_share: Share = 0.12
    """The same for test; 0 goes without a test set."""
    train_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Learn from only this share of the training documents. A larger share holds the smaller one."""
    pick_on_test: bool = False
    """Use `test` as dev too when `dev` is unset, as some papers do. The score is labelled dev-selected."""
    max_rejected: Annotated[float, Field(ge=0, le=1)] = 0.05
    """The share of bad pool rows past which the run fails."""
    credits: Annotated[list[str], BeforeValidator(_as_list)] = []
    """Who collected and labelled the data, for the model's card."""
    clean: Clean = Clean()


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
    """A Hugging Face name, or a folder on disk or under `s3://`."""
    revision: str | None = None
    """The encoder's branch, tag or commit on the hub."""
    head: Literal["linear", "crf"] = "crf"
    """A softmax per word, or a linear-chain CRF."""
    typed: Auto | bool = "auto"
    """Whether spans carry labels. `auto` follows the gold."""
    max_tokens: Annotated[int, Field(ge=8)] = 256
    """The window, special tokens included. Longer units go through overlapping windows."""
    operating_point: OperatingPoint = OperatingPoint()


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
    freeze_embeddings: bool = False
    """Leave the word embeddings as they are, which is much faster on CPU."""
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


class Override(Section):
    """Keys of `model` and `train` that change."""

    model: dict[str, Any] = {}
    train: dict[str, Any] = {}


class Method(Section):
    name: Literal["self_training"] = "self_training"
    """Each model tags the silver of the next."""
    iterations: NonNegativeInt = 1
    """Students to train. 0 trains on gold alone and needs no pool."""
    teacher: str | None = None
    """A token classifier's hub name or folder, or a propray model, to use as the first teacher."""
    teacher_labels: dict[str, str | None] = {}
    """The gold's name for each of that teacher's labels that has another, or null to drop one."""
    trust_remote_code: bool = False
    """Run that teacher's own Python code."""
    without_pool: Literal["refuse", "teacher"] = "refuse"
    """What a run does when `data.pool` is unset: stop, or train the teacher alone."""
    silver_size: Annotated[int | str, BeforeValidator(_check_size)] = "4x"
    """Pool units tagged per iteration: a number, a multiple of the gold's units, or `all`."""
    ratio: Ratio | list[Ratio] = "1:2"
    """gold:silver among the examples drawn, `natural` for the sources' own sizes, or one per iteration."""
    labels: Literal["soft", "hard"] = "soft"
    """Students learn the teacher's probability for each word, or its spans."""
    min_confidence: Annotated[float, Field(ge=0, le=1)] = 0
    """Keep only silver rows in which the teacher is this sure of every word."""
    student_steps: Literal["auto", "same"] | PositiveInt = "auto"
    """`auto` reads the silver once and is never shorter than `train` says; `same` is what `train` says."""
    warm_start: bool = False
    """Start each student from its teacher, not from pretrained weights."""
    keep: Literal["best", "last"] = "best"
    """The result: the model that did best on dev, or the last student, as in distillation."""
    control: Auto | bool = "auto"
    """Beside each student, train on gold alone for as many steps. `auto` is on in a sweep only."""
    overrides: dict[PositiveInt, Override] = {}
    """Changes that hold from the given iteration on."""

    @model_validator(mode="after")
    def _one_ratio_each(self) -> Self:
        if isinstance(self.ratio, list) and len(self.ratio) < self.iterations:
            raise ValueError(f"ratio lists {len(self.ratio)} values for {self.iterations} iterations")
        return self

    def ratio_at(self, iteration: int) -> str:
        return self.ratio[iteration - 1] if isinstance(self.ratio, list) else self.ratio

    def silver_rows(self, gold_units: int) -> int | None:
        """What an iteration asks of the pool. None is all of it."""
        size = self.silver_size
        if isinstance(size, str):
            return None if size == "all" else max(1, round(float(size[:-1]) * gold_units))
        return size


class Tracking(Section):
    enabled: bool = True
    """Whether to log to MLflow."""
    uri: str | None = None
    """An MLflow server or database. Unset means MLFLOW_TRACKING_URI, or else SQLite on this machine."""
    experiment: str = "propray"
    """MLflow's name for the experiment."""
    model: Auto | bool = "auto"
    """Log the result as a model to serve. `auto` is on, except in a sweep or with remote code."""
    register_as: str | None = None
    """Also register it under this name."""


class Sweep(Section):
    """What `propray sweep` varies. `propray run` ignores it."""

    grid: dict[str, Annotated[list[Any], BeforeValidator(_as_list), Field(min_length=1)]] = {}
    """Dotted keys and their values. Every combination is a cell."""
    variants: dict[str, dict[str, Any]] = {}
    """Named sets of dotted keys and values, each crossed with the grid."""


class Recipe(Section):
    """A whole run, validated. `propray.run` takes one, or the file or name of one."""

    format: Literal[1] = 1
    """The version of the recipe format."""
    name: Annotated[str, BeforeValidator(str), Field(pattern=r"^\w[\w.+=-]*$")] = "run"
    """Names the output folder and the MLflow run. A file's own name when unset."""
    task: Literal["tagging"] = "tagging"
    """Finding spans, with or without labels."""
    metric: Literal["auto", "overlap", "typed-overlap", "character", "exact"] = "auto"
    """What is picked and reported by. `auto` is `typed-overlap` for typed spans and `overlap` otherwise."""
    seed: NonNegativeInt = 0
    """Moves initialisation, dropout and the order of examples."""
    backend: Literal["ray", "local"] = "ray"
    """`local` does everything in this process, as one worker."""
    store: str = ".propray"
    """A folder or `s3://BUCKET/PREFIX` for the cached stages."""
    data: Data = Data()
    model: Model = Model()
    train: Train = Train()
    tag: Tag = Tag()
    method: Method = Method()
    tracking: Tracking = Tracking()
    sweep: Sweep = Sweep()


def gold_share(ratio: str, gold: int, silver: int) -> Fraction:
    """The share of gold among the examples drawn, given the sizes of the two sources."""
    if ratio == "natural":
        return Fraction(gold, gold + silver)
    left, right = map(Fraction, ratio.split(":"))
    return left / (left + right)
