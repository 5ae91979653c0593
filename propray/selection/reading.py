"""Reads the rows from which `export review` chooses, and the gold that it leaves out."""

from collections.abc import Iterator, Sequence

from propray import formats, paths, progress
from propray.errors import DataError
from propray.formats.corpus import RowCounts
from propray.formats.files import discovery, hub, parquet
from propray.formats.parsing import parsed
from propray.gold.scores import has_score_column
from propray.paths import AnyPath, to_path
from propray.recipe.data import Source
from propray.recipe.values import Unit
from propray.records import Record, has_spans_or_labels
from propray.results.result import MODEL_DETAILS
from propray.results.stored_recipe import recipe_of_run
from propray.store.files import read_json
from propray.text.units import cut

_MAX_BAD_FIRST_ROWS = 1000


def run_named_by(source: Source) -> AnyPath | None:
    """Return the folder that the source names, if it is the output of a run."""
    name = source.path[0]
    if len(source.path) > 1 or name.startswith(hub.SCHEME):
        return None
    return folder if ((folder := to_path(name)) / MODEL_DETAILS).is_file() else None


def read_rows(source: Source, unit: Unit) -> Iterator[Record]:
    """Yield the rows of a pool or of an output of `tag`, or the silver of a run's last iteration.

    Rows without any annotation are cut into units. Bad rows are skipped with a warning.
    """
    if run := run_named_by(source):
        for file in _silver_files(run):
            yield from parquet.records(file)
        return
    row_counts = RowCounts()
    for part in discovery.parts(source):
        for row, record in parsed(part, source, labelled=True):
            if isinstance(record, str):
                row_counts.reject(row.place, record)
                # A wrong column name must not cost a pass over a huge file.
                if not row_counts.accepted and row_counts.rejected == _MAX_BAD_FIRST_ROWS:
                    raise DataError(row_counts.first_problem)
                continue
            row_counts.accepted += 1
            yield from [record] if unit == "row" or has_spans_or_labels(record) else cut(record, unit)
    if row_counts.rejected and not row_counts.accepted:
        raise DataError(row_counts.first_problem)
    if row_counts.rejected:
        progress.warn(
            f"{row_counts.rejected:,} bad rows are left out. The first is {row_counts.first_problem}"
        )


def read_gold(sources: Sequence[Source]) -> tuple[list[Record], set[str]]:
    """Return the annotated rows of these files, and the ids of all their rows, answered or not.

    A run's output stands for all the gold that it names.
    """
    gold: list[Record] = []
    ids: set[str] = set()
    for source in sources:
        run = run_named_by(source)
        for records in _gold_files_of(run) if run else [formats.read_labelled(source)]:
            # Beside labels or spans, `score` is just a column.
            annotated = list(filter(has_spans_or_labels, records)) or [
                row for row in records if has_score_column([row])
            ]
            if not annotated:
                progress.warn(
                    f"{source} has no row with a `label`, `spans` or `score`, so it leaves nothing out. "
                    "If its columns have other names, name a run that was trained on it."
                )
            gold += annotated
            ids.update(record.id for record in records)
    return gold, ids


def _gold_files_of(run: AnyPath) -> Iterator[list[Record]]:
    for source in recipe_of_run(run).data.gold_sources:
        try:
            yield formats.read_labelled(source)
        except DataError as error:
            progress.warn(f"Some gold of {run} cannot be read, so its rows may be chosen again. {error}")


def _silver_files(run: AnyPath) -> list[AnyPath]:
    students = [
        model for model in read_json(run / MODEL_DETAILS)["models"].values() if model["silver_folder"]
    ]
    files = []
    if students:
        # Runs that share a teacher share this folder, whatever their pools.
        folder = to_path(students[-1]["silver_folder"])
        present = {name for name in paths.names(folder) if name.endswith(".parquet")}
        files = [folder / name for name in sorted(present & set(students[-1].get("silver_shards", present)))]
    if not files:
        raise DataError(
            f"{run} has no silver in its store. Tag a pool with it, and name that output with --gold {run}."
        )
    return files
