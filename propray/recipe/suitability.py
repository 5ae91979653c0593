"""Refuses keys that the recipe's task would ignore."""

from operator import attrgetter
from typing import get_args

from propray.errors import ConfigError
from propray.recipe.model import is_vectors
from propray.recipe.schema import HEADS, Recipe
from propray.recipe.values import Metric

_TAGGING, _SPANS, _TEXTS = HEADS
METRICS = {_TAGGING: get_args(Metric)[:4], _SPANS: ("technique", "macro-f1"), _TEXTS: get_args(Metric)[5:]}
_ONLY_FOR = {
    **dict.fromkeys(
        ("model.typed", "model.overlaps", "model.operating_point", "train.only_marked"), (_TAGGING,)
    ),
    **dict.fromkeys(("model.context", "model.span_layers", "model.inputs"), (_SPANS,)),
    **dict.fromkeys(("model.tagger", "train.class_weights"), (_SPANS, _TEXTS)),
    **dict.fromkeys(
        (
            *("data.multi_label", "data.in_language"),
            *("model.tag_columns", "model.long_text", "model.positive", "model.threshold"),
            *("train.augment", "train.negatives"),
            *("method.rounds", "method.phases", "method.multipliers"),
        ),
        (_TEXTS,),
    ),
}


def check_suitable(recipe: Recipe) -> None:
    task, model, plain = recipe.task, recipe.model, Recipe()
    for key, tasks in _ONLY_FOR.items():
        if task not in tasks and attrgetter(key)(recipe) != attrgetter(key)(plain):
            raise ConfigError(f"{key} is for {' and '.join(tasks)}, and the task is {task}. Remove the key.")
    for key, choices in (("model.head", HEADS[task]), ("metric", ("auto", *METRICS[task]))):
        if (value := attrgetter(key)(recipe)) not in choices:
            raise ConfigError(f"{key} is {value}, which {task} lacks. Choose from: {', '.join(choices)}.")
    if recipe.data.split_by == "span" and task != _SPANS:
        raise ConfigError(f"data.split_by=span is for {_SPANS}. Split by document or row.")
    if model.encoder.lower().endswith((".bin", ".bin.gz")):
        raise ConfigError(f"{model.encoder} is binary. Name fastText's text vectors, which end in .vec.gz.")
    if is_vectors(model.encoder) and task != _TEXTS:
        raise ConfigError(f"Word vectors encode for {_TEXTS} only. Set model.encoder to a Transformer.")
    if model.tag_columns and recipe.method.iterations and recipe.data.pool:
        raise ConfigError(
            "Silver has no model.tag_columns, since a pool keeps only its text. "
            "Name a model.tagger in their place, or set method.iterations=0."
        )
    if task == _SPANS and recipe.method.iterations and recipe.data.pool and not model.tagger:
        raise ConfigError(
            "Silver for a span classifier needs a model that finds spans in the pool. "
            "Add --set model.tagger=RUN, or train on gold alone with --set method.iterations=0."
        )
