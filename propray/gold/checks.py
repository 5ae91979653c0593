"""Checks that the labels in each gold split are fit for training and scoring."""

from collections import Counter

from propray import progress
from propray.errors import DataError, counted, first_few
from propray.gold.leaks import without_leaks
from propray.gold.reading import Roles
from propray.gold.splits import classes_in
from propray.metrics import scores_of
from propray.recipe.data import Data
from propray.recipe.schema import Recipe
from propray.records import span_labels

MAX_LABELS = 2000
_REPORTING_ORDER = ("train", "in_language", "dev", "test")


def checked(recipe: Recipe, roles: Roles) -> Roles:
    """Check the splits' labels, and return the splits to use.

    A split with nothing to learn or to score raises `DataError`, and labels that only some splits have give a
    warning. The texts of dev and test are first removed from the training splits.
    """
    data, labels_texts = recipe.data, recipe.task_info.labels_texts
    roles = without_leaks(roles, recipe)
    if recipe.task_info.scores_texts:
        return _with_varied_scores(roles, data)
    counts = {
        role: Counter(
            label for record in records for label in (record.classes if labels_texts else span_labels(record))
        )
        for role, records in roles.items()
    }
    for role in sorted(roles.keys() - (set() if data.train else {"train"}), key=_REPORTING_ORDER.index):
        if not (counts[role] if labels_texts else any(record.spans for record in roles[role])):
            remedy = f"raise data.{role}_share"
            if role == "in_language" or (role == "train" and data.train_share == 1):
                remedy = "lower data.dev_share and data.test_share"
            annotation = "label" if labels_texts else "span"
            raise DataError(
                f"{data.train}: splitting by {data.split_by} leaves no {annotation} in "
                f"{role} ({counted(len(roles[role]), 'row')}). Add gold, {remedy}, "
                "or name data.dev and data.test."
            )
    if recipe.task_info.finds_spans or not data.train or recipe.method.name == "from_examples":
        return roles
    if "in_language" in counts and not counts["train"].keys() & counts["in_language"].keys():
        raise DataError(
            f"data.train has the labels {first_few(list(counts['train']))}, and data.in_language has "
            f"{first_few(list(counts['in_language']))}. Give both the same names."
        )
    training_labels = counts["train"] + counts.get("in_language", Counter())
    if len(training_labels) > MAX_LABELS:
        raise DataError(
            f"{data.train} has {len(training_labels):,} distinct labels, and the limit is {MAX_LABELS:,}. "
            "Check that label_column names the right column."
        )
    for role in ("dev", "test"):
        if role not in roles:
            continue
        unseen = [
            f"{label} ({count:,})" for label, count in counts[role].items() if label not in training_labels
        ]
        if unseen and not recipe.method.teacher_keys:
            progress.warn(f"No training example has {first_few(unseen)}. In {role} those count as errors.")
        if absent := sorted(set(training_labels) - set(counts[role])):
            progress.warn(f"No example in {role} has {first_few(absent)}, so its scores say nothing of that.")
    if labels_texts and len({frozenset(record.classes) for record in roles.get("dev", ())}) == 1:
        raise DataError(
            f"Every row of dev is {', '.join(counts['dev'])}, so it cannot pick a model. "
            "Add gold, raise data.dev_share or set it to 0, or name data.dev yourself."
        )
    return roles


def _with_varied_scores(roles: Roles, data: Data) -> Roles:
    """Return the splits, unless one lacks two different scores and so has nothing to learn or to rank."""
    for role in sorted(roles.keys() - (set() if data.train else {"train"}), key=_REPORTING_ORDER.index):
        if len(values := set(scores_of(roles[role]))) > 1:
            continue
        found = f"all {len(roles[role]):,} have the score {min(values):g}" if values else "there are none"
        remedy = "Add rows with other scores"
        if role in ("dev", "test") and not getattr(data, role):
            remedy += f", or raise data.{role}_share or set it to 0"
        raise DataError(f"{getattr(data, role) or data.train}: of the rows for {role}, {found}. {remedy}.")
    return roles


def dev_can_pick(roles: Roles, coverage: float) -> bool:
    """Return whether there is a dev split, and it has at least `coverage` of the training classes."""
    if "dev" not in roles:
        return False
    training = [*roles["train"], *roles.get("in_language", ())]
    learned = {name for record in training for name in classes_in(record)}
    covered = learned & {name for record in roles["dev"] for name in classes_in(record)}
    if len(covered) >= coverage * len(learned):
        return True
    progress.warn(
        f"Dev has only {len(covered):,} of the {len(learned):,} classes, so it is scored but picks nothing."
    )
    return False
