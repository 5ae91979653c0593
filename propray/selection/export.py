"""Exports for human review the silver rows that are likely to have the most errors for their length."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from propray import paths, progress
from propray.errors import ConfigError, DataError, suggest
from propray.formats import discovery, parquet
from propray.formats.offsets import UNTYPED
from propray.formats.parsing import parsed
from propray.formats.tools import label_studio
from propray.formats.writing import save
from propray.models.folder import propray_model_at, read_description
from propray.paths import AnyPath, to_path
from propray.recipe.data import Source
from propray.records import RANKING_SCORE, Record
from propray.results.overwrite_checks import check_output_is_new
from propray.results.result import MODEL_DETAILS
from propray.selection.uncertainty import error_chances, labels_whole_text, pick_varied
from propray.store.files import atomic_write, read_json

_TOOLS = ("label-studio", "doccano")
_CANDIDATES_PER_TASK = 10
_MODEL_COLUMNS = ("marginals", RANKING_SCORE)


def write_review(silver: AnyPath, output: AnyPath, tool: str, rows: int) -> dict[str, Any]:
    """Write up to `rows` uncertain predictions as tasks for the labelling `tool`, and return a summary."""
    if tool not in _TOOLS:
        raise ConfigError(f"Cannot write tasks for {tool}. {suggest(tool, _TOOLS)}")
    interface = output.with_suffix(".xml") if tool == "label-studio" else None
    for path in filter(None, (output, interface)):
        check_output_is_new(path)
    # A rare label may be in no row that the model tagged, and people must still be able to mark it.
    model = propray_model_at(silver)
    labels = set(read_description(model)["settings"]["labels"] if model else ())

    def prioritised_records() -> Iterator[tuple[float, str, Record]]:
        """Yield each scored record's priority, its least certain words, and the record to export.

        The labels that occur are added to `labels` on the way.
        """
        for record in _silver_records(silver):
            is_text_label = labels_whole_text(record)
            if is_text_label:
                labels.update(record.probs or ())
            else:
                labels.update(span.label or UNTYPED for span in record.spans or ())
            if chances := error_chances(record):
                priority = sum(chance for chance, _ in chances) / math.sqrt(max(1, len(record.text)))
                columns = {
                    name: value for name, value in record.columns.items() if name not in _MODEL_COLUMNS
                }
                # Probabilities that came back beside a confirmed label would be read as soft gold.
                exported = replace(record, probs=None, spans=None) if is_text_label else record
                yield priority, max(chances)[1].casefold(), replace(exported, columns=columns)

    candidates = heapq.nlargest(
        rows * _CANDIDATES_PER_TASK, prioritised_records(), key=lambda candidate: candidate[0]
    )
    chosen = pick_varied(candidates, rows)
    if not chosen:
        raise DataError(
            f"{silver} holds no predictions with scores. Name a run's output, or the output of `tag`."
        )
    if not candidates[0][0]:
        progress.warn(
            f"The model behind {silver} was sure of every row, as term lists and quotes are, so these rows "
            "are no less certain than others. Tag the pool with a student, and name that output."
        )
    losses = save(chosen, output, tool, predicted=True)
    if interface:
        with atomic_write(interface) as draft:
            choice = None
            if chosen[0].spans is None:
                choice = "single" if chosen[0].label else "multiple"
            draft.write_text(label_studio.interface(sorted(labels), choice), encoding="utf-8")
    return {
        "output": str(output),
        "format": tool,
        "rows": len(chosen),
        "spans": sum(len(record.spans or ()) for record in chosen),
        "interface": interface and str(interface),
        "notes": losses.to_list(),
    }


def _silver_records(silver: AnyPath) -> Iterator[Record]:
    """Yield the records of an output of `tag`, or the silver of a run's last iteration."""
    if not (silver / MODEL_DETAILS).is_file():
        source = Source(path=[str(silver)])
        for part in discovery.parts(source):
            yield from (
                record for _, record in parsed(part, source, labelled=True) if isinstance(record, Record)
            )
        return
    students = [
        model for model in read_json(silver / MODEL_DETAILS)["models"].values() if model["silver_folder"]
    ]
    files = []
    if students:
        # Runs that share a teacher share this folder, whatever their pools.
        folder = to_path(students[-1]["silver_folder"])
        present = {name for name in paths.names(folder) if name.endswith(".parquet")}
        files = [folder / name for name in sorted(present & set(students[-1].get("silver_shards", present)))]
    if not files:
        raise DataError(f"{silver} has no silver in its store. Tag some text with it, and name that output.")
    for file in files:
        yield from parquet.records(file)
