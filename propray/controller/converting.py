"""Writes records to a new file or folder, in another format."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from propray import paths
from propray.controller.outputs import check_new
from propray.errors import DataError
from propray.formats.gold import read_placed
from propray.formats.notes import Notes
from propray.formats.writing import format_for, write_records, writers
from propray.paths import Place
from propray.recipe.data import Source
from propray.records import Record
from propray.store.files import committing


def convert(source: Source, output: Place, to: str | None) -> dict[str, Any]:
    format, notes = format_for(output, to), Notes()
    check_new(output)
    records = [item.record for item in read_placed(source, notes)]
    if not records:
        raise DataError(f"{source} holds no rows.")
    scores = [span.score for record in records for span in record.spans or ()]
    predicted = any(score is not None for score in scores) or all(record.probs for record in records)
    losses = save(records, output, format, predicted)
    if predicted and format in ("label-studio", "prodigy"):
        losses.add("the labels have scores, so all are written as a model's, to be checked", records[0].id)
    return {
        "output": str(output),
        "format": format,
        "rows": len(records),
        "spans": len(scores),
        "notes": notes.to_list() + losses.to_list(),
    }


def save(records: Iterable[Record], output: Place, format: str, predicted: bool) -> Notes:
    """Gives what the format could not hold. `records` may be walked more than once."""
    if not writers()[format].is_folder:
        with committing(output) as draft:
            return write_records(records, draft, output.name, format, predicted)
    with tempfile.TemporaryDirectory(prefix="propray-") as scratch:
        losses = write_records(records, Path(scratch), output.name, format, predicted)
        paths.copy_tree(Path(scratch), output)
    return losses
