"""Keeps dev and test texts, and their translations, out of the training gold."""

from collections.abc import Callable, Collection
from statistics import fmean

from propray import progress
from propray.errors import counted
from propray.gold.reading import Roles
from propray.metrics import is_scored
from propray.recipe.schema import Recipe
from propray.recipe.tasks import SCORE
from propray.records import Record
from propray.text.near_copies import copy_key

_MIN_WORDS_OF_A_COPY_IN_FORMAT_1 = 5
_MIN_LABEL_AGREEMENT = 0.98


def without_leaks(roles: Roles, recipe: Recipe) -> Roles:
    """Return the splits without the training rows that copy or translate a dev or test row.

    The splits that a user names for a task on spans stay as they are, since benchmarks define theirs so.
    """
    scored_roles, task = ["dev", "test"], recipe.task_info
    if task.labels_texts or task.scores_texts:
        key = _copy_key_of_format_1 if recipe.format == 1 else copy_key
        return _without_scored_translations(_without_scored_texts(roles, scored_roles, key))
    if recipe.format == 1 or recipe.data.split_by == "span":
        return roles
    split_off = [role for role in scored_roles if not getattr(recipe.data, role)]
    if recipe.data.pick_on_test and "dev" in split_off:
        split_off.remove("dev")
    return _without_scored_texts(roles, [*split_off, "test"] if recipe.data.folds else split_off, copy_key)


def _copy_key_of_format_1(text: str) -> str:
    words = text.casefold().split()
    return " ".join(words) if len(words) >= _MIN_WORDS_OF_A_COPY_IN_FORMAT_1 else ""


def _without_scored_texts(roles: Roles, scored_roles: Collection[str], key: Callable[[str], str]) -> Roles:
    scored = {key(record.text) for role in scored_roles for record in roles.get(role, ())} - {""}
    filtered = dict(roles)
    for role in ("train", "in_language"):
        if role not in roles:
            continue
        filtered[role] = [record for record in roles[role] if key(record.text) not in scored]
        if dropped := len(roles[role]) - len(filtered[role]):
            progress.warn(
                f"{counted(dropped, 'row is', 'rows are')} left out of {role} for having the text of a "
                "dev or test row."
            )
    return filtered


def _answer(record: Record) -> float | set[str]:
    return record.columns[SCORE] if is_scored(record) else set(record.classes)


def _without_scored_translations(roles: Roles) -> Roles:
    """Drop the training rows that have the document id of a dev or test row in another language.

    Two files may both number their rows from 0, so shared ids count only if nearly all their labels agree.
    """
    scored = {record.doc_id: record for role in ("dev", "test") for record in roles.get(role, ())}
    filtered = dict(roles)
    for role in ("train", "in_language"):
        if role not in roles:
            continue
        labels_agree = {
            record.id: _answer(record) == _answer(twin)
            for record in roles[role]
            if (twin := scored.get(record.doc_id)) and twin.lang != record.lang
        }
        if labels_agree and fmean(labels_agree.values()) >= _MIN_LABEL_AGREEMENT:
            filtered[role] = [record for record in roles[role] if record.id not in labels_agree]
            progress.warn(
                f"{counted(len(labels_agree), 'row is', 'rows are')} left out of {role} as a likely "
                "translation, with the id of a dev or test row in another language."
            )
    return filtered
