"""Keeps texts that are scored, and their translations, out of the gold that is learned."""

from statistics import fmean

from propray import progress
from propray.gold.reading import Roles
from propray.records import Record

# Shorter texts, such as "Read more", come in any two sets by chance.
_FEWEST_WORDS_OF_A_COPY = 5
_AGREEMENT_OF_TRANSLATIONS = 0.98


def without_leaks(roles: Roles) -> Roles:
    return _without_scored_translations(_without_scored_texts(roles))


def _without_scored_texts(roles: Roles) -> Roles:
    def plain(record: Record) -> tuple[str, ...]:
        return tuple(record.text.casefold().split())

    scored = {plain(record) for role in ("dev", "test") for record in roles.get(role, ())}
    scored = {text for text in scored if len(text) >= _FEWEST_WORDS_OF_A_COPY}
    kept = dict(roles)
    for role in (role for role in ("train", "in_language") if role in roles):
        kept[role] = [record for record in roles[role] if plain(record) not in scored]
        if dropped := len(roles[role]) - len(kept[role]):
            progress.warn(
                f"{dropped:,} rows of {role} have the text of a dev or test row, and are not learned."
            )
    return kept


def _without_scored_translations(roles: Roles) -> Roles:
    """Two files may both number their rows from 0, so shared ids count only if their labels agree too."""
    scored = {record.doc_id: record for role in ("dev", "test") for record in roles.get(role, ())}
    kept = dict(roles)
    for role in (role for role in ("train", "in_language") if role in roles):
        agree = {
            one.id: set(one.classes) == set(twin.classes)
            for one in roles[role]
            if (twin := scored.get(one.doc_id)) and twin.lang != one.lang
        }
        if agree and fmean(agree.values()) >= _AGREEMENT_OF_TRANSLATIONS:
            kept[role] = [record for record in roles[role] if record.id not in agree]
            progress.warn(
                f"{len(agree):,} rows of {role} have the id of a dev or test row in another language. They "
                "are taken for its translations, and are not learned."
            )
    return kept
