"""Writes records in any format that people import from, and says what that format cannot hold."""

import functools
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from propray import paths
from propray.errors import ConfigError, suggest
from propray.formats.annotations import brat, conll_writing
from propray.formats.annotations.tools import doccano, label_studio, prodigy
from propray.formats.files import jsonl, parquet, tables, workbooks
from propray.formats.notes import Notes
from propray.formats.shared_tasks import submissions
from propray.paths import AnyPath
from propray.records import Record
from propray.store.files import atomic_write

ToRow = Callable[[Record, dict[str, Any], bool], dict[str, Any]]
_SUFFIXES = {
    **dict.fromkeys((".jsonl", ".jsonl.gz", ".ndjson"), "jsonl"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".conll", ".iob", ".bio"), "conll"),
    **dict.fromkeys((".labels", ".out"), "ptc"),
    ".json": "json",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}
SUFFIXES = tuple(_SUFFIXES)


@dataclass(frozen=True)
class Writer:
    """The function that writes a format, and what that format can hold."""

    write: Callable[[Iterable[Record], Path, str, Notes], None]
    """The function that takes the records, a draft path, the draft's final name and notes of losses.

    It may iterate over the records more than once.
    """
    holds_columns: bool = True
    holds_scores: bool = True
    is_folder: bool = False


def _for_tool(to_row: ToRow, dump: Any, reserved: Sequence[str], predicted: bool) -> Callable[..., None]:
    """Build the write function for a labelling tool, which needs the `reserved` column names itself."""

    def write(records: Iterable[Record], draft: Path, name: str, losses: Notes) -> None:
        def rows() -> Iterator[dict[str, Any]]:
            for record in records:
                converted_keys = ("text", "spans", *(("label", "labels") if record.spans is None else ()))
                extras = {key: value for key, value in record.to_dict().items() if key not in converted_keys}
                for key in set(reserved) & set(extras):
                    extras[f"input_{key}"] = extras.pop(key)
                    losses.add(
                        f"the tool needs the name {key}, so that column is called input_{key}", record.id
                    )
                if any(span.probs for span in record.spans or ()):
                    losses.add("the tool does not use the spans' probs", record.id)
                yield to_row(record, extras, predicted)

        dump(rows(), draft, name)

    return write


def _for_json(dump: Any) -> Callable[..., None]:
    return lambda records, draft, name, _: dump((record.to_dict() for record in records), draft, name)


def writers(predicted: bool = False) -> dict[str, Writer]:
    """Return the writers by format name.

    `predicted` marks the spans as a model's, for the tools that tell those from people's.
    """
    tool = functools.partial(_for_tool, predicted=predicted)
    return {
        "jsonl": Writer(_for_json(jsonl.write_lines)),
        "json": Writer(_for_json(jsonl.write_array)),
        "parquet": Writer(parquet.write),
        "csv": Writer(tables.write),
        "xlsx": Writer(workbooks.write),
        "conll": Writer(conll_writing.write, holds_columns=False, holds_scores=False),
        "label-studio": Writer(tool(label_studio.to_row, jsonl.write_array, ())),
        "doccano": Writer(tool(doccano.to_row, jsonl.write_lines, ("label", "entities")), holds_scores=False),
        "prodigy": Writer(tool(prodigy.to_row, jsonl.write_lines, ("answer", "tokens"))),
        "brat": Writer(brat.write, holds_columns=False, holds_scores=False, is_folder=True),
        **dict.fromkeys(("ptc", "nlp4if"), Writer(submissions.write_propaganda)),
        "jigsaw": Writer(submissions.write_jigsaw),
    }


def format_for(output: AnyPath, requested: str | None = None) -> str:
    """Return the requested format, or else the one that the output's suffix implies."""
    if requested and requested not in writers():
        raise ConfigError(f"Cannot write the format {requested}. {suggest(requested, writers())}")
    format = requested or next(
        (name for suffix, name in _SUFFIXES.items() if output.name.lower().endswith(suffix)), None
    )
    if format is None:
        raise ConfigError(f"Cannot write {output}. End its name in {', '.join(_SUFFIXES)}, or give --to.")
    return format


def write_records(records: Iterable[Record], draft: Path, name: str, format: str, predicted: bool) -> Notes:
    """Write the records to `draft`, and return what the format could not hold.

    `draft` is a file to write, or for brat an empty folder.
    """
    writer, losses = writers(predicted)[format], Notes()
    if not (writer.holds_columns and writer.holds_scores):
        for record in records:
            if not writer.holds_columns:
                for key in _extra_columns(record):
                    losses.add(f"{format} cannot hold the column {key}", record.id)
            if not writer.holds_scores and any(
                span.score is not None or span.probs for span in record.spans or ()
            ):
                losses.add(f"{format} cannot hold the spans' scores", record.id)
    writer.write(records, draft, name, losses)
    return losses


def _extra_columns(record: Record) -> list[str]:
    implied = {"id": record.id, "text": record.text, "doc_id": record.id, "offset": 0}
    return [
        key
        for key, value in record.to_dict().items()
        if key != "spans" and value not in (None, implied.get(key))
    ]


def save(records: Iterable[Record], output: AnyPath, format: str, predicted: bool) -> Notes:
    """Write the records to `output`, and return what the format could not hold.

    `records` may be iterated over more than once.
    """
    if not writers()[format].is_folder:
        with atomic_write(output) as draft:
            return write_records(records, draft, output.name, format, predicted)
    with tempfile.TemporaryDirectory(prefix="propray-") as scratch:
        losses = write_records(records, Path(scratch), output.name, format, predicted)
        paths.copy_tree(Path(scratch), output)
    return losses
