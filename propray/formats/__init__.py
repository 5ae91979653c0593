"""Reads users' files into records, and writes them.

`files` finds files and yields their raw rows, `annotations` understands the labels in a row, and
`shared_tasks` holds what is particular to three public corpora. The modules beside them turn raw rows into
records.
"""

from propray import paths
from propray.formats.files import hub
from propray.formats.gold import read_with_locations
from propray.formats.notes import Notes
from propray.formats.shared_tasks import jigsaw, splits
from propray.recipe.data import Source
from propray.records import Record


def read_labelled(source: Source) -> list[Record]:
    """Read gold or predictions, and warn about each thing that the reader had to decide."""
    notes = Notes()
    placed_records = read_with_locations(source, notes)
    notes.warn()
    return [placed.record for placed in placed_records]


def read_scoring_gold(source: Source) -> list[Record]:
    """Read gold that is only scored against, and so may come without its texts."""
    (name, *others) = source.path
    if not others and "://" not in name and jigsaw.is_scores(path := paths.to_path(name)):
        return jigsaw.read_scores(path)
    return read_labelled(source)


def read_predictions(source: Source) -> list[Record]:
    """Read predictions from a shared task's submission file, or from any labelled format."""
    (name, *others) = source.path
    is_file = not others and not name.startswith(hub.SCHEME) and paths.to_path(name).exists()
    submitted = splits.read_submission(paths.to_path(name)) if is_file else None
    return read_labelled(source) if submitted is None else submitted
