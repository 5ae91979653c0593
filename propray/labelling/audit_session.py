"""A session that fills in an audit's sheet, in the sheet's own order and with no model."""

import json
import shlex
from collections.abc import Mapping, Sequence

from propray import progress
from propray.audit.sheet import KEEP, LABELS, NO, NO_LABEL, YES, check_sheet_name, read_sheet, write_sheet
from propray.errors import DataError
from propray.formats.annotations.labels import label_key
from propray.formats.literals import as_list
from propray.labelling.ranking import Labels
from propray.labelling.saving import HeldFile
from propray.labelling.session import Json, Session


class AuditSession(Session):
    def __init__(self, file: HeldFile) -> None:
        super().__init__(file)
        check_sheet_name(file.path)
        self._skipped: list[str] = []
        self._answers: dict[str, Labels] = {}
        self._read_if_changed()

    @property
    def multi_label(self) -> bool:
        return self._sheet.answer_column == LABELS

    @property
    def classes(self) -> Mapping[str, str]:
        choices = (YES, NO) if self._sheet.answer_column == KEEP else self._sheet.choices
        return {name: "" for name in choices if (name,) != self.no_label}

    @property
    def no_label(self) -> Labels | None:
        return None if self._sheet.answer_column == KEEP else () if self.multi_label else (NO_LABEL,)

    @property
    def answers(self) -> Mapping[str, Labels]:
        return self._answers

    @property
    def skipped(self) -> Sequence[str]:
        return self._skipped

    def _read_if_changed(self) -> None:
        with self.file.reading_if_changed() as has_changed:
            if not has_changed:
                return
            self._sheet = read_sheet(self.file.path)
            if not self.classes:
                raise DataError(
                    f"{self.file.path} does not say which answers there are. Keep the column audit_choices "
                    "that `propray audit draw` wrote."
                )
            self._texts = {row.key: row.text for row in self._sheet.rows}
            self._answers = {row.key: self._labels_in(row.answer) for row in self._sheet.rows if row.answer}

    def _labels_in(self, cell: str) -> Labels:
        names = as_list(cell) if self.multi_label else None
        spellings = {label_key(name): name for name in self.classes}
        return tuple(
            spellings.get(label_key(str(name)), str(name)) for name in ([cell] if names is None else names)
        )

    def _text_of(self, key: str) -> str | None:
        return self._texts.get(key)

    def _save(self, key: str, labels: Labels | None) -> None:
        cell = (
            ""
            if labels is None
            else json.dumps(labels, ensure_ascii=False)
            if self.multi_label
            else labels[0]
        )
        sheet = self._sheet.with_answers({key: cell})
        with self.file.replacing() as draft:
            write_sheet(sheet, draft)
        self._sheet = sheet
        self._answers.pop(key, None)
        if labels is not None:
            self._answers[key] = labels

    def _save_skipped(self, keys: list[str]) -> None:
        self._skipped = keys

    def _next_key(self) -> str | None:
        passed = {*self._answers, *self._skipped}
        return next((key for key in self._texts if key not in passed), None)

    def _own_state(self) -> Json:
        sheet = shlex.quote(progress.short_path(str(self.file.path)))
        return {
            "audit": {"question": self._sheet.question, "rows": len(self._texts)},
            "command": f"propray audit score TAGGED {sheet}",
        }
