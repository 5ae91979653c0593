"""The `analyze` commands. Each imports its module when it runs, because scipy and matplotlib load slowly."""

from collections.abc import Sequence
from typing import Any

from propray.api.evaluate import read_predictions_and_gold
from propray.api.inputs import source_of
from propray.errors import ConfigError
from propray.paths import to_path
from propray.recipe.data import by_name


def analyze_errors(
    predicted: str,
    gold: str | None = None,
    *,
    on: str | None = None,
    output: str | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Write a page on where a model fails. Without `gold`, `predicted` is a run and `on` picks its split."""
    from propray.analysis import error_report
    from propray.analysis.pages import check_page

    if gold and on:
        raise ConfigError("--on picks a split of a run. Leave it out, or name only the run.")
    page = to_path(output or "errors.html") if output or gold else to_path(predicted) / "errors.html"
    check_page(page)
    if gold:
        predictions, gold_records = read_predictions_and_gold(predicted, gold, **reading)
    else:
        predictions, gold_records = error_report.read_run_predictions(to_path(predicted), on)
    return error_report.analyze_errors(predictions, gold_records, to_path(predicted).name, page)


def analyze_ensembles(folder: str) -> dict[str, Any]:
    """Score every ensemble of the variants in a run's or a sweep's output, and write a page on them."""
    from propray.analysis import ensembles
    from propray.analysis.pages import check_page

    page = to_path(folder) / "ensembles.html"
    check_page(page)
    return ensembles.analyze_ensembles(to_path(folder), page)


def analyze_significance(folder: str) -> dict[str, Any]:
    """Run rank and variance tests on everything that a sweep varied."""
    from propray.analysis.significance import significance_of

    return significance_of(to_path(folder))


def analyze_similarity(paths: Sequence[str], **reading: Any) -> dict[str, Any]:
    """Compare the word frequencies of sets of text."""
    from propray.analysis.similarity import read_text, similarity_of

    sources = by_name([source_of(path, **reading) for path in paths])
    return similarity_of({name: read_text(source) for name, source in sources.items()})
