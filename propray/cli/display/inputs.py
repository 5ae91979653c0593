"""Formats the results of the commands that check, convert or export data, recipes and models."""

from collections.abc import Mapping

from propray.api.describe import describe_pool, selection_with_examples
from propray.cli.display.teachers import described_teacher
from propray.cli.display.text import Figures, duration, table
from propray.errors import counted
from propray.progress import short_path

_OVER_CAP = "The run would pass the cap. Raise method.teacher.llm.max_requests, or lower method.silver_size."


def data(figures: Figures) -> str:
    """Format what `check` found in data files."""
    splits = figures["splits"]
    kinds = ("text", "span") if figures["spans"] else ("text",)
    lengths = [[name, *(f"{length:,}" for length in figures[f"{name}_lengths"].values())] for name in kinds]
    parts = [_split_table(splits, "sentence"), table(["characters", *figures["text_lengths"]], lengths)]
    parts += _score_table(splits)
    if figures["labels"]:
        rows = [
            [
                label,
                *(f"{split['labels'].get(label, 0):,}" for split in splits.values()),
                f"{count / (figures['spans'] or figures['annotated']):.1%}",
            ]
            for label, count in figures["labels"].items()
        ]
        parts.append(table(["label", *splits, "share"], rows))
    return "\n\n".join(
        [*parts, "\n".join([*_notes(figures), *(_problems(figures) or ["No problems found."])])]
    )


def written(figures: Figures) -> str:
    """Format the result of `convert` or `export review`."""
    spans = f" with {counted(figures['spans'], 'span')}" if figures["spans"] else ""
    lines = [f"{counted(figures['rows'], 'row')}{spans} in {short_path(figures['output'])}."]
    if figures.get("interface"):
        lines.append(f"Paste {short_path(figures['interface'])} into the project's labelling interface.")
    return "\n".join([*lines, *_notes(figures)])


def exported(figures: Figures) -> str:
    return "\n".join([f"Wrote {short_path(figures['output'])}.", *figures["notes"]])


def speeds(figures: Figures) -> str:
    rows = [
        [
            short_path(model["model"]),
            f"{rate:,.{0 if rate >= 10 else 3}f}",
            duration(max(1, model["seconds"])),
        ]
        if (rate := model["megabytes_per_second"])
        else [short_path(model["model"]), "-", "not timed"]
        for model in figures["models"]
    ]
    return (
        f"The corpus has about {figures['rows']:,} rows and {figures['megabytes']:,.1f} MB of text, going "
        f"by a sample.\n\n{table(['model', 'MB a second', 'whole corpus'], rows)}\n\n"
        "The times are for one worker like this process, with reading and writing but without start-up."
    )


def recipe(figures: Figures) -> str:
    """Format what `check` found and estimated for a recipe."""
    parts = [_split_table(figures["gold"], figures["unit"]) if figures["gold"] else "There is no gold."]
    parts += _score_table(figures["gold"])
    if pool := figures["pool"]:
        parts.append(
            f"The pool has about {pool['rows']:,} rows, {pool['units']:,} clean units and "
            f"{pool['tokens']:,} tokens, going by a sample.\n" + describe_pool(pool["sample"])
        )
        if pool["selection"]:
            parts.append(f"In the sample: {selection_with_examples(pool['selection'])}")
    parts += described_teacher(figures["teacher"])
    rows = [
        [
            entry["model"],
            entry["encoder"],
            f"{entry['silver_rows']:,}",
            entry["ratio"] or "-",
            f"{entry['steps']:,}",
            str(entry["batch_size"]),
            duration(entry["tagging_seconds"]),
            duration(entry["training_seconds"]),
        ]
        for entry in figures["iterations"]
    ]
    parts.append(
        table(["model", "encoder", "silver", "ratio", "steps", "batch", "tagging", "training"], rows)
    )
    parts.append(
        f"About {duration(figures['seconds'])} with one worker like this machine ({figures['device']}), "
        f"and {figures['disk_bytes'] / 1e9:,.1f} GB in the store."
    )
    teacher = figures["teacher"] or {}
    fits_cap = teacher.get("requests", 0) <= teacher.get("max_requests", 0)
    verdict = [
        *_problems(figures),
        *(f"Warning: {warning}" for warning in figures["warnings"]),
        f"{figures['name']} is ready to run." if fits_cap else _OVER_CAP,
    ]
    return "\n\n".join([*parts, "\n".join(verdict)])


def _notes(figures: Figures) -> list[str]:
    return [
        f"Note ({note['count']:,}): {note['what']}. First at {short_path(note['first'])}."
        for note in figures["notes"]
    ]


def _problems(figures: Figures) -> list[str]:
    return [
        f"Problem ({problem['count']:,}): {problem['what']}.\n"
        f"  {short_path(problem['place'])}: {problem['example']}"
        for problem in figures["problems"]
    ]


def _score_table(splits: Mapping[str, Figures]) -> list[str]:
    """Return the table of each split's numeric scores, or nothing if there are none."""
    scores = {name: split["scores"] for name, split in splits.items() if split["scores"]}
    rows = [[name, *(f"{value:.4g}" for value in values.values())] for name, values in scores.items()]
    return [table(["score", *next(iter(scores.values()))], rows)] if scores else []


def _language_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{language} {count:,}" for language, count in counts.items())


def _split_table(splits: Mapping[str, Figures], unit: str) -> str:
    counts = ("rows", "documents", "units", "annotated", "spans")
    rows = [
        [name, *(f"{split[key]:,}" for key in counts), f"{split['marked']:.1%}"]
        for name, split in splits.items()
    ]
    units = "units" if unit == "row" else f"{unit}s"
    languages = [
        f"Languages of {name}: {_language_counts(split['languages'])}."
        for name, split in splits.items()
        if list(split["languages"]) != ["none"]
    ]
    return "\n".join(
        [table(["", "rows", "documents", units, "annotated", "spans", "marked"], rows), *languages]
    )
