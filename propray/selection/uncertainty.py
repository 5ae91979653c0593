"""Measures how unsure a model is of a prediction, and picks varied rows among the least sure."""

from collections import Counter
from collections.abc import Sequence

from propray.records import Record

_MAX_ALIKE = 2


def labels_whole_text(record: Record) -> bool:
    """Return whether the record is a prediction for the whole text, and not for its words or spans."""
    return bool(record.probs) and "marginals" not in record.columns


def error_chances(record: Record) -> list[tuple[float, str]]:
    """Return the chance that each word is labelled wrongly, paired with the word.

    The output of `tag` has no word marginals, so it gives a pair for each span. A prediction for the whole
    text gives one pair.
    """
    if record.probs and labels_whole_text(record):
        probs = record.probs.values()
        return [(1 - max(probs) if record.label else sum(min(prob, 1 - prob) for prob in probs), record.text)]
    if "marginals" not in record.columns:
        return [
            (1 - span.score, record.text[span.start : span.end])
            for span in record.spans or ()
            if span.score is not None
        ]
    return [
        (
            1 - max(1 - word["score"], *(word["probs"] or {"": word["score"]}).values()),
            record.text[word["start"] : word["end"]],
        )
        for word in record.columns["marginals"] or ()
    ]


def pick_varied(candidates: Sequence[tuple[float, str, Record]], rows: int) -> list[Record]:
    """Return the first `rows` distinct texts among (priority, least certain words, record) candidates.

    Rows from one document, or with the same least certain words, go to the back after the first two.
    """
    seen: Counter[tuple[str, str]] = Counter()
    varied, repeats = [], []
    by_text = {record.text: (words, record) for _, words, record in candidates}
    for words, record in by_text.values():
        keys = [("words", words), ("document", record.doc_id)]
        if all(seen[key] < _MAX_ALIKE for key in keys):
            seen.update(keys)
            varied.append(record)
        else:
            repeats.append(record)
    return [*varied, *repeats][:rows]
