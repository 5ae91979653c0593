"""Draws more rows for an audit's sheet."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from propray.audit.audited import AuditedOutput
from propray.audit.design import Drawn, draw
from propray.audit.sheet import Sheet, SheetRow
from propray.errors import DataError
from propray.models.training_texts import hash_of
from propray.records import Record, from_table

_MAX_PASSES = 6
"""The most times that rows which the model was trained on are replaced by others."""


def with_more_rows(
    audited: AuditedOutput, sheet: Sheet | None, rows: int, seed: int, trained_on: Collection[int]
) -> Sheet:
    """Return the sheet, or a new one, with up to `rows` more rows, whose hashes are not in `trained_on`."""
    question = audited.question
    sheet = sheet or Sheet(question.answer_column, "", (), (), audited.keep)
    positions = audited.positions_of(sheet.rows)
    located = audited.locate([*positions, *sheet.left_out]) if positions else {}
    earlier, left_out = ([located[one][0] for one in group] for group in (set(positions), sheet.left_out))
    added: dict[Drawn, Record] = {}
    for _ in range(_MAX_PASSES):
        taken = [*earlier, *added]
        drawn = draw(
            audited.scored, audited.design, rows - len(added), question.emphasis, seed, taken, left_out
        )
        for row, record in zip(drawn, _records_at(audited, drawn), strict=True):
            if hash_of(record.text) in trained_on:
                left_out.append(row)
            else:
                added[row] = record
        if not drawn or len(added) == rows:
            break
    if not (added or earlier):
        cause = "The model was trained on all the rows that were drawn" if left_out else "It has no rows"
        raise DataError(f"Cannot audit {audited.path}. {cause}. Tag other text, and audit that.")
    new_rows = [_sheet_row(audited, row, record) for row, record in added.items()]
    order = np.random.default_rng([seed, len(earlier)]).permutation(len(new_rows))
    return replace(
        sheet,
        question=question.wording,
        choices=question.choices,
        rows=[*sheet.rows, *(new_rows[index] for index in order)],
        drawn=max(sheet.drawn, len(earlier)) + len(added),
        left_out=[row.position for row in left_out],
    )


def _records_at(audited: AuditedOutput, rows: list[Drawn]) -> list[Record]:
    tables = audited.output.rows([row.position for row in rows]) if rows else ()
    return [record for table, _ in tables for record in from_table(table)]


def _sheet_row(audited: AuditedOutput, row: Drawn, record: Record) -> SheetRow:
    hidden = audited.output.predictions
    columns = {name: value for name, value in record.columns.items() if name not in hidden}
    language = {"lang": record.lang} if record.lang else {}
    return SheetRow(audited.key_of(row.position), record.id, record.text, columns=language | columns)
