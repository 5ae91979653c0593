"""The card in a model's folder: what it learned from, how it scored, and whose work that rests on."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from propray import metrics
from propray.controller.plan.plan import Plan
from propray.formats import discovery
from propray.formats.fetch import PTC_CREDIT
from propray.recipe.data import Source


def card(plan: Plan, result: Mapping[str, Any]) -> str:
    entry = result["iterations"][result["best_iteration"]]
    recipe, gold, number = plan.recipe, plan.gold, entry["iteration"]
    base, labels = plan.iterations[number].recipe.model.encoder, plan.iterations[number].settings["labels"]
    if entry["role"] == "ensemble" or (number and recipe.method.rounds):
        used = [own.iterations[: number + 1 if number else None] for own in plan.leaves]
        bases = dict.fromkeys(_name(own.recipe.model.encoder) for leaf in used for own in leaf)
        origin = f"An average, by the method {_plain(recipe.method.name)}, of models from {', '.join(bases)}."
    elif number:
        origin = f"Student {number} of a self-training run, fine-tuned from {_name(base)} on gold and silver."
    elif recipe.method.teacher:
        origin = f"It is {_name(recipe.method.teacher)}, unchanged except for its labels' names."
    else:
        origin = f"Fine-tuned from {_name(base)} on gold alone."
    data = [
        f"| {role} | {_names(source) or 'split from the above'} | {len(split.records):,} |"
        for role, split, source in (
            ("Train", gold.train, recipe.data.train),
            ("In-language", gold.in_language, recipe.data.in_language),
            ("Dev", gold.dev, recipe.data.dev),
            ("Test", gold.test, recipe.data.test),
        )
        if split
    ]
    sources = result["iterations"] if entry["role"] == "ensemble" else [entry]
    if rows := max((own["silver"]["rows"] for own in sources if own["silver"]), default=0):
        data.append(f"| Silver, model-labelled | {_names(recipe.data.pool)} | {rows:,} |")
    assert recipe.data.train is not None
    credits = [*map(_plain, recipe.data.credits)]
    credits += [PTC_CREDIT] * any(
        part.format in discovery.SHARED_TASKS for part in discovery.parts(recipe.data.train)
    )
    sections = [
        f"---\npipeline_tag: {recipe.task_info.pipeline_tag}\ntags: [propray]\n---",
        f"# {_plain(result['name'])}",
        f"{recipe.task_info.title}{': ' + ', '.join(map(_plain, labels)) if labels else ''}. {origin}",
        "## Data",
        "\n".join(["| Role | Source | Rows |", "|---|---|---|", *data]),
        "## Scores",
        "\n".join(
            ["| Set | Metric or label | Precision | Recall | F1 |", "|---|---|---|---|---|", *_scores(result)]
        ),
        "".join(
            f"Its {split} {metrics.title(own['metric'])} is {own['score']:.3f}. "
            for split in ("dev", "test")
            if (own := result[split]) and own["score"] is not None
        )
        + "Dev picked the model, so its score flatters it."
        + " Test documents took part in that too." * result["dev_selected"]
        + " Test text, without its labels, was allowed in the pool." * result["transductive"],
        "## Credits",
        "\n".join(
            f"- {line}" for line in [*credits, "The licences of the data and of the base model apply."]
        ),
    ]
    return "\n\n".join(sections) + "\n"


def _scores(result: Mapping[str, Any]) -> Iterator[str]:
    for split in filter(result.get, ("dev", "test")):
        scores = result[split]
        for name, own in [*metrics.main_rows(scores).items(), *scores["labels"].items()]:
            figures = " | ".join(f"{own[key]:.3f}" for key in ("precision", "recall", "f1"))
            yield f"| {split} | {_plain(name)} | {figures} |"


def _names(source: Source | None) -> str:
    return ", ".join(map(_name, source.path[:5])) if source else ""


def _name(path: str) -> str:
    """A card gets published, so it holds no folders or buckets."""
    return _plain(path.rpartition("/")[2] if path.startswith(("/", "s3://")) else path)


def _plain(text: str) -> str:
    return re.sub(r"[][\\`*_<>&!|#]", r"\\\g<0>", " ".join(text.split()))
