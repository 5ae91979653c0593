"""Reads a part's raw rows and parses them into records."""

import tarfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote

from propray import paths
from propray.errors import DataError
from propray.formats.annotations import brat, conll, tools
from propray.formats.annotations.tools.tokens import with_class_names
from propray.formats.files import archives, hub, jsonl, parquet, tables, texts, workbooks
from propray.formats.files.causes import cause_of_failure, other_kind, with_encoding_advice
from propray.formats.files.compression import DAMAGE, head
from propray.formats.files.discovery import Part
from propray.formats.nested import dotted_columns, with_values_at
from propray.formats.parsed_row import ParsedRow
from propray.formats.rows import Row, find_column, to_record
from propray.formats.shared_tasks import nlp4if, ptc
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.recipe.values import Format
from propray.records import Record

READERS: dict[Format, Callable[[AnyPath, Source], Iterator[Row]]] = {
    "jsonl": jsonl.read,
    "parquet": parquet.read,
    "arrow": parquet.read_arrow,
    "csv": tables.read,
    "xlsx": workbooks.read,
    "conll": conll.read,
    "brat": brat.read,
    "text": texts.read,
    "lines": texts.read_lines,
    "tar": archives.read,
    "ptc": ptc.read,
    "nlp4if": nlp4if.read,
}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def parsed(
    part: Part, source: Source, *, labelled: bool, spans_only: bool = False, rows: Iterable[Row] | None = None
) -> Iterator[tuple[Row, Record | str]]:
    """Yield each of the part's rows with its record, or with the reason why it has none.

    `labelled` reads the annotations. With `spans_only` too, the whole text's labels only pass through.
    """
    return (
        (row, record)
        for row, _, record in parsed_rows(part, source, labelled=labelled, spans_only=spans_only, rows=rows)
    )


def parsed_rows(
    part: Part, source: Source, *, labelled: bool, spans_only: bool = False, rows: Iterable[Row] | None = None
) -> Iterator[tuple[Row, ParsedRow, Record | str]]:
    """Yield what `parsed` does, with each row's `ParsedRow` between the row and its record."""
    if rows is None and part.format == "datasets":
        rows = hub.read(part.path, part.shard, source)

    def true_cause() -> str | None:
        is_file = part.format != "datasets" and part.size
        if not is_file:
            return None
        return other_kind(head(paths.to_path(part.path), encoding=source.encoding), part.format)

    partition, dotted = partition_columns(part), dotted_columns(source)

    try:
        for count, row in enumerate(rows or READERS[part.format](paths.to_path(part.path), source)):
            if row.values is None:
                cause = None if count else true_cause()
                row.problem = with_encoding_advice(cause or str(row.problem), source)
            elif partition or dotted:
                _add_columns(row, partition, dotted)
            yield row, *_parse(row, part, source, labelled, spans_only)
    except DataError as error:
        message = f"{part.path}: {cause}" if (cause := true_cause()) else str(error)
        raise DataError(with_encoding_advice(message, source)) from None
    except (*DAMAGE, UnicodeError, OverflowError, tarfile.TarError) as error:
        message = cause_of_failure(paths.to_path(part.path), part.format, error)
        raise DataError(with_encoding_advice(message, source)) from None


def partition_columns(part: Part) -> dict[str, str | None]:
    """Return the columns that folders such as `source=web/` hold, as Hive, Spark and pandas write them."""
    pairs = (folder.partition("=") for folder in part.name.split("/")[:-1])
    return {
        unquote(name): None if value == _NULL_PARTITION else unquote(value)
        for name, equals, value in pairs
        if name and equals
    }


def _add_columns(row: Row, partition: dict[str, Any], dotted: list[str]) -> None:
    """Give the row the columns of its folders that it lacks, and those that the source names by a path."""
    values = row.values or {}
    lacking = {name: value for name, value in partition.items() if find_column(values, name) is None}
    row.values = with_values_at({**values, **lacking}, dotted)
    row.features = row.features and with_values_at(row.features, dotted)


def _parse(
    row: Row, part: Part, source: Source, labelled: bool, spans_only: bool
) -> tuple[ParsedRow, Record | str]:
    if row.values is None:
        return ParsedRow({}), str(row.problem)
    number = row.item or row.line
    name = part.name.removesuffix(".ann") if number is None else f"{part.name}:{number}"
    values = row.values
    if row.features and (labelled or source.text_column not in values):
        values = with_class_names(values, row.features)
        label_column = find_column(
            values, source.label_column if isinstance(source.label_column, str) else "label"
        )
        if (
            labelled
            and not spans_only
            and label_column
            and isinstance(number := values[label_column], int)
            and label_column in row.features
        ):
            # `datasets` gives -1 to a row without a label.
            label = with_class_names(number, row.features[label_column], True)
            values[label_column] = None if label == -1 and "names" in row.features[label_column] else label
    try:
        try:
            parsed_row = tools.read_row(values, source, labelled)
        except (AttributeError, KeyError, TypeError):
            raise DataError(
                "the row looks like a labelling tool's, but is not as that tool writes it."
            ) from None
        if row.features and not labelled:
            # Columns that only pass through keep their class numbers.
            passed = (
                key
                for key in row.values
                if key in parsed_row.values and parsed_row.values[key] is values[key]
            )
            parsed_row.values = {**parsed_row.values, **{key: row.values[key] for key in passed}}
        notes: list[str] = []
        record = to_record(
            parsed_row.values,
            source,
            name,
            labelled=labelled,
            spans_only=spans_only,
            default_unit=parsed_row.offsets,
            label_column=parsed_row.label_column,
            notes=notes,
            in_memory=row.in_memory,
        )
        parsed_row.notes += tuple(notes)
        if source.lang and not record.lang:
            record = replace(record, lang=_language(source.lang, part.path.rpartition("/")[2]))
        return parsed_row, record
    except DataError as error:
        return ParsedRow({}), str(error)


def _language(languages: str | dict[str, str], file_name: str) -> str | None:
    patterns = {"*": languages} if isinstance(languages, str) else languages
    return next(
        (
            language
            for pattern, language in patterns.items()
            if fnmatchcase(file_name.lower(), pattern.lower())
        ),
        None,
    )
