"""Matches predicted records with gold ones."""

from collections.abc import Sequence
from dataclasses import replace

from propray.errors import DataError
from propray.metrics.spans import Pair
from propray.records import Record, Span, is_classified


def pair(predicted: Sequence[Record], gold: Sequence[Record]) -> list[Pair]:
    """Return the predicted and the gold spans of each annotated gold text."""
    return [span_pair for _, _, span_pair in texts_and_pairs(predicted, gold)]


def texts_and_pairs(predicted: Sequence[Record], gold: Sequence[Record]) -> list[tuple[str, str, Pair]]:
    """Return (name, text, (predicted spans, gold spans)) for each annotated gold text.

    Rows are matched by id, or by position if only the ids differ. When the two sides are cut differently,
    such as sentences against articles, they are matched by document, with offsets from its start.
    """
    texts = {record.id: record.text for record in gold}
    by_row = all(record.id in texts for record in predicted)
    if not by_row and [record.text for record in predicted] == [record.text for record in gold]:
        row_pairs = zip(predicted, gold, strict=True)
        return [
            (reference.id, reference.text, (prediction.spans or (), reference.spans))
            for prediction, reference in row_pairs
            if reference.spans is not None
        ]
    if by_row:
        for record in predicted:
            _check_text(record, texts[record.id])

    def key_and_offset(record: Record) -> tuple[str, int]:
        return (record.id, 0) if by_row else (record.doc_id, record.offset)

    full_texts: dict[str, str] = {}
    for record in sorted(gold, key=lambda record: record.offset):
        key, shift = key_and_offset(record)
        full_texts[key] = full_texts.get(key, "")[:shift].ljust(shift) + record.text
    pairs: dict[str, tuple[list[Span], list[Span]]] = {
        key_and_offset(record)[0]: ([], []) for record in gold if record.spans is not None
    }
    for side, records in enumerate((predicted, gold)):
        for record in records:
            key, shift = key_and_offset(record)
            if key not in full_texts:
                raise DataError(
                    f"There is a prediction for {key!r}, which is not in the gold. "
                    "Check that both files are of the same split and use the same ids."
                )
            if key in pairs:
                pairs[key][side].extend(
                    Span(span.start + shift, span.end + shift, span.label) for span in record.spans or ()
                )
    return [(key, full_texts[key], span_pair) for key, span_pair in pairs.items()]


def pair_rows(predicted: Sequence[Record], gold: Sequence[Record]) -> list[tuple[Record, Record]]:
    """Return (prediction, gold row) for each labelled gold row. Other predictions are ignored.

    Predicted labels that differ from the gold's only in letter case get the gold's spelling.
    """
    same_order = [record.text for record in predicted] == [record.text for record in gold] and any(
        record.text for record in gold
    )
    by_id = {record.id: record for record in predicted}
    spelling = {label.casefold(): label for record in gold for label in record.classes}

    def gold_spelling(label: str) -> str:
        return spelling.get(label.casefold(), label)

    pairs = []
    for position, reference in enumerate(gold):
        prediction = predicted[position] if same_order else by_id.get(reference.id)
        if not is_classified(reference):
            continue
        if prediction is None or not is_classified(prediction):
            raise DataError(
                f"There is no predicted label for the gold row {reference.id!r}. "
                "Name the output of `propray tag` on the same file, with the same ids."
            )
        _check_text(prediction, reference.text)
        if any(gold_spelling(label) != label for label in (*prediction.classes, *(prediction.probs or ()))):
            probs = prediction.probs and {gold_spelling(label): p for label, p in prediction.probs.items()}
            prediction = replace(prediction, labels=list(map(gold_spelling, prediction.classes)), probs=probs)
        pairs.append((prediction, reference))
    return pairs


def _check_text(predicted: Record, text: str) -> None:
    # A submission file comes without its texts.
    if predicted.text and text and predicted.text != text:
        raise DataError(
            f"The predicted and the gold row {predicted.id!r} hold different texts. "
            "Tag the same file that you score against."
        )
