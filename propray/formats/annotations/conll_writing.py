"""Writes CoNLL."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from propray.formats.annotations.conll_lines import DOCUMENT
from propray.formats.annotations.offsets import UNTYPED
from propray.formats.annotations.token_tags import joined
from propray.formats.notes import Notes
from propray.records import Record, Span


def write(records: Iterable[Record], draft: Path, name: str, losses: Notes) -> None:
    """Write the records with IOB2 tags. Tokens are split at white space and at the spans' edges."""
    document = None
    with draft.open("w", encoding="utf-8", newline="\n") as file:
        for record in records:
            if record.spans is None or not record.text.strip() or DOCUMENT.search(record.text):
                losses.add(
                    "CoNLL cannot hold a row that is blank, not annotated or a document marker", record.id
                )
                continue
            if document not in (None, record.doc_id) or record.doc_id != record.id:
                if document != record.doc_id:
                    file.write("-DOCSTART-\tO\n\n")
                document = record.doc_id
            pairs = list(_tagged_tokens(record, _non_overlapping_spans(record, losses)))
            if joined([token for token, _ in pairs]) != record.text:
                losses.add("CoNLL does not hold what lies between tokens, so the spacing changes", record.id)
            file.write("".join(f"{token}\t{tag}\n" for token, tag in pairs) + "\n")


def _non_overlapping_spans(record: Record, losses: Notes) -> list[Span]:
    disjoint: list[Span] = []
    is_marked = bytearray(len(record.text))
    for span in sorted(record.spans or (), key=lambda span: span.start - span.end):
        if not record.text[span.start : span.end].strip():
            losses.add("CoNLL cannot hold a span of white space", record.id)
        elif any(is_marked[span.start : span.end]):
            losses.add("CoNLL cannot hold overlapping spans, so the longer one is kept", record.id)
        else:
            disjoint.append(span)
            is_marked[span.start : span.end] = b"\1" * (span.end - span.start)
    return sorted(disjoint, key=lambda span: span.start)


def _tagged_tokens(record: Record, spans: Sequence[Span]) -> Iterator[tuple[str, str]]:
    edges = [0, *(edge for span in spans for edge in (span.start, span.end)), len(record.text)]
    for number, (start, end) in enumerate(pairwise(edges)):
        label = " ".join((spans[number // 2].label or UNTYPED).split()) if number % 2 else None
        for index, token in enumerate(record.text[start:end].split()):
            yield token, f"{'I' if index else 'B'}-{label}" if label else "O"
