"""Reads the gold, and keeps the rows that are labelled for the recipe's task."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from propray import formats, progress
from propray.errors import DataError, counted, first_few
from propray.formats.annotations.labels import check_not_joined, normalise_labels, unify_spelling
from propray.recipe.data import Source
from propray.recipe.schema import Recipe
from propray.records import Record, is_classified

Roles = dict[str, list[Record]]
"""A mapping from each role (`train`, `in_language`, `dev` or `test`) to its records."""


def read_roles(recipe: Recipe, sources: Mapping[str, Source]) -> Roles:
    """Read the source of each role, and return the rows that are labelled for the recipe's task."""
    if recipe.task_info.finds_spans:
        groups = [_read_span_gold(source, labelled=False) for source in sources.values()]
    elif recipe.task_info.reads_spans:
        groups = [_read_span_gold(source, labelled=True) for source in sources.values()]
    else:
        groups = [normalise_labels(formats.read_labelled(source), source) for source in sources.values()]
        multi_label = recipe.data.multi_label
        if multi_label == "auto":
            multi_label = any(len(record.classes) > 1 for group in groups for record in group)
            multi_label |= any(isinstance(source.label_column, list) for source in sources.values())
        groups = [
            _keep_labelled_texts(records, role, source, multi_label)
            for records, (role, source) in zip(groups, sources.items(), strict=True)
        ]
    return dict(zip(sources, unify_spelling(groups, recipe.data.train or "The gold"), strict=True))


def _read_span_gold(source: Source, labelled: bool) -> list[Record]:
    """Return the rows that are annotated with spans. If `labelled`, every span must have a label."""
    records = formats.read_labelled(source)
    annotated = [record for record in records if record.spans is not None]
    if not any(record.spans for record in annotated):
        has_text_labels = any(map(is_classified, records))
        hint = " For labels of whole texts, use the recipe `classification`." if has_text_labels else ""
        raise DataError(
            f"{source} holds no spans in its {counted(len(records), 'row')}. Gold rows look like "
            f'{{"text": "...", "spans": [{{"start": 0, "end": 5}}]}}, with [] where nothing was found.{hint}'
        )
    if len(annotated) < len(records):
        left_out = counted(
            len(records) - len(annotated), "row has no `spans` and is", "rows have no `spans` and are"
        )
        progress.warn(
            f"{source}: {left_out} left out. Write [] for a row that was annotated and holds nothing."
        )
    if labelled:
        _check_spans_have_labels(annotated, source)
    return annotated


def _check_spans_have_labels(records: Sequence[Record], source: Source) -> None:
    for record in records:
        for span in record.spans or ():
            if span.label is None:
                raise DataError(
                    f"{source}: the span {span.start}-{span.end} of {record.id!r} has no label. "
                    "A span classifier learns from labelled spans; for PTC, name the techniques' file."
                )


def _keep_labelled_texts(
    records: Sequence[Record], role: str, source: Source, multi_label: bool
) -> list[Record]:
    """Return the labelled rows, each with `labels` set if `multi_label`, and otherwise with `label`."""
    if not any(record.classes for record in records):
        columns = ", ".join(dict.fromkeys(name for record in records[:100] for name in record.columns))
        hint = f" Its other columns: {columns}." if columns else ""
        raise DataError(
            f"{source} holds no labels in its {counted(len(records), 'row')}. Call their column `label`, or "
            f"name it with --set data.{role}.label_column=NAME.{hint}"
        )
    check_not_joined(records, source, source.label_separator)
    labelled, empty_ids = [], []
    for record in records:
        classes, probs = record.classes, record.probs
        if len(classes) > 1 and not multi_label:
            raise DataError(f"{source}: the row {record.id!r} has several labels. Unset data.multi_label.")
        if not (is_classified(record) if multi_label else classes):
            empty_ids.append(record.id)
        elif multi_label:
            agrees = probs and set(classes) == {name for name, p in probs.items() if p >= 0.5}
            labelled.append(
                replace(record, label=None, labels=classes, probs=probs if agrees else None, spans=None)
            )
        else:
            # Probabilities that contradict the label came from a model that someone has since corrected.
            agrees = probs and probs.get(classes[0], 0) == max(probs.values())
            labelled.append(
                replace(record, label=classes[0], labels=None, probs=probs if agrees else None, spans=None)
            )
    if empty_ids:
        remedy = (
            "Write [] where no label applies"
            if multi_label
            else "If no label applies, write [] and set data.multi_label=true"
        )
        left_out = counted(
            len(empty_ids), "row has an empty label and is", "rows have an empty label and are"
        )
        progress.warn(f"{source}: {left_out} left out: {first_few(empty_ids)}. {remedy}.")
    return labelled
