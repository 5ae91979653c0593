"""Writes records to a new file or folder, in another format."""

from typing import Any

from propray.api.inputs import Data, PathLike, source_of
from propray.errors import DataError
from propray.formats.files.overlap import check_not_an_input
from propray.formats.files.writing import format_for, save
from propray.formats.gold import read_with_locations
from propray.formats.notes import Notes
from propray.outputs.new import new_output
from propray.paths import to_path


def convert(input: Data, output: PathLike, to: str | None = None, **reading: Any) -> dict[str, Any]:
    """Write data to a new file in another format, and list in `notes` what that format cannot hold."""
    source, target = source_of(input, **reading), to_path(output)
    format, notes = format_for(target, to), Notes()
    with new_output(target) as draft:
        check_not_an_input(target, [source])
        records = [placed.record for placed in read_with_locations(source, notes)]
        if not records:
            raise DataError(f"{source} holds no rows.")
        scores = [span.score for record in records for span in record.spans or ()]
        predicted = any(score is not None for score in scores) or all(record.probs for record in records)
        losses = save(records, draft, format, predicted)
    if predicted and format in ("label-studio", "doccano", "prodigy"):
        losses.add("the labels have scores, so all are written as a model's, to be checked", records[0].id)
    return {
        "output": str(target),
        "format": format,
        "rows": len(records),
        "spans": len(scores),
        "notes": notes.to_list() + losses.to_list(),
    }
