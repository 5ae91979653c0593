"""Builds the card in a model's folder: what it learned from, how it scored, and whose work that rests on."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from propray import metrics
from propray.controller.plan.plan import Plan
from propray.formats.files import discovery
from propray.formats.shared_tasks import splits
from propray.formats.shared_tasks.fetch import PTC_CREDIT
from propray.recipe.data import Source
from propray.recipe.teacher import Teacher


def model_card(plan: Plan, result: Mapping[str, Any]) -> str:
    """Return the Markdown model card for the model that a run kept."""
    entry = result["iterations"][result["best_iteration"]]
    recipe, gold, number = plan.recipe, plan.gold, entry["iteration"]
    base = _public_name(plan.iterations[number].recipe.model.encoder)
    labels, keys = plan.iterations[number].settings["labels"], recipe.method.teacher_keys
    if entry["role"] == "ensemble" or (number and recipe.method.rounds):
        averaged = [
            planned for leaf in plan.leaves for planned in leaf.iterations[: number + 1 if number else None]
        ]
        bases = dict.fromkeys(_public_name(planned.recipe.model.encoder) for planned in averaged)
        method_name = _escape_markdown(recipe.method.name)
        origin = f"An average, by the method {method_name}, of models from {', '.join(bases)}."
    elif recipe.method.name == "from_examples":
        origin = "A table of words, learned from examples of one class and the pool's texts like them."
    elif plan.iterations[number].recipe.uses_ngrams and (number or not recipe.method.teacher):
        source = "a teacher's silver" if number else "gold alone"
        origin = f"A table of words and word pairs, learned from {source}."
        if recipe.task_info.finds_spans:
            origin += " It is a gate before that teacher, which marks the spans."
    elif number:
        data = "gold and silver" if gold.train.records else "silver alone"
        origin = f"Student {number} of a self-training run, fine-tuned from {base} on {data}."
        origin += f" The first teacher {_teacher_origin(keys, base)}" if keys else ""
        if keys and keys.terms and keys.overlay and recipe.task_info.finds_spans:
            origin += " The model holds that list, and lays its matches over the network's spans."
    elif keys:
        origin = f"It is not trained, and {_teacher_origin(keys, base)}"
    elif name := recipe.method.teacher_name:
        change = " except for its labels' names" if labels else ""
        origin = f"It is {_public_name(name)}, unchanged{change}."
    else:
        origin = f"Fine-tuned from {base} on gold alone."
    data_rows = [
        f"| {role} | {_source_names(source) or 'split from the above'} | {len(split.records):,} |"
        for role, split, source in (
            ("Train", gold.train, recipe.data.train),
            ("In-language", gold.in_language, recipe.data.in_language),
            ("Dev", gold.dev, recipe.data.dev),
            ("Test", gold.test, recipe.data.test),
        )
        if split and split.records
    ]
    contributing_models = result["iterations"] if entry["role"] == "ensemble" else [entry]
    if rows := max((model["silver"]["rows"] for model in contributing_models if model["silver"]), default=0):
        data_rows.append(f"| Silver, model-labelled | {_source_names(recipe.data.pool)} | {rows:,} |")
    credits = [*map(_escape_markdown, recipe.data.credits)]
    gold_parts = discovery.parts(recipe.data.train) if recipe.data.train else []
    if any(part.format in splits.FORMATS for part in gold_parts):
        credits.append(PTC_CREDIT)
    label_list = ": " + ", ".join(map(_escape_markdown, labels)) if labels else ""
    sections = [
        f"---\npipeline_tag: {recipe.task_info.pipeline_tag}\ntags: [propray]\n---",
        f"# {_escape_markdown(result['name'])}",
        f"{recipe.task_info.title}{label_list}. {origin}",
        "## Data",
        "\n".join(["| Role | Source | Rows |", "|---|---|---|", *data_rows]),
        "## Scores",
        (_regression_table(result) if recipe.task_info.scores_texts else _label_table(result))
        or "No gold was held out, so the model has not been scored.",
        _score_summary(result),
        "## Credits",
        "\n".join(
            f"- {line}" for line in [*credits, "The licences of the data and of the base model apply."]
        ),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _teacher_origin(keys: Teacher, encoder: str) -> str:
    """Return the end of a sentence that says how a described teacher labels."""
    if keys.terms:
        return f"matches the terms of {_public_name(keys.terms)}."
    if keys.llm:
        return f"asks the language model {_public_name(str(keys.llm.model))}."
    return f"compares texts with the classes' names, using {_public_name(keys.nli) if keys.nli else encoder}."


def _score_summary(result: Mapping[str, Any]) -> str:
    """Return a paragraph with the main scores and the reasons why they may be optimistic."""
    sentences = [
        f"Its {split} {metrics.title(scores['metric'])} is {scores['score']:.3f}."
        for split in ("dev", "test")
        if (scores := result[split]) and scores["score"] is not None
    ]
    if result["picked_on_dev"]:
        sentences.append("Dev picked the model, so its score flatters it.")
    if result["dev_selected"]:
        sentences.append("Test documents took part in that too.")
    if result["transductive"]:
        sentences.append("Test text, without its labels, was allowed in the pool.")
    return " ".join(sentences)


def _label_table(result: Mapping[str, Any]) -> str:
    header = ["| Set | Metric or label | Precision | Recall | F1 |", "|---|---|---|---|---|"]
    return "\n".join([*header, *rows]) if (rows := list(_score_rows(result))) else ""


def _regression_table(result: Mapping[str, Any]) -> str:
    header = ["| Set | Spearman | MAE | Gold's mean | Gold's standard deviation |", "|---|---|---|---|---|"]
    rows = [
        f"| {split} | {scores['spearman']:.3f} | "
        + " | ".join(f"{scores[key]:.4g}" for key in ("mae", "gold_mean", "gold_deviation"))
        + " |"
        for split in ("dev", "test")
        if "mae" in (scores := result[split] or {})
    ]
    return "\n".join([*header, *rows]) if rows else ""


def _score_rows(result: Mapping[str, Any]) -> Iterator[str]:
    for split in ("dev", "test"):
        scores = result[split]
        if not scores or "labels" not in scores:
            continue
        for name, row_scores in [*metrics.main_rows(scores).items(), *scores["labels"].items()]:
            figures = " | ".join(f"{row_scores[key]:.3f}" for key in ("precision", "recall", "f1"))
            yield f"| {split} | {_escape_markdown(name)} | {figures} |"


def _source_names(source: Source | None) -> str:
    return ", ".join(map(_public_name, source.path[:5])) if source else ""


def _public_name(path: str) -> str:
    """Return a path's name without its folders or bucket, because a card gets published."""
    return _escape_markdown(path.rpartition("/")[2] if path.startswith(("/", "s3://")) else path)


def _escape_markdown(text: str) -> str:
    return re.sub(r"[][\\`*_<>&!|#]", r"\\\g<0>", " ".join(text.split()))
