"""Describes each task for the rest of propray, without importing torch.

Code outside `tasks/` asks a `TaskInfo` what its task does, and never compares a task's name.
"""

from dataclasses import dataclass
from typing import Literal

from propray.recipe.values import Unit

TaskName = Literal["tagging", "span_classification", "text_classification", "regression"]
Metric = Literal[
    "overlap",
    "typed-overlap",
    "character",
    "exact",
    "technique",
    "f1",
    "macro-f1",
    "accuracy",
    "auc",
    "spearman",
    "mae",
]
LOWER_IS_BETTER = ("mae",)
"""The metrics that measure an error."""
SCORE = "score"
"""The column that holds the gold and the predictions of regression. It is not one of a record's fields."""
_SOFT_LABEL_KEYS = ("method.labels", "method.temperature", "method.relabel", "method.min_confidence")


@dataclass(frozen=True, kw_only=True)
class TaskInfo:
    """A task's inputs and outputs, and the recipe values that it accepts."""

    name: TaskName
    title: str
    """The phrase with which a model card says what a model of this task does."""
    heads: tuple[str, ...]
    """The values that `model.head` may take, with the default first."""
    metrics: tuple[Metric, ...]
    """The values that `metric` may take besides `auto`."""
    keys: tuple[str, ...]
    """The recipe keys that this task takes and some other task refuses."""
    default_unit: Unit
    """The default of `data.unit`."""
    reads: tuple[str, ...]
    """The record columns that a model needs in its input."""
    writes: tuple[str, ...]
    """The record columns that a model fills."""
    tagger_gives: Literal["spans", "tags"] | None
    """The input that `model.tagger` supplies: spans to label in the pool, or tags as features of any text."""
    pipeline_tag: str
    """The Hugging Face Hub's name for the nearest kind of model."""
    hf_architecture: str | None
    """The suffix of transformers' model classes for this task, or None if it has no such classes."""

    @property
    def reads_spans(self) -> bool:
        """Whether a model labels the spans that come with its input."""
        return "spans" in self.reads

    @property
    def finds_spans(self) -> bool:
        """Whether a model decides where spans start and end."""
        return "spans" in self.writes and not self.reads_spans

    @property
    def labels_texts(self) -> bool:
        """Whether a model labels each text as a whole."""
        return "label" in self.writes

    @property
    def scores_texts(self) -> bool:
        """Whether a model gives each text a number."""
        return SCORE in self.writes

    @property
    def has_baseline(self) -> bool:
        """Whether a run also scores a linear model on the frozen encoder's embeddings."""
        return self.labels_texts or self.scores_texts


TAGGING = TaskInfo(
    name="tagging",
    title="Marks spans of text",
    heads=("crf", "linear", "lstm_crf"),
    metrics=("overlap", "typed-overlap", "character", "exact"),
    keys=("model.typed", "model.overlaps", "model.operating_point", "train.only_marked", *_SOFT_LABEL_KEYS),
    default_unit="sentence",
    reads=("text",),
    writes=("spans",),
    tagger_gives=None,
    pipeline_tag="token-classification",
    hf_architecture="ForTokenClassification",
)
SPAN_CLASSIFICATION = TaskInfo(
    name="span_classification",
    title="Labels given spans",
    heads=("markers", "span_cls"),
    metrics=("technique", "macro-f1"),
    keys=(
        "model.context",
        "model.span_layers",
        "model.inputs",
        "model.tagger",
        "train.class_weights",
        *_SOFT_LABEL_KEYS,
    ),
    default_unit="row",
    reads=("text", "spans"),
    writes=("spans",),
    tagger_gives="spans",
    pipeline_tag="token-classification",
    hf_architecture=None,
)
TEXT_CLASSIFICATION = TaskInfo(
    name="text_classification",
    title="Labels whole texts",
    heads=("linear", "cosine"),
    metrics=("f1", "macro-f1", "accuracy", "auc"),
    keys=(
        "data.multi_label",
        "data.in_language",
        "model.tagger",
        "model.tag_columns",
        "model.long_text",
        "model.positive",
        "model.threshold",
        "train.class_weights",
        "train.augment",
        "train.negatives",
        "train.class_names",
        "method.neighbours",
        "method.graph_encoder",
        "method.balance",
        "method.rounds",
        "method.phases",
        "method.multipliers",
        *_SOFT_LABEL_KEYS,
    ),
    default_unit="row",
    reads=("text",),
    writes=("label", "labels", "probs"),
    tagger_gives="tags",
    pipeline_tag="text-classification",
    hf_architecture="ForSequenceClassification",
)
REGRESSION = TaskInfo(
    name="regression",
    title="Gives whole texts a numeric score",
    heads=("linear",),
    metrics=("spearman", "mae"),
    keys=("data.in_language", "model.long_text"),
    default_unit="row",
    reads=("text",),
    writes=(SCORE,),
    tagger_gives=None,
    pipeline_tag="text-classification",
    hf_architecture="ForSequenceClassification",
)
TASK_INFO: dict[str, TaskInfo] = {
    task.name: task for task in (TAGGING, SPAN_CLASSIFICATION, TEXT_CLASSIFICATION, REGRESSION)
}
