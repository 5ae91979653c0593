"""Matches predicted records with gold ones."""

from collections.abc import Sequence
from dataclasses import replace

from propray.errors import DataError
from propray.metrics.spans import Pair
from propray.records import Record, Span, is_classified


def pair(predicted: Sequence[Record], gold: Sequence[Record]) -> list[Pair]:
    return [both for _, _, both in texts_and_pairs(predicted, gold)]


def texts_and_pairs(predicted: Sequence[Record], gold: Sequence[Record]) -> list[tuple[str, str, Pair]]:
    """Each annotated gold text's name and text, with the predicted spans, if any, and the gold ones.

    Rows are matched by id, or by position if only the ids differ. When the two sides are cut differently,
    such as sentences against articles, they are matched by document, with offsets from its start.
    """
    texts = {record.id: record.text for record in gold}
    by_row = all(record.id in texts for record in predicted)
    if not by_row and [record.text for record in predicted] == [record.text for record in gold]:
        both = zip(predicted, gold, strict=True)
        return [
            (own.id, own.text, (ours.spans or (), own.spans)) for ours, own in both if own.spans is not None
        ]
    for record in predicted if by_row else ():
        _check_text(record, texts[record.id])

    def place(record: Record) -> tuple[str, int]:
        return (record.id, 0) if by_row else (record.doc_id, record.offset)

    wholes: dict[str, str] = {}
    for record in sorted(gold, key=lambda record: record.offset):
        key, shift = place(record)
        wholes[key] = wholes.get(key, "")[:shift].ljust(shift) + record.text
    pairs: dict[str, tuple[list[Span], list[Span]]] = {
        place(record)[0]: ([], []) for record in gold if record.spans is not None
    }
    for side, records in enumerate((predicted, gold)):
        for record in records:
            key, shift = place(record)
            if key not in wholes:
                raise DataError(
                    f"There is a prediction for {key!r}, which is not in the gold. "
                    "Check that both files are of the same split and use the same ids."
                )
            if key in pairs:
                pairs[key][side].extend(
                    Span(span.start + shift, span.end + shift, span.label) for span in record.spans or ()
                )
    return [(key, wholes[key], own) for key, own in pairs.items()]


def pair_rows(predicted: Sequence[Record], gold: Sequence[Record]) -> list[tuple[Record, Record]]:
    """Each labelled gold row with its prediction, in the gold's spelling. Other predictions are ignored."""
    same_order = [one.text for one in predicted] == [one.text for one in gold] and any(r.text for r in gold)
    by_id = {record.id: record for record in predicted}
    spelling = {label.casefold(): label for record in gold for label in record.classes}

    def spelt(label: str) -> str:
        return spelling.get(label.casefold(), label)

    pairs = []
    for position, wanted in enumerate(gold):
        found = predicted[position] if same_order else by_id.get(wanted.id)
        if not is_classified(wanted):
            continue
        if found is None or not is_classified(found):
            raise DataError(
                f"There is no predicted label for the gold row {wanted.id!r}. "
                "Name the output of `propray tag` on the same file, with the same ids."
            )
        _check_text(found, wanted.text)
        if any(spelt(label) != label for label in (*found.classes, *(found.probs or ()))):
            probs = found.probs and {spelt(label): p for label, p in found.probs.items()}
            found = replace(found, labels=list(map(spelt, found.classes)), probs=probs)
        pairs.append((found, wanted))
    return pairs


def _check_text(predicted: Record, text: str) -> None:
    # A submission file comes without its texts.
    if predicted.text and text and predicted.text != text:
        raise DataError(
            f"The predicted and the gold row {predicted.id!r} hold different texts. "
            "Tag the same file that you score against."
        )
