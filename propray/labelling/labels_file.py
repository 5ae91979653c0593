"""Keeps a session's labels as ordinary gold, in JSON Lines or a table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from propray.errors import ConfigError, DataError
from propray.formats.annotations.labels import from_cell, unify_spelling
from propray.formats.files import discovery, jsonl
from propray.formats.files.writing import write_records
from propray.formats.literals import as_list
from propray.formats.parsing import parsed_rows
from propray.formats.rows import find_column, to_record
from propray.labelling.ranking import Labels
from propray.labelling.saving import HeldFile
from propray.recipe.data import Source
from propray.records import Record, is_classified
from propray.selection.candidates import text_key, with_new_ids

SUGGESTED = "suggested_label"
"""The column for what the model predicted before the row was labelled."""
_FORMATS = {".jsonl": "jsonl", ".csv": "csv", ".tsv": "csv"}


@dataclass(frozen=True)
class _Row:
    key: int
    record: Record
    as_read: Mapping[str, Any] | None = None
    """The values in the user's own file, which are written back as they were until the label changes."""

    @cached_property
    def line(self) -> bytes:
        implied = (("doc_id", self.record.id), ("offset", 0))
        values = self.as_read or dict(pair for pair in self.record.to_dict().items() if pair not in implied)
        return f"{jsonl.dumped(values)}\n".encode()

    @cached_property
    def suggested(self) -> Labels | None:
        try:
            fields = from_cell(self.record.columns.get(SUGGESTED), None)
        except (TypeError, ValueError, DataError):
            return None
        return (fields["label"],) if fields.get("label") else _tuple_or_none(fields.get("labels"))


class LabelsFile:
    """The rows of the file. Nothing changes in memory until the change is on disk."""

    def __init__(self, file: HeldFile) -> None:
        self.file, self.path = file, file.path
        if self.path.suffix.lower() not in _FORMATS:
            raise ConfigError(f"Labels are kept in a .jsonl, .csv or .tsv file. {self._remedy()}")
        self._format = _FORMATS[self.path.suffix.lower()]
        self.multi_label = False
        self._hold([])

    def _remedy(self) -> str:
        if not self.path.exists():
            return f"Name such a file in place of {self.path.name}."
        return (
            f"To start from {self.path}, run `propray convert {self.path} labels.jsonl` and name the result."
        )

    def _hold(self, rows: list[_Row]) -> None:
        self._rows = rows
        self._by_key = {row.key: row for row in rows if is_classified(row.record)}
        self.labels: dict[int, Labels] = {key: tuple(row.record.classes) for key, row in self._by_key.items()}
        """The labels of each text, in the order in which they were given."""

    @property
    def records(self) -> list[Record]:
        return [row.record for row in self._by_key.values()]

    @property
    def predictions(self) -> list[tuple[Labels, Labels]]:
        """The suggested and the true labels of the rows that were predicted before they were labelled."""
        rows = self._by_key.items()
        return [(row.suggested, self.labels[key]) for key, row in rows if row.suggested is not None]

    def create(self) -> None:
        """Write an empty file if there is none, so that a place that cannot be written shows at once."""
        if not self.path.exists():
            self._save([])

    def read_if_changed(self) -> bool:
        with self.file.reading_if_changed() as has_changed:
            if has_changed:
                self._hold(self._read() if self.path.exists() and self.path.stat().st_size else [])
                self.multi_label |= any(len(labels) != 1 for labels in self.labels.values())
        return has_changed

    def _read(self) -> list[_Row]:
        """Read the rows, and refuse a file that holds anything that writing it again would lose."""
        source, found, has_label_column = Source(path=[str(self.path)]), [], False
        (part,) = discovery.parts(source)
        for row, parsed, record in parsed_rows(part, source, labelled=True):
            if isinstance(record, str):
                raise DataError(f"{row.place}: {record}")
            values = row.values or {}
            column = find_column(values, "labels") or find_column(values, "label")
            is_from_tool = parsed.task is not None or parsed.asked or parsed.values != values
            if column and as_list(values[column]) == [] and not record.classes:
                # By itself, such a row looks like doccano's text without spans.
                is_from_tool, record = False, to_record(values, source, record.id, labelled=True)
            if is_from_tool or row.notes or row.item or record.spans or (record.probs and not record.classes):
                raise DataError(
                    f"{row.place} is not a plain row of a text and its label, and saving would change it. "
                    + self._remedy()
                )
            has_label_column |= bool(column)
            found.append((record, values))
        if found and not has_label_column:
            raise DataError(
                f"{self.path} has no column `label`. Name a new file, or if another column holds its labels, "
                f"run `propray convert {self.path} labels.jsonl --label-column NAME` and name the result."
            )
        (records,) = unify_spelling([[record for record, _ in found]], self.path)
        return [
            _Row(text_key(one.text), one, values) for one, (_, values) in zip(records, found, strict=True)
        ]

    def set(self, record: Record, labels: Labels | None, suggested: Labels | None) -> None:
        """Give the labels to every row with the record's text, or to a new row. None takes them away."""
        key = text_key(record.text)
        if not any(row.key == key for row in self._rows):
            (record,) = with_new_ids([record], {row.record.id for row in self._rows}, self.path.name)
            return self._save([*self._rows, self._changed(_Row(key, record), labels, suggested)])
        rows = []
        for row in self._rows:
            # A row that has columns of the user's own stays, with an empty label.
            if row.key != key or labels is not None or row.record.columns.keys() - {SUGGESTED}:
                was_labelled = is_classified(row.record)
                first_guess = row.suggested if was_labelled else suggested
                rows.append(self._changed(row, labels, first_guess) if row.key == key else row)
        self._save(rows)

    def rename(self, old: str, new: str) -> None:
        def renamed(labels: Labels | None) -> Labels | None:
            return labels and tuple(dict.fromkeys(new if name == old else name for name in labels))

        self._save(
            [
                self._changed(row, renamed(_labels_of(row.record)), renamed(row.suggested))
                if old in (*row.record.classes, *(row.suggested or ()))
                else row
                for row in self._rows
            ]
        )

    def _changed(self, row: _Row, labels: Labels | None, suggested: Labels | None) -> _Row:
        columns = dict(row.record.columns)
        if suggested is not None:
            columns[SUGGESTED] = list(suggested) if self.multi_label else "".join(suggested[:1])
        # Probabilities would be read as soft gold, and contradict the new label.
        return _Row(row.key, self._with_labels(replace(row.record, probs=None, columns=columns), labels))

    def _with_labels(self, record: Record, labels: Labels | None) -> Record:
        if self.multi_label:
            return replace(record, label=None, labels=labels)
        return replace(record, label=labels[0] if labels else None, labels=None)

    def _save(self, rows: list[_Row]) -> None:
        with self.file.replacing() as draft:
            if self._format == "jsonl":
                draft.write_bytes(b"".join(row.line for row in rows))
            elif rows:
                # A table has one column of labels, whichever way its rows were read.
                records = [
                    self._with_labels(record, _labels_of(record))
                    if (record.label if self.multi_label else record.labels) is not None
                    else record
                    for record in (row.record for row in rows)
                ]
                write_records(records, draft, self.path.name, self._format, predicted=False)
        self._hold(rows)


def _labels_of(record: Record) -> Labels | None:
    return tuple(record.classes) if is_classified(record) else None


def _tuple_or_none(labels: list[str] | None) -> Labels | None:
    return None if labels is None else tuple(labels)
