"""Says how much of a run's pool was on-task, and which classes took too much of the silver."""

from collections.abc import Mapping, Sequence
from typing import Any

_SHOWN_EXAMPLES = 3
_SHOWN_CHARACTERS = 90
_SHOWN_CLASSES = 3
_MIN_FACTOR = 4
_MIN_COUNT = 50


def overrepresented(silver: Mapping[str, int], gold: Mapping[str, int]) -> list[dict[str, Any]]:
    """Return the classes whose share of the silver's labels is many times that of the gold's, worst first."""
    silver_total, gold_total = sum(silver.values()), sum(gold.values())
    shares: list[dict[str, Any]] = [
        {"label": label, "silver": count / silver_total, "gold": gold[label] / gold_total}
        for label, count in silver.items()
        if count >= _MIN_COUNT and gold.get(label)
    ]
    swollen = [share for share in shares if share["silver"] >= _MIN_FACTOR * share["gold"]]
    return sorted(swollen, key=lambda share: share["gold"] / share["silver"])


def describe_overrepresented(classes: Sequence[Mapping[str, Any]]) -> str:
    shares = "; ".join(
        f"{one['label']} is {one['silver']:.0%} of the silver and {one['gold']:.1%} of the gold"
        for one in classes[:_SHOWN_CLASSES]
    )
    return f"The class {shares}. Read some of that silver, since off-task text gathers in a few classes."


def describe_selection(selection: Mapping[str, Any]) -> str:
    """Return a sentence or two on the pool's on-task share, and on what follows from it."""
    share, read, units = (selection[key] for key in ("on_task_share", "read_units", "units"))
    model = "the gold" if selection["compared_with"] == "gold" else "the class names or examples"
    if label := selection["everything_else"]:
        enriched = ", and units like the gold get up to half of the silver" if units < read else ""
        return f"All of the pool is on-task, since {label} stands for everything else{enriched}."
    if share == 1:
        return f"The pool is like {model} throughout, so all of it counts as on-task."
    if not units:
        return (
            f"Nothing among {read:,} units of the pool is like {model}, and a student would only learn to "
            "mislabel such text. Name a pool that has text of this kind, or set method.select=all."
        )
    percent = f"{100 * share:.{2 if share < 0.01 else 1}f}%"
    return f"{percent} of the pool is on-task: {units:,} of {read:,} units are like {model}, and are kept."


def selection_with_examples(selection: Mapping[str, Any]) -> str:
    """Return `describe_selection`, followed by a few kept and dropped units if any were dropped."""
    lines = [describe_selection(selection)]
    for side in ("kept", "dropped") if selection["dropped"] else ():
        for text in selection[side][:_SHOWN_EXAMPLES]:
            # The text goes to a terminal, which would obey its control characters.
            printable = " ".join("".join(c if c.isprintable() else " " for c in text).split())
            shortened = printable[:_SHOWN_CHARACTERS] + "…" * (len(printable) > _SHOWN_CHARACTERS)
            lines.append(f"  {side + ':':9}{shortened}")
    return "\n".join(lines)
