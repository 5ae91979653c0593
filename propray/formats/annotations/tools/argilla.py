"""Reads Argilla's flat exports, which list each person's answer to a question under `QUESTION.responses`."""

import json
from collections import Counter
from typing import Any

from propray.formats.literals import as_list
from propray.formats.parsed_row import ParsedRow
from propray.recipe.data import Source

_ANSWERS = ".responses"


def read(row: dict[str, Any], source: Source) -> ParsedRow | None:
    questions = [name for name in row if name.endswith(_ANSWERS) and f"{name}.users" in row]
    if source.label_column:
        questions = [name for name in questions if source.label_column in (name, name.removesuffix(_ANSWERS))]
    if len(questions) != 1:
        return None
    (name,) = questions
    answers, users, statuses = (as_list(row.pop(name + end, None)) or [] for end in ("", ".users", ".status"))
    statuses = statuses or ["submitted"] * len(answers)
    submitted = [
        answer
        for answer, user, status in zip(answers, users, statuses, strict=False)
        if status == "submitted" and source.annotator in (None, str(user))
    ]
    notes = []
    if set(statuses) - {"submitted"}:
        notes.append("drafts and discarded answers are not read")
    votes = Counter(map(_vote, submitted))
    if len(votes) > 1:
        notes.append(
            "annotators disagree, and the commonest answer or else the last is read; see --annotator"
        )
    answer = max(reversed(submitted), key=lambda one: votes[_vote(one)], default=None)
    if isinstance(answer, list) and all(isinstance(item, dict) and "start" in item for item in answer):
        # An empty list is an answer of either kind, which the file's other rows settle.
        values = {**row, "spans": answer} | ({str(source.label_column): None} if source.label_column else {})
        return ParsedRow(values, tuple(notes), by_hand=True)
    column = str(source.label_column or name)
    return ParsedRow({**row, column: answer}, tuple(notes), by_hand=True, label_column=column)


def _vote(answer: Any) -> frozenset[str]:
    """Return what is the same for answers that list the same labels or spans in any order."""
    items = answer if isinstance(answer, list) else [answer]
    return frozenset(json.dumps(item, sort_keys=True, default=str) for item in items)
