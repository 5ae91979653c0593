"""Writes the page and the table of the gold labels and spans that are probably wrong."""

import csv
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from propray.analysis.excerpts import Piece, aligned_excerpts, excerpt
from propray.analysis.pages import check_page, write_page
from propray.formats.files.tables import is_formula
from propray.outputs.output import Output
from propray.paths import AnyPath
from propray.progress import short_path
from propray.records import Record, Span
from propray.selection.suspects import Suspect
from propray.store.files import atomic_write

_COLUMNS = (
    *("place", "id", "kind", "gold", "suggested", "suspicion"),
    *("start", "end", "words", "suggested_words", "text"),
)
_SPAN_CONTEXT = 80
_TEXT_CHARACTERS = 600


def check_outputs(page: AnyPath) -> None:
    """Raise unless the page and the table beside it are each new or as propray wrote them."""
    check_page(page)
    table = page.with_suffix(".csv")
    Output(table, is_file=True).check_replaceable([table.name])


def write_suspects(
    suspects: Sequence[tuple[int, Suspect]],
    gold: Sequence[Record],
    places: Sequence[str],
    page: AnyPath,
    *,
    name: str,
    folds: int,
    examples: int,
) -> dict[str, Any]:
    """Write the first `examples` suspects to `page` and all to a table, and return them.

    Each suspect comes with the index of its row in `gold` and in `places`.
    """
    excerpts = [_excerpts(suspect, gold[index].text) for index, suspect in suspects]
    rows = [
        _row(suspect, gold[index], places[index], versions[0])
        for (index, suspect), versions in zip(suspects, excerpts, strict=True)
    ]
    table = page.with_suffix(".csv")
    with Output.open(table, "labels", is_file=True) as output, output.replacing() as draft:
        _write_table(rows, draft / table.name)
    result = {
        "rows": len(gold),
        "folds": folds,
        "kinds": dict(Counter(suspect.kind for _, suspect in suspects).most_common()),
        "suspects": rows,
        "output": str(page),
        "table": str(table),
    }
    shown = [
        {**row, "place": short_path(row["place"]), "excerpts": versions}
        for row, versions in zip(rows[:examples], excerpts, strict=False)
    ]
    write_page(page, "labels", **result, name=name, shown=shown, table_name=table.name)
    return result


def _excerpts(suspect: Suspect, text: str) -> list[list[Piece]]:
    """Return the text around the suspect, and once more with the model's span if its edges differ."""
    if not suspect.span:
        return [excerpt(text, [], _TEXT_CHARACTERS // 2)]
    versions = [[Span(span.start, span.end)] for span in (suspect.span, suspect.suggested_span) if span]
    return aligned_excerpts(text, versions, _SPAN_CONTEXT)


def _row(suspect: Suspect, record: Record, place: str, pieces: Sequence[Piece]) -> dict[str, Any]:
    span, suggested = suspect.span, suspect.suggested_span
    return {
        "place": place,
        "id": record.id,
        "kind": suspect.kind,
        "gold": suspect.gold,
        "suggested": suspect.suggested,
        "suspicion": round(suspect.suspicion, 6),
        "start": span and span.start,
        "end": span and span.end,
        "words": span and record.text[span.start : span.end],
        "suggested_words": suggested and record.text[suggested.start : suggested.end],
        "text": "".join(text for text, _ in pieces),
    }


def _write_table(rows: Sequence[Mapping[str, Any]], path: AnyPath) -> None:
    with atomic_write(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_COLUMNS)
        for row in rows:
            cells = (row[name] for name in _COLUMNS)
            writer.writerow(
                f"'{cell}" if isinstance(cell, str) and is_formula(cell) else cell for cell in cells
            )
