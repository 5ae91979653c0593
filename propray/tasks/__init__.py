"""Tasks: what turns records into tensors and a network's outputs back into records."""

from propray.tasks.classification.spans import SpanClassification
from propray.tasks.classification.texts import TextClassification
from propray.tasks.contract import Task
from propray.tasks.tagging.task import Tagging

TASKS: dict[str, type[Task]] = {
    "tagging": Tagging,
    "span_classification": SpanClassification,
    "text_classification": TextClassification,
}
