"""Readies an input row for a model, so that no prediction overwrites what the user gave."""

from dataclasses import dataclass, replace
from typing import Any

from propray.formats.rows import kept_name
from propray.records import FIELDS, Record


@dataclass(frozen=True)
class InputColumns:
    reads_spans: bool = False
    """Whether the model labels the spans that come with the row."""
    writes: frozenset[str] = frozenset()

    def __call__(self, record: Record | str) -> Record | str:
        """The record, or the reason why the model cannot take it."""
        if isinstance(record, str):
            return record
        if self.reads_spans and record.spans is None:
            return "the row has no `spans` to label. Name a run's chain/, or a tagger as the first --model."
        columns = dict(record.columns)
        given: dict[str, Any] = {name: columns.pop(name) for name in self.writes if name in columns}
        given |= {name: getattr(record, name) for name in self.writes if name in FIELDS and name != "spans"}
        if any(span.label for span in record.spans or ()):
            given["spans"] = [{"start": s.start, "end": s.end, "label": s.label} for s in record.spans or ()]
        kept = {kept_name(name, columns): given[name] for name in sorted(given) if given[name] is not None}
        return replace(record, columns=columns | kept) if kept else record
