"""Names the parts of a labelled row that look like annotation, but were not read."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from propray.formats.annotations.offsets import SPAN_KEYS
from propray.formats.literals import as_list
from propray.formats.rows import find_column
from propray.records import Record, has_spans_or_labels

_ANNOTATION_NAME = re.compile(
    r"(?<![a-z])(annotations?|entit(y|ies)|labels?|spans?|tags?|ner|cats|class(es)?|categor(y|ies)"
    r"|sentiment|intents?|topics?|target)(?![a-z])"
)
_OFFSETS = re.compile(r"""["'](start|begin)(_?(offset|char|pos|index))?["']: ?\d|\[[\[(]\d+, ?\d+""", re.I)


def unread_annotation_notes(values: Mapping[str, Any], record: Record) -> Iterator[str]:
    """Yield a note for each such column of the record, and for each unknown key of the spans in `values`."""
    spans = as_list(values.get(find_column(values, "spans") or "")) or []
    keys = {key for span in spans if isinstance(span, dict) for key in span if key.lower() not in SPAN_KEYS}
    yield from (f"a span's {key} is not read" for key in sorted(keys))
    is_annotated = has_spans_or_labels(record)
    for name, value in record.columns.items():
        # These names mark what a tool or a model was given, and a model's guess in a sheet for review.
        if value in (None, "", []) or (name.startswith(("input_", "suggested_")) and name in values):
            continue
        column = name.removeprefix("input_")
        if str(value)[:1] in "[{" and _OFFSETS.search(str(value)[:2000]) and column != "tokens":
            yield (
                f"the column {column} looks like annotated spans, but is not read; to use it, rewrite it as "
                '`spans`: [{"start": 0, "end": 5, "label": "X"}]'
            )
        elif not is_annotated and _ANNOTATION_NAME.search(column.lower()):
            yield f"the column {column} looks like annotation, but is not read; see --label-column"
