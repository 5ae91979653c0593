"""An output of `tag` under one cut, with the keys that tie a sheet's rows to it.

A sheet holds all that an audit remembers. The strata are worked out again from the output's scores.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from propray.annotate.filtering.condition import Comparison, Condition, parse_condition
from propray.annotate.filtering.tagged_output import TaggedOutput
from propray.audit.design import Drawn, Scored, design_for
from propray.audit.question import Question, usual_cut
from propray.audit.sheet import SheetRow
from propray.errors import ConfigError, DataError
from propray.paths import AnyPath, to_path
from propray.records import ANSWERED_BY
from propray.store.files import digest

_KEY = re.compile(r"row-(\d+)-\w+")


class AuditedOutput:
    def __init__(self, path: AnyPath, keep: str | None) -> None:
        """Open the output and find its strata. Without `keep`, the cut is its own or the usual one."""
        self.path, self.output = path, TaggedOutput(path)
        self.models = list(map(to_path, self.output.models))
        view, predictions = self.output.view, self.output.predictions
        if self.output.has_dropped_rows and not (view.drops_rows or keep):
            raise ConfigError(f"{path} does not say by which cut it was filtered. Give that with --keep.")
        self.keep = keep or ("" if view.drops_rows else self._usual_cut())
        """The audited condition, which is empty if it is the output's own filter."""
        conditions = [parse_condition(self.keep, predictions)] if self.keep else list(view.conditions)
        if not self.keep and view.top_share and view.by:
            lowest = float(f"{self.output.threshold or 0:.7g}")
            conditions.insert(0, Condition(((Comparison(view.by, ">=", lowest),),)))
        self.question = Question.of(conditions, predictions)
        if any(one.kind == ANSWERED_BY for condition in conditions for one in condition.quantities):
            raise ConfigError(f"A cut by {ANSWERED_BY} says nothing of the text. Give another with --keep.")
        self.design = design_for(self.scored)
        rows = (
            [self.output.rows_fingerprint, self.question.condition] if self.keep else self.output.fingerprint
        )
        self.identity = digest(
            self.output.model, rows, self.design.sizes.tolist(), self.design.strata.tolist()
        )

    def scored(self) -> Iterator[Scored]:
        return (scored for _, scored in self._batches())

    def key_of(self, position: int) -> str:
        return f"row-{position}-{digest(self.identity, position)[:8]}"

    def has_key(self, key: str) -> bool:
        return key == self.key_of(_position_in(key))

    def positions_of(self, rows: Sequence[SheetRow]) -> list[int]:
        """Return where a sheet's rows are in the output, or refuse a sheet that is not of this audit."""
        strangers = [row for row in rows if not self.has_key(row.key)]
        if len(strangers) == len(rows) > 0:
            raise DataError(
                f"{rows[0].place}: the sheet was drawn from another output, or {self.path} has since been "
                "given other rows, another model or another filter. Name the output as it was, or draw a new "
                "sheet. The answers still serve as gold."
            )
        if strangers:
            raise DataError(
                f"{strangers[0].place}: its audit_row is not of this audit. Restore it, or delete the row."
            )
        return [_position_in(row.key) for row in rows]

    def locate(self, positions: Sequence[int]) -> dict[int, tuple[Drawn, frozenset[str]]]:
        """Return the bin of the row at each position, and the classes that the model gave it."""
        wanted, start, found = np.unique(np.array(positions, np.int64)), 0, {}
        for table, (scores, is_kept) in self._batches():
            rows = wanted[(wanted >= start) & (wanted < start + len(table))] - start
            column = self.question.label_column
            predicted = table[column].take(rows).to_pylist() if column else [None] * len(rows)
            bins = self.design.bins_of(scores[rows]).tolist()
            for row, bin_number, labels in zip(rows.tolist(), bins, predicted, strict=True):
                classes = frozenset([labels] if isinstance(labels, str) else labels or ())
                found[start + row] = Drawn(start + row, int(is_kept[row]), bin_number), classes
            start += len(table)
        return found

    def _batches(self) -> Iterator[tuple[pa.Table, Scored]]:
        condition = Condition(self.question.alternatives)
        for table, is_kept in self.output.scores():
            yield (
                table,
                Scored(self.question.scores(table), condition.passes(table) if self.keep else is_kept),
            )

    def _usual_cut(self) -> str:
        """Return the cut that an output without a filter is audited at."""
        predictions = self.output.predictions
        if question := usual_cut(predictions, (table for table, _ in self.output.scores())):
            return question.condition
        column, prediction = next(
            (item for item in predictions.items() if item[1].kind == "probs"), ("", None)
        )
        example = f"{column}.{prediction.labels[0]}>0.5" if prediction else f"{next(iter(predictions))}>=3"
        raise ConfigError(f"{self.path} has no filter to audit. Give one, as in --keep '{example}'.")


def _position_in(key: str) -> int:
    return int(match[1]) if (match := _KEY.fullmatch(key)) else -1
