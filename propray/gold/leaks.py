"""Keeps dev and test texts, and their translations, out of the training gold."""

from statistics import fmean

from propray import progress
from propray.gold.reading import Roles
from propray.metrics import is_scored
from propray.recipe.tasks import SCORE
from propray.records import Record

# Shorter texts, such as "Read more", occur in any two sets by chance.
_MIN_WORDS_OF_A_COPY = 5
_MIN_LABEL_AGREEMENT = 0.98


def without_leaks(roles: Roles) -> Roles:
    """Return the splits without the training rows that copy or translate a dev or test row."""
    return _without_scored_translations(_without_scored_texts(roles))


def _without_scored_texts(roles: Roles) -> Roles:
    def folded_words(record: Record) -> tuple[str, ...]:
        return tuple(record.text.casefold().split())

    scored = {folded_words(record) for role in ("dev", "test") for record in roles.get(role, ())}
    scored = {text for text in scored if len(text) >= _MIN_WORDS_OF_A_COPY}
    filtered = dict(roles)
    for role in ("train", "in_language"):
        if role not in roles:
            continue
        filtered[role] = [record for record in roles[role] if folded_words(record) not in scored]
        if dropped := len(roles[role]) - len(filtered[role]):
            progress.warn(
                f"{dropped:,} rows of {role} have the text of a dev or test row, and are not learned."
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
                f"{len(labels_agree):,} rows of {role} have the id of a dev or test row in another language. "
                "They are taken for its translations, and are not learned."
            )
    return filtered
