"""The card in a model's folder: what it learned from, how it scored, and whose work that rests on."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from propray.controller.plan import Plan
from propray.formats import layout
from propray.formats.fetch import PTC_CREDIT
from propray.recipe.schema import Source


def card(plan: Plan, result: Mapping[str, Any]) -> str:
    number = result["best_iteration"]
    entry, recipe, gold = result["iterations"][number], plan.iterations[number].recipe, plan.gold
    base, labels = recipe.model.encoder, plan.iterations[number].settings["labels"]
    if number:
        origin = f"Student {number} of a self-training run, fine-tuned from {_name(base)} on gold and silver."
    elif recipe.method.teacher:
        origin = f"It is {_name(recipe.method.teacher)}, unchanged except for its labels' names."
    else:
        origin = f"Fine-tuned from {_name(base)} on gold alone."
    data = [
        f"| {role} | {_names(source) or 'split from train'} | {len(split.records):,} |"
        for role, split, source in (
            ("Train", gold.train, recipe.data.train),
            ("Dev", gold.dev, recipe.data.dev),
            ("Test", gold.test, recipe.data.test),
        )
        if split
    ]
    if entry["silver"]:
        data.append(f"| Silver, model-labelled | {_names(recipe.data.pool)} | {entry['silver']['rows']:,} |")
    assert recipe.data.train is not None
    credits = [*map(_plain, recipe.data.credits)]
    credits += [PTC_CREDIT] * any(part.format == "ptc" for part in layout.parts(recipe.data.train))
    sections = [
        "---\npipeline_tag: token-classification\ntags: [propray]\n---",
        f"# {_plain(result['name'])}",
        f"Marks spans of text{': ' + ', '.join(map(_plain, labels)) if labels else ''}. {origin}",
        "## Data",
        "\n".join(["| Role | Source | Rows |", "|---|---|---|", *data]),
        "## Scores",
        "\n".join(
            ["| Set | Metric or label | Precision | Recall | F1 |", "|---|---|---|---|---|", *_scores(result)]
        ),
        "Dev picked the model, so its score flatters it."
        + " Test documents took part in that too." * result["dev_selected"],
        "## Credits",
        "\n".join(
            f"- {line}" for line in [*credits, "The licences of the data and of the base model apply."]
        ),
    ]
    return "\n\n".join(sections) + "\n"


def _scores(result: Mapping[str, Any]) -> Iterator[str]:
    for split in filter(result.get, ("dev", "test")):
        scores = result[split]
        for name, own in [
            (scores["metric"], scores),
            ("character", scores["character"]),
            *scores["labels"].items(),
        ]:
            figures = " | ".join(f"{own[key]:.3f}" for key in ("precision", "recall", "f1"))
            yield f"| {split} | {_plain(name)} | {figures} |"


def _names(source: Source | None) -> str:
    return ", ".join(map(_name, source.path[:5])) if source else ""


def _name(path: str) -> str:
    """A card gets published, so it holds no folders or buckets."""
    return _plain(path.rpartition("/")[2] if path.startswith(("/", "s3://")) else path)


def _plain(text: str) -> str:
    return re.sub(r"[][\\`*_<>&!|#]", r"\\\g<0>", " ".join(text.split()))
