"""Tags to stdout as JSON Lines, in this process."""

import io
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

from propray import progress
from propray.annotate.filtering.view import View
from propray.annotate.request import check_unit
from propray.api.inputs import source_of, validated
from propray.api.models import Models, load
from propray.errors import ConfigError
from propray.formats.annotations.prob_columns import spread
from propray.formats.corpus import RowCounts
from propray.formats.files import discovery, jsonl, texts
from propray.formats.files.compression import as_utf8
from propray.formats.files.discovery import Part
from propray.formats.parsing import parsed
from propray.formats.rows import MAX_ROW_BYTES, Row
from propray.recipe.data import Data, Source
from propray.records import Record
from propray.text.units import cut

_STDIN = Part("stdin", "jsonl", "stdin", 0, "")


def pipe(
    input: str,
    models: Models,
    *,
    precision: str,
    max_rejected: float,
    trust_remote_code: bool,
    long_text: str = "auto",
    llm: Mapping[str, Any] | None = None,
    keep: Sequence[str] | None = None,
    probs: str = "struct",
    unit: str = "row",
    **reading: Any,
) -> None:
    """Write each tagged row of `input` to stdout. The input `-` is stdin."""
    source, from_stdin = source_of(input, **reading), input == "-"
    if from_stdin and source.format not in (None, "text", "lines", "jsonl"):
        raise ConfigError("stdin holds a text per line, or with --format jsonl a JSON object per line.")
    checked = validated(Data, unit=unit)
    parts, row_counts = [] if from_stdin else discovery.parts(source), RowCounts()

    def accepted(pairs: Iterable[tuple[Row, Record | str]]) -> Iterator[Record]:
        for row, parsed_row in pairs:
            record = model._input_columns(parsed_row)
            if isinstance(record, str):
                progress.warn(f"{row.place}: {record}")
                row_counts.reject(row.place, record)
            else:
                row_counts.accepted += 1
                for piece in [record] if unit == "row" else cut(record, checked.unit):
                    yield replace(record, id=piece.id, text=piece.text, offset=piece.offset)

    model = load(
        models, precision=precision, long_text=long_text, trust_remote_code=trust_remote_code, llm=llm
    )
    reads_spans = model._input_columns.reads_spans
    check_unit(checked.unit, reads_spans)
    view = View.of(model._predictions, keep, None, None, probs)
    groups = (parsed(part, source, labelled=reads_spans, spans_only=True) for part in parts)
    if from_stdin:
        groups = (
            parsed(_STDIN, source, labelled=reads_spans, spans_only=True, rows=rows)
            for rows in _stdin_batches(source)
        )
    for group in groups:
        for records, predicted in model._predict_in_shards(accepted(group)):
            for record in compress(records, view.passes(predicted)):
                row = (spread(record, view.predictions) if view.probs_as_columns else record).to_dict()
                sys.stdout.buffer.write(f"{jsonl.dumped(row)}\n".encode())
            sys.stdout.flush()
    row_counts.check(max_rejected)


def _stdin_batches(source: Source) -> Iterator[list[Row]]:
    """Yield the rows that have arrived on stdin so far, so that a slow writer gets each answer at once."""
    stdin, rest, lines_read = as_utf8(sys.stdin.buffer, source.encoding), b"", 0
    while True:
        data = stdin.read1(2**18)  # type: ignore[attr-defined]
        # The input's last line may lack a newline.
        final_newline = b"\n" if rest else b""
        *lines, rest = (rest + (data or final_newline)).split(b"\n")
        rest = rest[: MAX_ROW_BYTES + 1]
        rows = [
            _parse_line(line, line_number, source) for line_number, line in enumerate(lines, lines_read + 1)
        ]
        lines_read += len(lines)
        if nonblank_rows := list(filter(None, rows)):
            yield nonblank_rows
        if not data:
            return


def _parse_line(line: bytes, number: int, source: Source) -> Row | None:
    if source.format == "jsonl":
        return jsonl.to_row("stdin", number, line) if line.strip() else None
    text, problem = texts.decode(io.BytesIO(line.removesuffix(b"\r")))
    values = {source.id_column: str(number), source.text_column: text.removeprefix("\ufeff")}
    return Row("stdin", number, None if problem else values, problem)
