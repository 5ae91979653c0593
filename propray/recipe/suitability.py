"""Refuses keys and values that the recipe's task would ignore."""

from collections.abc import Callable
from operator import attrgetter

from propray.errors import ConfigError
from propray.recipe.loading import iteration_recipes
from propray.recipe.model import is_word_vector_file
from propray.recipe.schema import Recipe
from propray.recipe.tasks import TASK_INFO, TaskInfo

_EARLIER_DEFAULTS = {"model.long_text": "windows"}
"""The values that stored recipes of every task hold for keys whose default is now `auto`."""


def check_suitable(recipe: Recipe) -> None:
    """Raise `ConfigError` if any iteration has a key or a value that does not suit its task or encoder."""
    teacher, *students = iteration_recipes(recipe)
    for iteration in (teacher, *students):
        _check_iteration(iteration)
    if recipe.task_info.finds_spans and teacher.uses_ngrams and not (recipe.method.teacher and students):
        raise ConfigError(
            "N-grams cannot mark spans. They can be a gate before a tagger: "
            "propray run cpu/fast --set method.teacher=RUN --set data.pool=CORPUS."
        )
    if recipe.method.search_rounds and not all(student.uses_ngrams for student in students):
        raise ConfigError("method.search_rounds is for students with model.encoder=ngrams. Set it to 0.")


def _check_iteration(recipe: Recipe) -> None:
    task, model = recipe.task_info, recipe.model
    _check_keys(recipe)
    _check_ngrams(recipe)
    for key, choices in (("model.head", task.heads), ("metric", ("auto", *task.metrics))):
        if (value := attrgetter(key)(recipe)) not in choices:
            raise ConfigError(
                f"{key} is {value}, which {task.name} lacks. Choose from: {', '.join(choices)}."
            )
    if recipe.data.split_by == "span" and not task.reads_spans:
        task_names = _names_of_tasks(lambda other: other.reads_spans)
        raise ConfigError(f"data.split_by=span is for {task_names}. Split by document or row.")
    if model.encoder.lower().endswith((".bin", ".bin.gz")):
        raise ConfigError(f"{model.encoder} is binary. Name fastText's text vectors, which end in .vec.gz.")
    if is_word_vector_file(model.encoder) and recipe.method.graph_encoder:
        raise ConfigError("method.graph_encoder is for a Transformer's students. Remove it.")
    if is_word_vector_file(model.encoder) and not task.labels_texts:
        task_names = _names_of_tasks(lambda other: other.labels_texts)
        raise ConfigError(f"Word vectors encode for {task_names} only. Set model.encoder to a Transformer.")
    if task.scores_texts and (keys := recipe.method.teacher_keys) and (keys.classes or keys.terms):
        raise ConfigError(
            "A teacher from class names or terms gives labels, and regression learns numbers. Name a "
            "regression model as method.teacher, or a language model with method.teacher.rubric."
        )
    if task.scores_texts and recipe.method.balance != "none":
        raise ConfigError("method.balance sets the shares of classes, and regression has none. Remove it.")
    uses_silver = recipe.method.iterations and recipe.data.pool
    if uses_silver and model.tag_columns:
        raise ConfigError(
            "Silver has no model.tag_columns, since a pool keeps only its text. "
            "Name a model.tagger in their place, or set method.iterations=0."
        )
    if uses_silver and task.reads_spans and not model.tagger:
        raise ConfigError(
            "Silver for a span classifier needs a model that finds spans in the pool. "
            "Add --set model.tagger=RUN, or train on gold alone with --set method.iterations=0."
        )


def _check_ngrams(recipe: Recipe) -> None:
    task, model, method = recipe.task_info, recipe.model, recipe.method
    if method.name == "from_examples" and (not task.labels_texts or recipe.uses_ngrams):
        raise ConfigError(
            "from_examples trains a text classifier, for which it compares texts with an encoder. "
            "Leave task and model.encoder as cpu/from_examples has them, or name a Transformer."
        )
    if recipe.uses_ngrams and (task.reads_spans or model.tagger or model.tag_columns):
        raise ConfigError(
            "N-grams read the text alone, so they take no given spans, model.tagger or model.tag_columns. "
            "Set model.encoder to a Transformer."
        )
    if recipe.uses_ngrams and method.name != "self_training":
        raise ConfigError(f"N-grams learn by self_training, and not by {method.name}. Use cpu/fast.")


def _check_keys(recipe: Recipe) -> None:
    """Refuse a key of another task, unless it has its default value or is `auto`."""
    defaults = Recipe()
    for key in (key for task in TASK_INFO.values() for key in task.keys):
        default = _EARLIER_DEFAULTS.get(key, attrgetter(key)(defaults))
        if key not in recipe.task_info.keys and attrgetter(key)(recipe) not in ("auto", default):
            task_names = " and ".join(task.name for task in TASK_INFO.values() if key in task.keys)
            raise ConfigError(f"{key} is for {task_names}, and the task is {recipe.task}. Remove the key.")


def _names_of_tasks(condition: Callable[[TaskInfo], bool]) -> str:
    return " and ".join(task.name for task in TASK_INFO.values() if condition(task))
