"""Measures how unsure a model is of a prediction, and picks varied rows among the least sure."""

from collections import Counter
from collections.abc import Sequence

from propray.records import Record

_MOST_ALIKE = 2


def labels_whole_text(record: Record) -> bool:
    return bool(record.probs) and "marginals" not in record.columns


def error_chances(record: Record) -> list[tuple[float, str]]:
    """The chance that each word is wrong, with the word. Output of `tag` tells only that of its spans."""
    if record.probs and labels_whole_text(record):
        shares = record.probs.values()
        return [(1 - max(shares) if record.label else sum(min(p, 1 - p) for p in shares), record.text)]
    if "marginals" not in record.columns:
        return [
            (1 - s.score, record.text[s.start : s.end]) for s in record.spans or () if s.score is not None
        ]
    return [
        (
            1 - max(1 - word["score"], *(word["probs"] or {"": word["score"]}).values()),
            record.text[word["start"] : word["end"]],
        )
        for word in record.columns["marginals"]
    ]


def pick_varied(candidates: Sequence[tuple[float, str, Record]], rows: int) -> list[Record]:
    """Rows from one document, or in doubt over the same words, go to the back after the first two."""
    seen: Counter[tuple[str, str]] = Counter()
    first, later = [], []
    for _, words, record in {item[2].text: item for item in candidates}.values():
        keys = [("words", words), ("document", record.doc_id)]
        if all(seen[key] < _MOST_ALIKE for key in keys):
            seen.update(keys)
            first.append(record)
        else:
            later.append(record)
    return [*first, *later][:rows]
