"""Finds a task by its name."""

from typing import Any

from propray.nn.encoders import load_tokenizer
from propray.recipe.model import ModelConfig
from propray.tasks.base import Task
from propray.tasks.classification.spans import SpanClassification
from propray.tasks.classification.texts import TextClassification
from propray.tasks.regression import Regression
from propray.tasks.tagging.task import Tagging

TASKS: dict[str, type[Task]] = {
    "tagging": Tagging,
    "span_classification": SpanClassification,
    "text_classification": TextClassification,
    "regression": Regression,
}


def build_task(name: str, model: ModelConfig, settings: dict[str, Any]) -> Task:
    """Build the named task with the tokenizer of the recipe's encoder."""
    return TASKS[name](load_tokenizer(model.encoder, model.revision), settings)
