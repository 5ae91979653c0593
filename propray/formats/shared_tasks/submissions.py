"""Writes the files that the shared tasks' official scorers take."""

import csv
from collections.abc import Iterable
from pathlib import Path

from propray.errors import DataError
from propray.formats.files.tables import is_formula
from propray.formats.notes import Notes
from propray.formats.shared_tasks import nlp4if
from propray.metrics.labels import named_positive, rank_of
from propray.records import Record, is_classified


def write_propaganda(records: Iterable[Record], draft: Path, name: str, losses: Notes) -> None:
    """Write a PTC or NLP4IF submission.

    It has a line per span, with the span's label if it has one, or a line per labelled sentence.
    """
    with draft.open("w", encoding="utf-8", newline="") as file:
        for record in records:
            if record.spans is None or (is_classified(record) and ":" in record.id):
                file.write(nlp4if.to_line(record))
                continue
            if not record.doc_id.isdecimal():
                raise DataError(f"{record.doc_id!r} is not an article's number. Tag the task's own articles.")
            for span in record.spans:
                label = [" ".join(span.label.split())] if span.label else []
                print(
                    record.doc_id,
                    *label,
                    record.offset + span.start,
                    record.offset + span.end,
                    sep="\t",
                    file=file,
                )


def write_jigsaw(records: Iterable[Record], draft: Path, name: str, losses: Notes) -> None:
    """Write a Jigsaw submission: each row's id and its score for the toxic class."""
    with draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["id", "toxic"])
        for record in records:
            probs = record.probs or {}
            if ("toxic" not in probs and len(probs) != 2) or is_formula(record.id):
                raise DataError(
                    f"The row {record.id!r} needs a plain id and the probabilities of two classes. "
                    "Name the output of `propray tag` on the task's test file."
                )
            positive = "toxic" if "toxic" in probs else named_positive(probs) or list(probs)[-1]
            writer.writerow([record.id, rank_of(record, positive)])
