"""Names what is odd about the labels of the gold's splits."""

from collections import Counter

from propray import progress
from propray.errors import DataError, first_few
from propray.gold.leaks import without_leaks
from propray.gold.reading import Roles
from propray.recipe.schema import Recipe
from propray.records import span_labels

_MOST_LABELS = 2000


def checked(recipe: Recipe, roles: Roles) -> Roles:
    """Refuses a split with nothing to learn or to score. A text that is scored is not also learned."""
    data, of_texts = recipe.data, recipe.task_info.labels_texts
    if of_texts:
        roles = without_leaks(roles)
    counts = {
        role: Counter(label for one in own for label in (one.classes if of_texts else span_labels(one)))
        for role, own in roles.items()
    }
    for role in sorted(roles, key=lambda role: role != "train"):
        if not (counts[role] if of_texts else any(record.spans for record in roles[role])):
            remedy = f"raise data.{role}_share"
            if role == "in_language" or (role == "train" and data.train_share == 1):
                remedy = "lower data.dev_share and data.test_share"
            raise DataError(
                f"{data.train}: splitting by {data.split_by} leaves no {'label' if of_texts else 'span'} in "
                f"{role} ({len(roles[role])} rows). Add gold, {remedy}, or name data.dev and data.test."
            )
    if recipe.task_info.finds_spans:
        return roles
    if "in_language" in counts and not counts["train"].keys() & counts["in_language"].keys():
        raise DataError(
            f"data.train has the labels {first_few(list(counts['train']))}, and data.in_language has "
            f"{first_few(list(counts['in_language']))}. Give both the same names."
        )
    taught = counts["train"] + counts.get("in_language", Counter())
    if len(taught) > _MOST_LABELS:
        raise DataError(
            f"{data.train} has {len(taught):,} distinct labels, and the limit is {_MOST_LABELS:,}. "
            "Check that label_column names the right column."
        )
    for role in (role for role in ("dev", "test") if role in roles):
        if unseen := [f"{label} ({count:,})" for label, count in counts[role].items() if label not in taught]:
            progress.warn(f"No training example has {first_few(unseen)}. In {role} those count as errors.")
        if absent := sorted(set(taught) - set(counts[role])):
            progress.warn(f"No example in {role} has {first_few(absent)}, so its scores say nothing of that.")
    if of_texts and len({frozenset(record.classes) for record in roles["dev"]}) == 1:
        raise DataError(
            f"Every row of dev is {', '.join(counts['dev'])}, so it cannot pick a model. "
            "Add gold, raise data.dev_share, or name data.dev yourself."
        )
    return roles
