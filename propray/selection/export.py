"""Chooses the rows that are most worth labelling, and writes them as a sheet or as a tool's tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from propray import progress
from propray.errors import ConfigError, DataError, suggest
from propray.formats.annotations.offsets import UNTYPED
from propray.formats.annotations.tools import label_studio
from propray.formats.files.overlap import check_not_an_input
from propray.formats.files.writing import SUFFIXES, format_for, save
from propray.models.folder import propray_model_at, read_description
from propray.outputs.new import check_output_is_new, new_output
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.recipe.tasks import SCORE
from propray.recipe.values import Unit
from propray.records import Record, has_spans_or_labels
from propray.selection.candidates import Shortlist, with_new_ids
from propray.selection.diversity import Embed, choose_varied
from propray.selection.reading import read_gold, read_rows, run_named_by
from propray.selection.sheets import sheet_row, without_score
from propray.selection.uncertainty import labels_whole_text
from propray.store.files import atomic_write

_SHEETS = ("csv", "xlsx")
_FORMATS = ("label-studio", "doccano", *_SHEETS)
_CANDIDATES_PER_ROW = 10
_TOKENS_COMPARED = 128


def write_review(
    source: Source,
    output: AnyPath,
    *,
    to: str | None,
    rows: int,
    gold: Sequence[Source],
    unit: Unit,
    encoder: str | None,
    tagged: Iterator[Record] | None = None,
) -> dict[str, Any]:
    """Write up to `rows` rows of `source` that are not in `gold`, and return a summary.

    `tagged` are its rows with those that a filter has dropped, if it is such an output.
    """
    format = _format_of(output, to)
    if format == "label-studio":
        check_output_is_new(output.with_suffix(".xml"))
    run = run_named_by(source)
    with new_output(output) as draft:
        check_not_an_input(output, [] if run else [source])
        embed = _embedder(encoder)
        gold_records, gold_ids = read_gold([*gold, source] if run else gold)
        shortlist = Shortlist(rows * _CANDIDATES_PER_ROW, gold_records)
        shortlist.add(tagged or read_rows(source, unit))
        _check_shortlist(shortlist, source)
        chosen = [candidate.record for candidate in choose_varied(shortlist.candidates, rows, embed)]
        chosen = with_new_ids(chosen, gold_ids, output.name)

        # The predictions show what is to be annotated, and before there are any the gold does.
        example = next(filter(has_spans_or_labels, [*chosen, *gold_records]), None)
        labels_texts = not example or labels_whole_text(example) or example.spans is None
        answer_column = SCORE if gold_records and not example else "label" if labels_texts else "spans"
        if not shortlist.has_predictions:
            chosen = [without_score(record, is_suggestion=answer_column == SCORE) for record in chosen]
        if format in _SHEETS:
            exported = [sheet_row(record, answer_column) for record in chosen]
        else:
            # Probabilities that came back beside a confirmed label would be read as soft gold.
            exported = [replace(row, probs=None, spans=None) if labels_texts else row for row in chosen]
        losses = save(exported, draft, format, predicted=True)
        interface = None
        if format == "label-studio" and example:
            labels = shortlist.labels | _known_labels(run, [*chosen, *gold_records], labels_texts)
            choice = ("single" if example.label else "multiple") if labels_texts else None
            with atomic_write(draft.with_suffix(".xml")) as file:
                file.write_text(label_studio.interface(sorted(labels), choice), encoding="utf-8")
            interface = str(output.with_suffix(".xml"))
    return {
        "output": str(output),
        "format": format,
        "rows": len(chosen),
        "spans": 0 if labels_texts else sum(len(record.spans or ()) for record in chosen),
        "interface": interface,
        "notes": losses.to_list(),
        "already_gold": shortlist.already_gold,
        "used_predictions": shortlist.has_predictions,
        "answer_column": answer_column if format in _SHEETS else None,
    }


def _embedder(encoder: str | None) -> Embed | None:
    if not encoder:
        return None
    from propray.models.embedder import Embedder

    return Embedder(encoder, max_tokens=_TOKENS_COMPARED).embed


def _format_of(output: AnyPath, requested: str | None) -> str:
    """Return the requested format, or else that of the output's name. Any JSON is Label Studio's."""
    if requested:
        if requested not in _FORMATS:
            raise ConfigError(f"Cannot write tasks for {requested}. {suggest(requested, _FORMATS)}")
        return requested
    named = format_for(output) if output.name.lower().endswith(SUFFIXES) else "json"
    if named not in (*_SHEETS, "json", "jsonl"):
        raise ConfigError(f"Cannot write rows to label as {output}. End its name in .csv, .xlsx or .json.")
    if named == "jsonl":
        progress.warn(f"{output} gets one JSON array, for Label Studio. For JSON Lines, add --to doccano.")
    return named if named in _SHEETS else "label-studio"


def _check_shortlist(shortlist: Shortlist, source: Source) -> None:
    if not (candidates := shortlist.candidates):
        cause = (
            f"all {shortlist.already_gold:,} are labelled already"
            if shortlist.already_gold
            else "none has text"
        )
        raise DataError(
            f"{source} has no row to label: {cause}. Name unlabelled text, the output of `tag`, or a run."
        )
    if shortlist.has_predictions and not candidates[0].uncertainty.level:
        progress.warn(
            f"The model behind {source} was sure of every row, as term lists and quotes are, so these rows "
            "are no less certain than others. Tag the pool with a student, and name that output."
        )


def _known_labels(run: AnyPath | None, records: Sequence[Record], labels_texts: bool) -> set[str]:
    """Return the labels of the run's model and of the records.

    A rare label may be in no prediction, and people must still be able to give it.
    """
    model = run and propray_model_at(run)
    labels = set(read_description(model)["settings"]["labels"] if model else ())
    for record in records:
        labels.update(
            record.classes if labels_texts else (span.label or UNTYPED for span in record.spans or ())
        )
    return labels
