"""Matches predicted records with gold ones."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from propray.errors import DataError
from propray.metrics.spans import Pair
from propray.records import Record, Span, is_classified


def pair(predicted: Sequence[Record], gold: Sequence[Record]) -> list[Pair]:
    """Return the predicted and the gold spans of each annotated gold text."""
    return [span_pair for _, _, span_pair in texts_and_pairs(predicted, gold)]


def texts_and_pairs(predicted: Sequence[Record], gold: Sequence[Record]) -> list[tuple[str, str, Pair]]:
    """Return (name, text, (predicted spans, gold spans)) for each annotated gold text.

    Rows are matched by id, or by their texts if only the ids differ. When the two sides are cut differently,
    such as sentences against articles, they are matched by document, with offsets from its start.
    """
    texts = {record.id: record.text for record in gold}
    by_row = all(record.id in texts for record in predicted)
    is_ambiguous = len(texts) < len(gold)
    if (is_ambiguous or not by_row) and (matched := _matched_by_text(predicted, gold)):
        return [
            (reference.id, reference.text, (prediction.spans or (), reference.spans))
            for prediction, reference in zip(matched, gold, strict=True)
            if reference.spans is not None
        ]
    if by_row:
        for record in predicted:
            _check_text(record, texts[record.id])

    def key_and_offset(record: Record) -> tuple[str, int]:
        return (record.id, 0) if by_row else (record.doc_id, record.offset)

    full_texts: dict[str, str] = {}
    is_known: dict[str, bytearray] = {}
    for record in sorted(gold, key=lambda record: record.offset):
        key, shift = key_and_offset(record)
        text, known = full_texts.get(key, ""), is_known.setdefault(key, bytearray())
        _check_fits_document(record, key, shift, text, known, "gold")
        end = shift + len(record.text)
        full_texts[key] = text[:shift].ljust(shift) + record.text + text[end:]
        known.extend(bytes(max(0, end - len(known))))
        known[shift:end] = b"\1" * len(record.text)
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
            if side == 0:
                _check_fits_document(record, key, shift, full_texts[key], is_known[key], "predicted")
            if key in pairs:
                pairs[key][side].extend(
                    Span(span.start + shift, span.end + shift, span.label) for span in record.spans or ()
                )
    return [(key, full_texts[key], span_pair) for key, span_pair in pairs.items()]


def pair_rows(predicted: Sequence[Record], gold: Sequence[Record]) -> list[tuple[Record, Record]]:
    """Return (prediction, gold row) for each labelled gold row. Other predictions are ignored.

    Predicted labels that differ from the gold's only in letter case get the gold's spelling.
    """
    has_texts = any(record.text for record in gold)
    same_order = has_texts and [record.text for record in predicted] == [record.text for record in gold]
    texts = {record.id: record.text for record in predicted}
    has_same_ids = all(texts.get(record.id) == record.text for record in gold)
    matched = _matched_by_text(predicted, gold) if same_order or (has_texts and not has_same_ids) else None
    by_id = {record.id: record for record in predicted}
    spelling = {label.casefold(): label for record in gold for label in record.classes}

    def gold_spelling(label: str) -> str:
        return spelling.get(label.casefold(), label)

    pairs = []
    for position, reference in enumerate(gold):
        prediction = matched[position] if matched else by_id.get(reference.id)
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


def _matched_by_text(predicted: Sequence[Record], gold: Sequence[Record]) -> list[Record] | None:
    """Return the predictions in the gold's order if both sides hold the same texts, and otherwise None.

    A text that occurs several times is matched by its place in its document, or else in order.
    """
    if [record.text for record in predicted] == [record.text for record in gold]:
        return list(predicted)
    if not all(record.text for record in gold):
        return None
    for key in (attrgetter("text", "doc_id", "offset"), attrgetter("text")):
        if Counter(map(key, predicted)) == Counter(map(key, gold)):
            waiting = defaultdict(list)
            for record in reversed(predicted):
                waiting[key(record)].append(record)
            return [waiting[key(record)].pop() for record in gold]
    return None


def _check_fits_document(
    record: Record, name: str, shift: int, document: str, is_known: bytearray, side: str
) -> None:
    """Raise `DataError` if the gold has other characters where the record says that its text lies."""
    end = shift + len(record.text)
    if document[shift:end] != record.text and any(
        known and own != other
        for own, other, known in zip(record.text, document[shift:end], is_known[shift:end], strict=False)
    ):
        raise DataError(
            f"The {side} row {record.id!r} does not hold the text that the gold has at offset {shift} of "
            f"{name!r}. Tag the same file that you score against, and give its rows distinct ids."
        )


def _check_text(predicted: Record, text: str) -> None:
    # A submission file comes without its texts.
    if predicted.text and text and predicted.text != text:
        raise DataError(
            f"The predicted and the gold row {predicted.id!r} hold different texts. "
            "Tag the same file that you score against."
        )
