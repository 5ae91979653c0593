"""Picks the silver whose correction would mend the most for the reading that it takes."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from propray import paths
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
from propray.results.overwrite_checks import check_new
from propray.results.result import MODEL_DETAILS
from propray.selection.uncertainty import error_chances, labels_whole_text, pick_varied
from propray.store.files import atomic_write, read_json

_TOOLS = ("label-studio", "doccano")
_CANDIDATES_PER_TASK = 10
_MODELS_OWN = ("marginals", RANKING_SCORE)


def write_review(silver: AnyPath, output: AnyPath, tool: str, rows: int) -> dict[str, Any]:
    if tool not in _TOOLS:
        raise ConfigError(f"Cannot write tasks for {tool}. {suggest(tool, _TOOLS)}")
    interface = output.with_suffix(".xml") if tool == "label-studio" else None
    for path in filter(None, (output, interface)):
        check_new(path)
    # A rare label may be in no row that the model tagged, and people must still be able to mark it.
    model = propray_model_at(silver)
    labels = set(read_description(model)["settings"]["labels"] if model else ())

    def weighed() -> Iterator[tuple[float, str, Record]]:
        for record in _records(silver):
            of_text = labels_whole_text(record)
            labels.update(
                (record.probs or ()) if of_text else (s.label or UNTYPED for s in record.spans or ())
            )
            if doubts := error_chances(record):
                worth = sum(doubt for doubt, _ in doubts) / math.sqrt(max(1, len(record.text)))
                columns = {name: v for name, v in record.columns.items() if name not in _MODELS_OWN}
                # Probabilities that came back beside a confirmed label would be read as soft gold.
                plain = replace(record, probs=None, spans=None) if of_text else record
                yield worth, max(doubts)[1].casefold(), replace(plain, columns=columns)

    chosen = pick_varied(
        heapq.nlargest(rows * _CANDIDATES_PER_TASK, weighed(), key=lambda item: item[0]), rows
    )
    if not chosen:
        raise DataError(
            f"{silver} holds no predictions with scores. Name a run's output, or the output of `tag`."
        )
    losses = save(chosen, output, tool, predicted=True)
    if interface:
        with atomic_write(interface) as draft:
            choice = None if chosen[0].spans is not None else "single" if chosen[0].label else "multiple"
            draft.write_text(label_studio.interface(sorted(labels), choice), encoding="utf-8")
    return {
        "output": str(output),
        "format": tool,
        "rows": len(chosen),
        "spans": sum(len(record.spans or ()) for record in chosen),
        "interface": interface and str(interface),
        "notes": losses.to_list(),
    }


def _records(silver: AnyPath) -> Iterator[Record]:
    """Of a run, those of its last iteration."""
    if not (silver / MODEL_DETAILS).is_file():
        source = Source(path=[str(silver)])
        for part in discovery.parts(source):
            yield from (one for _, one in parsed(part, source, labelled=True) if isinstance(one, Record))
        return
    taught = [own for own in read_json(silver / MODEL_DETAILS)["models"].values() if own["silver_folder"]]
    files = []
    if taught:
        # Runs that share a teacher share this folder, whatever their pools.
        folder = to_path(taught[-1]["silver_folder"])
        present = {name for name in paths.names(folder) if name.endswith(".parquet")}
        files = [folder / name for name in sorted(present & set(taught[-1].get("silver_shards", present)))]
    if not files:
        raise DataError(f"{silver} has no silver in its store. Tag some text with it, and name that output.")
    for file in files:
        yield from parquet.records(file)
