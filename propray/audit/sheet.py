"""Reads and writes an audit's sheet: rows to answer, with nothing that shows what the model said.

Beside `id`, `text` and the corpus's own columns, a sheet has these:

- `label`, `labels` or `keep` takes the answer: one label, a JSON list of labels, or `yes` or `no`.
- `audit_row` ties the row to its audit. Rows are matched by it alone, since spreadsheets rewrite ids.
- `audit_question` and `audit_choices` say, in the first row, what is asked and which answers there are.
- `audit_cut` is the audited condition, unless that is the output's own filter.
- `audit_notes` says, in the first row, how many rows were drawn, and which were left out as training text.
- `answered_by` names the model that answered, in a sheet that a model filled in.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from propray.errors import ConfigError, DataError
from propray.formats.files import discovery
from propray.formats.files.writing import format_for, save
from propray.formats.literals import as_list
from propray.formats.parsing import parsed
from propray.formats.rows import find_column, renamed_input_column
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.records import Record

LABEL, LABELS, KEEP = ANSWER_COLUMNS = ("label", "labels", "keep")
YES, NO = "yes", "no"
NO_LABEL = "none"
"""The answer for a row to which none of the model's labels applies."""
_KEY, _QUESTION, _CHOICES, _ANSWERED_BY = "audit_row", "audit_question", "audit_choices", "answered_by"
_CUT, _NOTES = "audit_cut", "audit_notes"
_OWN_COLUMNS = ("id", "text", *ANSWER_COLUMNS, _KEY, _QUESTION, _CHOICES, _CUT, _NOTES, _ANSWERED_BY)
_MAX_LEFT_OUT = 2500
"""A spreadsheet's cell holds no more positions."""
_SUFFIXES = (".csv", ".tsv", ".xlsx")


@dataclass(frozen=True)
class SheetRow:
    key: str
    id: str
    text: str
    answer: str = ""
    """The answer's cell as it was typed. It is empty while the row is unanswered."""
    answered_by: str = ""
    columns: Mapping[str, Any] = field(default_factory=dict)
    """The corpus's own columns, and any that the reader of the sheet has added."""
    place: str = field(default="", compare=False)
    """The file and line that the row was read from."""


@dataclass(frozen=True)
class Sheet:
    answer_column: str
    """One of `ANSWER_COLUMNS`."""
    question: str
    choices: Sequence[str]
    rows: Sequence[SheetRow]
    cut: str = ""
    drawn: int = 0
    """The number of rows that were drawn, which is more than the sheet has if some have been deleted."""
    left_out: Sequence[int] = ()
    """The positions in the output of the rows that were passed over because the model was trained on them."""

    def with_answers(self, answers: Mapping[str, str]) -> "Sheet":
        """Return the sheet with a person's answers, given by the rows' keys. An empty one clears its cell."""
        rows = [
            replace(row, answer=answers[row.key], answered_by="") if row.key in answers else row
            for row in self.rows
        ]
        return replace(self, rows=rows)


def check_sheet_name(path: AnyPath) -> None:
    if not path.name.lower().endswith(_SUFFIXES):
        raise ConfigError(f"Cannot write a sheet as {path}. End its name in .csv, .tsv or .xlsx.")


def write_sheet(sheet: Sheet, path: AnyPath) -> None:
    """Write the sheet atomically, in the format that the path's suffix names."""
    check_sheet_name(path)
    has_model_answers = any(row.answered_by for row in sheet.rows)
    instructions = {_QUESTION: sheet.question, _CHOICES: json.dumps(list(sheet.choices), ensure_ascii=False)}
    instructions[_NOTES] = json.dumps(
        {"drawn": sheet.drawn, "left_out": list(sheet.left_out[:_MAX_LEFT_OUT])}
    )
    records: list[Record] = []
    for row in sheet.rows:
        columns = {sheet.answer_column: row.answer, _KEY: row.key, **({} if records else instructions)}
        if sheet.cut:
            columns[_CUT] = sheet.cut
        if has_model_answers:
            columns[_ANSWERED_BY] = row.answered_by
        for name, value in row.columns.items():
            is_taken = name.strip().lower() in (*_OWN_COLUMNS, "spans")
            columns[renamed_input_column(name, row.columns) if is_taken else name] = value
        records.append(Record(row.id, row.text, columns=columns))
    save(records, path, format_for(path), predicted=False)


def read_sheet(path: AnyPath) -> Sheet:
    """Read a sheet, whose rows and columns may have been moved, added to or saved in another format."""
    source = Source(path=[str(path)])
    rows, instructions, answer_columns = [], dict[str, str](), set()
    for part in discovery.parts(source):
        for row, record in parsed(part, source, labelled=False):
            if row.values is None:
                raise DataError(f"{row.place}: {record}")
            others = dict(row.values)
            own = {name: others.pop(found) for name in _OWN_COLUMNS if (found := find_column(others, name))}
            cells = {name: _as_text(value) for name, value in own.items()}
            if not any(cells.values()):
                continue
            if not cells.get(_KEY):
                raise DataError(
                    f"{row.place} has no {_KEY}, so it is no row of an audit. Name a sheet that "
                    "`propray audit draw` wrote, with that column as it was."
                )
            present = [name for name in ANSWER_COLUMNS if name in cells]
            answer_columns.update(present)
            instructions |= {
                name: cells[name] for name in (_QUESTION, _CHOICES, _CUT, _NOTES) if cells.get(name)
            }
            answer, answered_by = "".join(cells[name] for name in present), cells.get(_ANSWERED_BY, "")
            key, row_id, text = cells[_KEY].strip(), cells.get("id", ""), cells.get("text", "")
            rows.append(SheetRow(key, row_id, text, answer.strip(), answered_by, others, row.place))
    if not rows:
        raise DataError(f"{path} has no rows. Name a sheet that `propray audit draw` wrote.")
    if len(answer_columns) != 1:
        raise DataError(
            f"{path} needs one column of answers, `{LABEL}`, `{LABELS}` or `{KEEP}`, and has "
            f"{len(answer_columns) or 'none'}. Keep the one that `propray audit draw` wrote."
        )
    choices = as_list(instructions.get(_CHOICES)) or []
    question, cut = (instructions.get(name, "") for name in (_QUESTION, _CUT))
    return Sheet(
        answer_columns.pop(), question, choices, rows, cut, *_read_notes(instructions.get(_NOTES), path)
    )


def _read_notes(cell: str | None, path: AnyPath) -> tuple[int, list[int]]:
    try:
        notes: Any = json.loads(cell) if cell else {"drawn": 0, "left_out": []}
        return int(notes["drawn"]), list(map(int, notes["left_out"]))
    except (ValueError, TypeError, KeyError):
        raise DataError(f"{path}: the cell in {_NOTES} has been changed. Restore it, or empty it.") from None


def _as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
