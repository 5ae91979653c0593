"""Readies an input row for a model, so that no prediction overwrites what the user gave."""

from dataclasses import dataclass, replace
from typing import Any

from propray.formats.rows import renamed_input_column
from propray.records import FIELDS, Record


@dataclass(frozen=True)
class InputColumns:
    """A step that copies or moves the input columns that a model would overwrite to `input_NAME`."""

    reads_spans: bool = False
    """Whether the model labels the spans that come with the row."""
    writes: frozenset[str] = frozenset()
    """The names of the fields and columns that the model writes."""

    def __call__(self, record: Record | str) -> Record | str:
        """Return the prepared record, or the reason why the model cannot take it."""
        if isinstance(record, str):
            return record
        if self.reads_spans and record.spans is None:
            return "the row has no `spans` to label. Name a run's chain/, or a tagger as the first --model."
        if not record.columns and record.label is record.labels is record.probs is record.spans is None:
            return record
        columns = dict(record.columns)
        originals: dict[str, Any] = {
            name: columns.pop(name) for name in record.columns if self.overwrites(name)
        }
        originals |= {
            name: getattr(record, name) for name in self.writes if name in FIELDS and name != "spans"
        }
        if any(span.label for span in record.spans or ()):
            originals["spans"] = [
                {"start": span.start, "end": span.end, "label": span.label} for span in record.spans or ()
            ]
        renamed = {
            renamed_input_column(name, columns): originals[name]
            for name in sorted(originals)
            if originals[name] is not None
        }
        return replace(record, columns=columns | renamed) if renamed else record

    def overwrites(self, name: str) -> bool:
        """Return whether the model writes this column, or may as a column `probs.LABEL`."""
        stem = name.partition(".")[0]
        return name in self.writes or (stem.endswith("probs") and stem in self.writes)
