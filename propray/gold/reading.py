"""Keeps the gold rows that are labelled for the recipe's task."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from propray import formats, progress
from propray.errors import DataError, first_few
from propray.formats.labels import normalise_labels, unify_spelling
from propray.gold.problems import joined
from propray.recipe.data import Source
from propray.recipe.schema import Recipe
from propray.records import Record, is_classified

Roles = dict[str, list[Record]]


def read_roles(recipe: Recipe, sources: Mapping[str, Source]) -> Roles:
    if recipe.task_info.finds_spans:
        return {role: _with_spans(source, labelled=False) for role, source in sources.items()}
    if recipe.task_info.reads_spans:
        groups = [_with_spans(source, labelled=True) for source in sources.values()]
    else:
        groups = [normalise_labels(formats.read_labelled(source), source) for source in sources.values()]
        several = recipe.data.multi_label
        if several == "auto":
            several = any(len(record.classes) > 1 for group in groups for record in group)
            several |= any(isinstance(source.label_column, list) for source in sources.values())
        groups = [
            _with_labels(own, *named, several) for own, named in zip(groups, sources.items(), strict=True)
        ]
    return dict(zip(sources, unify_spelling(groups, recipe.data.train), strict=True))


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


def _with_labels(records: Sequence[Record], role: str, source: Source, several: bool) -> list[Record]:
    """Each with `labels` if there may be `several`, and otherwise with `label`."""
    if not any(record.classes for record in records):
        columns = ", ".join(dict.fromkeys(name for record in records[:100] for name in record.columns))
        raise DataError(
            f"{source} holds no labels ({len(records)} rows). Call their column `label`, or name it with "
            f"--set data.{role}.label_column=NAME.{f' Its other columns: {columns}.' * bool(columns)}"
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
            f"{source}: {len(empty):,} rows have an empty label and are left out: "
            f"{first_few(empty)}. {remedy}."
        )
    for label, mark in () if source.label_separator or several else joined(kept):
        raise DataError(
            f"{source}: {label!r} looks like several labels. If it is, set label_separator: '{mark}' "
            "beside the path; if not, set label_separator to a character that no label has."
        )
    return kept
