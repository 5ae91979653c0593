"""Reads and writes Label Studio's tasks, and reads its flat JSON-MIN and CSV exports.

The flat exports have a row per annotation.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any
from xml.sax.saxutils import quoteattr

from propray.errors import DataError
from propray.formats.annotations.labels import taxonomy_labels
from propray.formats.annotations.offsets import UNTYPED
from propray.formats.literals import as_list
from propray.formats.parsed_row import ParsedRow
from propray.formats.rows import find_column
from propray.recipe.data import Source
from propray.records import Record, is_classified

_SKIPPED = "the task was skipped or has no annotation, so it is not gold; predictions are not read"
_LIKE_REGIONS = re.compile(r"""\s*\[\s*\{.*["']start["']""", re.DOTALL)
_FILE_ADDRESS = re.compile(r"(/data/(upload|local-files)/|(s3|gs|azure-blob)://).+|https?://\S+\.txt(\?\S*)?")
_BOOKKEEPING = ("annotation_id", "annotator", "created_at", "updated_at", "lead_time")


def read_task(task: dict[str, Any], source: Source) -> ParsedRow | None:
    is_named_by_path = source.text_column.startswith("data.") and "annotations" in task
    if not isinstance(task.get("data"), dict) or (
        find_column(task, source.text_column) and not is_named_by_path
    ):
        return None
    values = {source.id_column: task.get(source.id_column, task.get("id")), **task["data"]}
    if is_named_by_path and source.text_column in task:
        values.pop(source.text_column.removeprefix("data."), None)
        values[source.text_column] = task[source.text_column]
    values = _rename_as_input(values, "spans")
    texts = [name for name, value in task["data"].items() if isinstance(value, str)]
    if source.text_column == "text" and len(texts) == 1:
        values["text"] = values.pop(texts[0])
    _check_has_text(values, source)
    annotations = [
        annotation
        for annotation in task.get("annotations") or task.get("completions") or ()
        if not annotation.get("was_cancelled")
    ]
    if source.annotator:
        annotations = [
            annotation
            for annotation in annotations
            if source.annotator in _annotator_names(annotation.get("completed_by"))
        ]
    field = source.label_column if isinstance(source.label_column, str) else None
    field = None if field and find_column(values, field) else field
    if not annotations:
        unlabelled = _rename_as_input(values, "label", "labels", "probs")
        return ParsedRow(unlabelled | ({field: None} if field else {}), (_SKIPPED,))
    annotations.sort(
        key=lambda annotation: (
            bool(annotation.get("ground_truth")),
            str(annotation.get("updated_at") or annotation.get("created_at") or ""),
        )
    )
    results = [
        [item.get("value") or {} for item in annotation.get("result") or ()] for annotation in annotations
    ]
    span_lists = [_spans(result) for result in results]
    choices_by_field = [_choices(annotation, field) for annotation in annotations]
    choices = [[name for names in by_field.values() for name in names] for by_field in choices_by_field]
    answers = (
        [(span["start"], span["end"], span["label"]) for span in spans] + labels
        for spans, labels in zip(span_lists, choices, strict=True)
    )
    notes = []
    if len(set(map(frozenset, answers))) > 1:
        notes.append("annotators disagree, and the ground truth or else the latest is read; see --annotator")
    if task.get("meta"):
        notes.append("the task's meta is not read")
    for item in annotations[-1].get("result") or ():
        name = item.get("from_name")
        if "labels" not in (item.get("value") or {}) and str(name) not in choices_by_field[-1]:
            kind = item.get("type") or "result"
            notes.append(f"the {kind} of the field {name} is not read" if name else f"a {kind} is not read")
    if len(choices_by_field[-1]) > 1:
        notes.append(
            f"the choices of {' and '.join(sorted(choices_by_field[-1]))} are read as one set; "
            "see --label-column"
        )
    if choices[-1] or field:
        values = {**_rename_as_input(values, "label", "labels", "probs"), field or "labels": choices[-1]}
    if field and len(choices[-1]) == 1 and not isinstance(choices[-1][0], str):
        values[field] = choices[-1][0]
    return ParsedRow({**values, "spans": span_lists[-1]}, tuple(dict.fromkeys(notes)), by_hand=True)


def read_flat(row: dict[str, Any], source: Source) -> ParsedRow | None:
    normalised = {name: re.sub(r"[ -]", "_", name.strip().lower()) for name in row}
    row = {
        normalised[name] if normalised[name] in (*_BOOKKEEPING, "id") else name: value
        for name, value in row.items()
    }
    columns = {name: items for name, value in row.items() if _holds_regions(items := as_list(value))}
    if not columns and not ("annotation_id" in row and "annotator" in row):
        return None
    _check_has_text(row, source)
    for name, value in row.items():
        if (
            name not in columns
            and isinstance(value, str)
            and _LIKE_REGIONS.match(value)
            and not as_list(value)
        ):
            raise DataError(f"the cell {name} is not valid JSON: {value[:60]!r}. Export it again.")
    values = _rename_as_input(
        {name: value for name, value in row.items() if name not in (*columns, *_BOOKKEEPING)}, "spans"
    )
    if not columns and row["annotation_id"] in (None, ""):
        return ParsedRow(values, (_SKIPPED,), task=row.get("id"))
    spans = _spans(item for items in columns.values() for item in items or ())
    notes = (
        ()
        if columns or source.label_column or row.get("label")
        else ("an annotation without spans is read as nothing found; for choices, see --label-column",)
    )
    annotator, updated_at = str(row.get("annotator")), str(row.get("updated_at") or "")
    return ParsedRow(
        {**values, "spans": spans}, notes, True, task=row.get("id"), annotator=annotator, rank=(updated_at,)
    )


def _check_has_text(values: Mapping[str, Any], source: Source) -> None:
    text = values.get(find_column(values, source.text_column) or "")
    if isinstance(text, str) and _FILE_ADDRESS.fullmatch(text):
        raise DataError(
            f"the export holds the address {text[:80]!r} in place of the text, as Label Studio writes with "
            'valueType="url". Put the content of each file into its task.'
        )


def _choices(annotation: Mapping[str, Any], field: str | None) -> dict[str, list[Any]]:
    """Return the annotation's labels of the whole text by their field, or only those of `field` if it is set.

    A rating or a number is a label only if its field is asked for.
    """
    by_field: dict[str, list[Any]] = {}
    for item in annotation.get("result") or ():
        name, value = str(item.get("from_name")), item.get("value") or {}
        if name.casefold() != (field or name).casefold() or "start" in value:
            continue
        labels = [*(value.get("choices") or ()), *taxonomy_labels(value.get("taxonomy") or ())]
        labels += [value[key] for key in ("rating", "number") if field and value.get(key) is not None]
        if labels:
            by_field[name] = labels
    return by_field


def _rename_as_input(data: dict[str, Any], *names: str) -> dict[str, Any]:
    """Rename the columns in `names` to `input_NAME`.

    Annotations that were imported with the task's data are not the work of this project's annotators.
    """
    return {
        f"input_{key}" if (key := name.strip().lower()) in names else name: value
        for name, value in data.items()
    }


def _holds_regions(items: list[Any] | None) -> bool:
    regions = (item for item in items or () if isinstance(item, dict) and "start" in item)
    return any("labels" in region or "taxonomy" in region for region in regions)


def _spans(regions: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    spans = []
    for region in regions:
        if "startOffset" in region or ("taxonomy" in region and "start" in region):
            raise DataError("only the spans of a Labels tag on a Text tag can be read, and these are not.")
        edges = {key: region.get(key) for key in ("start", "end", "text")}
        spans += [
            {**edges, "label": label} for label in (region["labels"] or [None] if "labels" in region else ())
        ]
    return spans


def _annotator_names(person: Any) -> list[str]:
    return [str(person.get(key)) for key in ("id", "email")] if isinstance(person, dict) else [str(person)]


def to_row(record: Record, extras: dict[str, Any], predicted: bool) -> dict[str, Any]:
    """Convert a record to a task.

    A model's spans become predictions, which Label Studio shows but does not count as done.
    """
    task: dict[str, Any] = {"data": {"text": record.text, **extras}}
    result: list[dict[str, Any]]
    if record.spans is not None:
        result = [
            {
                "id": str(number),
                "type": "labels",
                "from_name": "label",
                "to_name": "text",
                "value": {
                    "start": span.start,
                    "end": span.end,
                    "text": record.text[span.start : span.end],
                    "labels": [span.label or UNTYPED],
                },
                **({} if span.score is None else {"score": span.score}),
            }
            for number, span in enumerate(record.spans)
        ]
    elif is_classified(record):
        choices = {"choices": list(record.classes)}
        result = [{"type": "choices", "from_name": "label", "to_name": "text", "value": choices}]
    else:
        return task
    kind, about = ("predictions", {"model_version": "propray"}) if predicted else ("annotations", {})
    return {**task, kind: [{**about, "result": result}]}


def interface(labels: Iterable[str], choice: str | None = None) -> str:
    """Return the XML labelling configuration that the tasks fit.

    To label whole texts, set `choice` to `single` or `multiple`.
    """
    kind, option = ("Choice", f' choice="{choice}"') if choice else ("Label", "")
    tags = "".join(f"    <{kind} value={quoteattr(label)}/>\n" for label in labels)
    text = '<Text name="text" value="$text"/>'
    return f'<View>\n  <{kind}s name="label" toName="text"{option}>\n{tags}  </{kind}s>\n  {text}\n</View>\n'
