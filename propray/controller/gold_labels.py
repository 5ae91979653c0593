"""Keeps the gold rows that are labelled for the recipe's task, and names what is odd about their labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from propray import formats, progress
from propray.errors import DataError
from propray.formats.labels import respelt, settled
from propray.recipe.data import Source
from propray.recipe.schema import Recipe
from propray.records import Record, is_classified, span_labels

Roles = dict[str, list[Record]]
_MOST_LABELS = 2000
# Shorter texts, such as "Read more", come in any two sets by chance.
_FEWEST_WORDS_OF_A_COPY = 5
_AGREEMENT_OF_TRANSLATIONS = 0.98


def read(recipe: Recipe, sources: Mapping[str, Source]) -> Roles:
    if recipe.task == "tagging":
        return {role: _with_spans(source, labelled=False) for role, source in sources.items()}
    if recipe.task == "span_classification":
        groups = [_with_spans(source, labelled=True) for source in sources.values()]
    else:
        groups = [settled(formats.read_labelled(source), source) for source in sources.values()]
        several = recipe.data.multi_label
        if several == "auto":
            several = any(len(record.classes) > 1 for group in groups for record in group)
            several |= any(isinstance(source.label_column, list) for source in sources.values())
        groups = [_with_labels(*both, several) for both in zip(groups, sources.values(), strict=True)]
    return dict(zip(sources, respelt(groups, recipe.data.train), strict=True))


def checked(recipe: Recipe, roles: Roles) -> Roles:
    """Refuses a split with nothing to learn or to score. A text that is scored is not also learned."""
    data, of_texts = recipe.data, recipe.task == "text_classification"
    if of_texts:
        roles = _without_scored_translations(_without_scored_texts(roles))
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
    if recipe.task == "tagging":
        return roles
    if "in_language" in counts and not counts["train"].keys() & counts["in_language"].keys():
        raise DataError(
            f"data.train has the labels {_some(list(counts['train']))}, and data.in_language has "
            f"{_some(list(counts['in_language']))}. Give both the same names."
        )
    taught = counts["train"] + counts.get("in_language", Counter())
    if len(taught) > _MOST_LABELS:
        raise DataError(
            f"{data.train} has {len(taught):,} distinct labels, and the limit is {_MOST_LABELS:,}. "
            "Check that label_column names the right column."
        )
    for role in (role for role in ("dev", "test") if role in roles):
        if unseen := [f"{label} ({count:,})" for label, count in counts[role].items() if label not in taught]:
            progress.warn(f"No training example has {_some(unseen)}. In {role} those count as errors.")
        if absent := sorted(set(taught) - set(counts[role])):
            progress.warn(f"No example in {role} has {_some(absent)}, so its scores say nothing of that.")
    if of_texts and len({frozenset(record.classes) for record in roles["dev"]}) == 1:
        raise DataError(
            f"Every row of dev is {', '.join(counts['dev'])}, so it cannot pick a model. "
            "Add gold, raise data.dev_share, or name data.dev yourself."
        )
    return roles


def _with_spans(source: Source, labelled: bool) -> list[Record]:
    records = formats.read_labelled(source)
    annotated = [record for record in records if record.spans is not None]
    if not any(record.spans for record in annotated):
        hint = " For labels of whole texts, use the recipe `classification`." * any(
            map(is_classified, records)
        )
        raise DataError(
            f"{source} holds no spans ({len(records)} rows). Gold rows look like "
            f'{{"text": "...", "spans": [{{"start": 0, "end": 5}}]}}, with [] where nothing was found.{hint}'
        )
    if len(annotated) < len(records):
        progress.warn(
            f"{source}: {len(records) - len(annotated):,} rows have no `spans` and are left out. "
            "Write [] for a row that was annotated and holds nothing."
        )
    for record in annotated if labelled else ():
        for span in (span for span in record.spans or () if span.label is None):
            raise DataError(
                f"{source}: the span {span.start}-{span.end} of {record.id!r} has no label. "
                "A span classifier learns from labelled spans; for PTC, name the techniques' file."
            )
    return annotated


def _with_labels(records: Sequence[Record], source: Source, several: bool) -> list[Record]:
    """Each with `labels` if there may be `several`, and otherwise with `label`."""
    if not any(record.classes for record in records):
        columns = ", ".join(dict.fromkeys(name for record in records[:100] for name in record.columns))
        raise DataError(
            f"{source} holds no labels ({len(records)} rows). Call their column `label`, or name it with "
            f"label_column beside the path{f'; there are {columns}' if columns else ''}."
        )
    kept, empty = [], []
    for record in records:
        classes, probs = record.classes, record.probs
        if len(classes) > 1 and not several:
            raise DataError(f"{source}: the row {record.id!r} has several labels. Unset data.multi_label.")
        if not (is_classified(record) if several else classes):
            empty.append(record.id)
        elif several:
            fits = probs and set(classes) == {name for name, p in probs.items() if p >= 0.5}
            kept.append(
                replace(record, label=None, labels=classes, probs=probs if fits else None, spans=None)
            )
        else:
            # Probabilities that contradict the label are a model's, which someone has corrected.
            fits = probs and probs.get(classes[0], 0) == max(probs.values())
            kept.append(
                replace(record, label=classes[0], labels=None, probs=probs if fits else None, spans=None)
            )
    if empty:
        remedy = (
            "Write [] where no label applies" if several else "If no label applies, set data.multi_label=true"
        )
        progress.warn(
            f"{source}: {len(empty):,} rows have an empty label and are left out: {_some(empty)}. {remedy}."
        )
    names = {label for record in kept for label in record.classes}
    for mark in "" if source.label_separator or several else "|;#,":
        if joined := [
            name for name in names if mark in name and names & set(map(str.strip, name.split(mark)))
        ]:
            raise DataError(
                f"{source}: {joined[0]!r} looks like several labels. If it is, set label_separator: '{mark}' "
                "beside the path; if not, set label_separator to a character that no label has."
            )
    return kept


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


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + f" and {len(names) - 5:,} more" * (len(names) > 5)
