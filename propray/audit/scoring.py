"""Turns an audit's answered sheets into its figures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from propray.audit.answers import read_answer
from propray.audit.audited import AuditedOutput
from propray.audit.cuts import rows_to_settle, widest_cut
from propray.audit.design import DROPPED, KEPT, Drawn
from propray.audit.intervals import Answers
from propray.audit.sheet import KEEP, YES, Sheet, SheetRow
from propray.errors import DataError

_OTHER_CUTS = (0.25, 0.5, 0.75, 1.25, 1.5, 3)
"""The sizes of the other cuts that are shown, as multiples of the audited one's."""
_MIN_ANSWERS_SHOWN = 5


class Judged(NamedTuple):
    row: SheetRow
    place: Drawn
    predicted: frozenset[str]
    is_yes: bool


def judged_rows(audited: AuditedOutput, sheets: Sequence[Sheet]) -> tuple[list[Judged], list[Drawn], int]:
    """Return the answered rows, the rows that were left out as training text, and the number unanswered."""
    question, left_out = audited.question, {position for sheet in sheets for position in sheet.left_out}
    rows = [
        pair for sheet in sheets for pair in zip(audited.positions_of(sheet.rows), sheet.rows, strict=True)
    ]
    answers: dict[int, tuple[SheetRow, frozenset[str]]] = {}
    for position, row in (pair for pair in rows if pair[1].answer):
        first, answer = answers.setdefault(position, (row, read_answer(row, question)))
        if answer != read_answer(row, question):
            raise DataError(f"{first.place} and {row.place} give one text different answers. Correct one.")
    if not answers:
        raise DataError(f"No row has an answer. Fill in the sheet's column `{question.answer_column}`.")
    located, judged = audited.locate([*answers, *left_out]), []
    for position, (row, answer) in answers.items():
        place, predicted = located[position]
        if question.answer_column == KEEP:
            is_yes = YES in answer
        else:
            is_yes = answer == predicted if question.measures_accuracy else question.is_wanted(answer)
        judged.append(Judged(row, place, predicted, is_yes))
    deleted = sum(max(0, sheet.drawn - len({row.key for row in sheet.rows})) for sheet in sheets)
    unanswered = len(dict(rows)) - len(answers) + deleted
    return judged, [located[position][0] for position in left_out - answers.keys()], unanswered


def figures_of(
    audited: AuditedOutput, judged: Sequence[Judged], left_out: Sequence[Drawn], min_precision: float | None
) -> dict[str, Any]:
    question = audited.question
    design = replace(audited.design, sizes=audited.design.sizes - audited.design.count(left_out))
    answers = Answers(
        design,
        design.count([one.place for one in judged]),
        design.count([one.place for one in judged if one.is_yes]),
    )

    def of_cut(condition: str, bins: np.ndarray) -> dict[str, Any]:
        part = answers.within(bins)
        return {
            "keep": condition,
            "kept": part.rows,
            "coverage": part.rows / int(design.sizes.sum()),
            "precision": part.share()._asdict(),
            "recall": None if question.measures_accuracy else answers.recall(bins)._asdict(),
        }

    def from_edge(edge: int) -> dict[str, Any]:
        return of_cut(question.cut_at(design.edges[edge]), design.from_edge(edge))

    own, share = of_cut(question.condition, design.side(KEPT)), answers.within().share()._asdict()
    others = [one for one in map(from_edge, _other_edges(answers)) if one["kept"] != own["kept"]]
    edge = widest_cut(answers, min_precision) if min_precision else None
    more_rows, expects_cut = (
        rows_to_settle(answers, min_precision) if min_precision and edge is None else (None, None)
    )
    return {
        "rows": int(design.sizes.sum()),
        **own,
        "accuracy": own["precision"] if question.measures_accuracy else None,
        "share": None if question.measures_accuracy else share,
        "answered": len(judged),
        "answered_by": dict(Counter(one.row.answered_by for one in judged if one.row.answered_by)),
        "trained_on": len(left_out),
        "min_precision": min_precision,
        "cut": None if edge is None else question.cut_at(design.edges[edge]),
        "at_cut": None if edge is None else from_edge(edge),
        "more_rows": more_rows,
        "expects_cut": expects_cut,
        "other_cuts": others,
        "strata": _strata(answers),
    }


def _other_edges(answers: Answers) -> list[int]:
    """Return the edges of some narrower and wider cuts, the narrowest first."""
    sizes, answered = (one.sum(0)[:0:-1].cumsum()[::-1] for one in (answers.design.sizes, answers.answered))
    kept = answers.design.sizes[KEPT].sum()
    edges = {int(np.abs(sizes - factor * kept).argmin()) for factor in _OTHER_CUTS if len(sizes)}
    return sorted((edge for edge in edges if answered[edge] >= _MIN_ANSWERS_SHOWN), reverse=True)


def _strata(answers: Answers) -> list[dict[str, Any]]:
    """Return the strata's counts, from the highest scores down."""
    design, strata = answers.design, []
    for side in (KEPT, DROPPED):
        part = answers.within(design.side(side))
        for rows, answered, yes in (
            np.column_stack([part.sizes, part.answered, part.yes]).astype(int).tolist()
        ):
            strata += (
                [{"is_kept": side == KEPT, "rows": rows, "answered": answered, "yes": yes}] if rows else []
            )
    return strata
