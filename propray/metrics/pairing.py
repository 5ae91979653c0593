"""Matches predicted records with gold ones."""

from collections.abc import Sequence

from propray.errors import DataError
from propray.metrics.spans import Pair
from propray.records import Record, Span


def pair(predicted: Sequence[Record], gold: Sequence[Record]) -> list[Pair]:
    """Predicted and gold spans for each annotated gold text; a text with no prediction has none.

    Rows are matched by id, or by position if only the ids differ. When the two sides are cut differently,
    such as sentences against articles, they are matched by document, with offsets from its start.
    """
    texts = {record.id: record.text for record in gold}
    by_row = all(record.id in texts for record in predicted)
    if not by_row and [record.text for record in predicted] == [record.text for record in gold]:
        both = zip(predicted, gold, strict=True)
        return [(ours.spans or (), theirs.spans) for ours, theirs in both if theirs.spans is not None]
    if by_row:
        for record in predicted:
            # A PTC prediction file comes without its texts.
            if record.text and record.text != texts[record.id]:
                raise DataError(
                    f"The predicted and the gold row {record.id!r} hold different texts. "
                    "Tag the same file that you score against."
                )

    def place(record: Record) -> tuple[str, int]:
        return (record.id, 0) if by_row else (record.doc_id, record.offset)

    known = {place(record)[0] for record in gold}
    pairs: dict[str, tuple[list[Span], list[Span]]] = {
        place(record)[0]: ([], []) for record in gold if record.spans is not None
    }
    for side, records in enumerate((predicted, gold)):
        for record in records:
            key, shift = place(record)
            if key not in known:
                raise DataError(
                    f"There is a prediction for {key!r}, which is not in the gold. "
                    "Check that both files are of the same split and use the same ids."
                )
            if key in pairs:
                pairs[key][side].extend(
                    Span(span.start + shift, span.end + shift, span.label) for span in record.spans or ()
                )
    return list(pairs.values())
