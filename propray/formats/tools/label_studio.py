"""Label Studio's tasks, and its flat JSON-MIN and CSV exports with a row per annotation."""

import re
from collections.abc import Iterable, Mapping
from typing import Any
from xml.sax.saxutils import quoteattr

from propray.errors import DataError
from propray.formats.offsets import UNTYPED
from propray.formats.rows import find_column
from propray.formats.tools.reading import Reading, listed
from propray.recipe.data import Source
from propray.records import Record, is_classified

_SKIPPED = "the task was skipped or has no annotation, so it is not gold; predictions are not read"
_LIKE_REGIONS = re.compile(r"""\s*\[\s*\{.*["']start["']""", re.DOTALL)
_BOOKKEEPING = ("annotation_id", "annotator", "created_at", "updated_at", "lead_time")


def read_task(task: dict[str, Any], source: Source) -> Reading | None:
    if not isinstance(task.get("data"), dict) or find_column(task, source.text_column):
        return None
    values = {source.id_column: task.get("id"), **task["data"]}
    values = _set_aside(values, "spans")
    texts = [name for name, value in task["data"].items() if isinstance(value, str)]
    if source.text_column == "text" and len(texts) == 1:
        values["text"] = values.pop(texts[0])
    done = [
        own
        for own in task.get("annotations") or task.get("completions") or ()
        if not own.get("was_cancelled")
    ]
    if source.annotator:
        done = [own for own in done if source.annotator in _names(own.get("completed_by"))]
    field = source.label_column if isinstance(source.label_column, str) else None
    field = None if field and find_column(values, field) else field
    if not done:
        unlabelled = _set_aside(values, "label", "labels", "probs")
        return Reading(unlabelled | ({field: None} if field else {}), (_SKIPPED,))
    done.sort(
        key=lambda own: (
            bool(own.get("ground_truth")),
            str(own.get("updated_at") or own.get("created_at") or ""),
        )
    )
    results = [[item.get("value", {}) for item in own.get("result") or ()] for own in done]
    found = [_spans(result) for result in results]
    fields = [_choices(own, field) for own in done]
    choices = [[name for names in own.values() for name in names] for own in fields]
    marks = ([(s["start"], s["end"], s["label"]) for s in a] + b for a, b in zip(found, choices, strict=True))
    notes = []
    if len(set(map(frozenset, marks))) > 1:
        notes.append("annotators disagree, and the ground truth or else the latest is read; see --annotator")
    if task.get("meta") or any(not {"labels", "choices"} & set(value) for value in results[-1]):
        notes.append("meta, relations and other results that are neither spans nor choices are not read")
    if len(fields[-1]) > 1:
        notes.append(
            f"the choices of {' and '.join(sorted(fields[-1]))} are read as one set; see --label-column"
        )
    if choices[-1] or field:
        values = {**_set_aside(values, "label", "labels", "probs"), field or "labels": choices[-1]}
    return Reading({**values, "spans": found[-1]}, tuple(notes), by_hand=True)


def read_flat(row: dict[str, Any], source: Source) -> Reading | None:
    plain = {name: re.sub(r"[ -]", "_", name.strip().lower()) for name in row}
    row = {
        plain[name] if plain[name] in (*_BOOKKEEPING, "id") else name: value for name, value in row.items()
    }
    columns = {name: items for name, value in row.items() if _holds_regions(items := listed(value))}
    if not columns and not ("annotation_id" in row and "annotator" in row):
        return None
    for name, value in row.items():
        if (
            name not in columns
            and isinstance(value, str)
            and _LIKE_REGIONS.match(value)
            and not listed(value)
        ):
            raise DataError(f"the cell {name} is not valid JSON: {value[:60]!r}. Export it again.")
    values = _set_aside(
        {name: value for name, value in row.items() if name not in (*columns, *_BOOKKEEPING)}, "spans"
    )
    if not columns and row["annotation_id"] in (None, ""):
        return Reading(values, (_SKIPPED,), task=row.get("id"))
    spans = _spans(item for items in columns.values() for item in items or ())
    notes = (
        ()
        if columns or source.label_column or row.get("label")
        else ("an annotation without spans is read as nothing found; for choices, see --label-column",)
    )
    who, when = str(row.get("annotator")), str(row.get("updated_at") or "")
    return Reading({**values, "spans": spans}, notes, True, task=row.get("id"), annotator=who, rank=(when,))


def _choices(annotation: Mapping[str, Any], wanted: str | None) -> dict[str, list[str]]:
    """By the name of their field."""
    return {
        name: item["value"]["choices"]
        for item in annotation.get("result") or ()
        if "choices" in item.get("value", {})
        and (name := str(item.get("from_name"))).casefold() == (wanted or name).casefold()
    }


def _set_aside(data: dict[str, Any], *names: str) -> dict[str, Any]:
    """Annotations that came in with the task's data are nobody's work in this project."""
    return {f"input_{own}" if (own := name.strip().lower()) in names else name: v for name, v in data.items()}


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


def _names(person: Any) -> list[str]:
    return [str(person.get(key)) for key in ("id", "email")] if isinstance(person, dict) else [str(person)]


def to_row(record: Record, extras: dict[str, Any], predicted: bool) -> dict[str, Any]:
    """A model's spans are predictions, which Label Studio shows but does not count as done."""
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
    """The labelling configuration that the tasks fit. For whole texts, `choice` is `single` or `multiple`."""
    kind, option = ("Choice", f' choice="{choice}"') if choice else ("Label", "")
    tags = "".join(f"    <{kind} value={quoteattr(label)}/>\n" for label in labels)
    text = '<Text name="text" value="$text"/>'
    return f'<View>\n  <{kind}s name="label" toName="text"{option}>\n{tags}  </{kind}s>\n  {text}\n</View>\n'
