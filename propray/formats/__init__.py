"""Reads users' files into records, and writes them."""

from propray import paths
from propray.errors import DataError
from propray.formats.files import hub
from propray.formats.gold import read_with_locations
from propray.formats.notes import Notes
from propray.formats.rows import NOT_UTF8
from propray.formats.shared_tasks import jigsaw, nlp4if, ptc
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
    path = None if source.path[0].startswith(hub.SCHEME) else paths.to_path(source.path[0])
    # A submission file has no articles beside it, which reading it as a split would need.
    readers = [(nlp4if.matches, nlp4if.read_predictions), (ptc.matches, ptc.read_predictions)]
    for matches, read in [*readers, (jigsaw.is_scores, jigsaw.read_scores)]:
        if path and len(source.path) == 1 and path.exists() and matches(path):
            try:
                return read(path)
            except UnicodeDecodeError:
                raise DataError(f"{source}: {NOT_UTF8}") from None
    return read_labelled(source)
