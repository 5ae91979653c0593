"""The `analyze` commands. Each imports its module when it runs, because scipy and matplotlib load slowly."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from propray.api.evaluate import read_predictions_and_gold
from propray.api.inputs import Data, PathLike, as_list, check_at_least, recipe_of, source_of
from propray.errors import ConfigError
from propray.paths import check_bucket, to_path
from propray.recipe.data import by_name
from propray.records import Record
from propray.results.stored_recipe import recipe_of_run
from propray.selection.suspects import rank_suspects
from propray.store.drivers import registered_driver


def analyze_errors(
    predicted: Data | Iterable[Record],
    gold: Data | Iterable[Record] | None = None,
    *,
    on: str | None = None,
    model: str | None = None,
    output: PathLike | None = None,
    examples: int = 10,
    **reading: Any,
) -> dict[str, Any]:
    """Write a page on where a tagger or a classifier fails, with up to `examples` errors of each kind.

    `predicted`, `gold` and `model` are as in `evaluate`, and `reading` holds the gold's source keys. Without
    `gold`, `predicted` is a run's output, and `on` picks its `dev` or `test` split. The page goes to
    `output`, which defaults to `errors.html` in the run's folder, or else in the current one.

    Returns the counts of gold items that were found `fully`, `partly` or `missed`, both `overall` and for
    each of the `labels`, the `confusion`, the `features` that go with errors, and the page's path, `output`.
    """
    from propray.analysis import error_report
    from propray.analysis.pages import check_page

    check_at_least("examples", examples, 0)
    folder = to_path(predicted) if isinstance(predicted, str | os.PathLike) else None
    if gold is not None:
        if on:
            raise ConfigError("--on picks a split of a run. Leave it out, or name only the run.")
        check_page(page := to_path(output or "errors.html"))
        predictions, gold_records = read_predictions_and_gold(predicted, gold, model, **reading)
    elif model:
        raise ConfigError("--model picks a model in an output of `tag`. Name that output and its gold.")
    elif folder:
        check_page(page := to_path(output) if output else folder / "errors.html")
        predictions, gold_records = error_report.read_run_predictions(folder, on)
    else:
        raise ConfigError("These predictions come without their gold. Pass it too, or name a run's output.")
    name = folder.name if folder else "Predictions"
    return error_report.analyze_errors(predictions, gold_records, name, page, examples)


def analyze_labels(
    run: PathLike,
    overrides: Mapping[str, Any] | None = None,
    *,
    folds: int = 5,
    examples: int = 100,
    output: PathLike | None = None,
) -> dict[str, Any]:
    """Rank the labels and spans in a run's gold that are probably wrong. Calling it again resumes.

    The gold, with its dev and test, is cut into `folds`, and each is predicted by a model that learns from
    the others with the run's `model` and `train` keys. `overrides` changes keys, as in `run`. The first
    `examples` suspects go on the page `output`, which defaults to `wrong_labels.html` in the run's folder,
    and all go in a CSV `table` beside it.

    Returns those two paths, the number of gold `rows`, and the `suspects`, the likeliest error first. Each
    has its `place` in the file, its row's `id`, its `kind`, the `gold` and `suggested` labels, a `suspicion`
    from 0.5 to 1, the `text` around it, and for a span its `start`, `end` and `words`.
    """
    check_at_least("folds", folds, 2)
    check_at_least("examples", examples, 0)
    recipe = recipe_of(recipe_of_run(folder := to_path(run)), overrides)
    page = to_path(output) if output else folder / "wrong_labels.html"
    check_bucket(store := to_path(recipe.store), page)

    from propray.analysis import wrong_labels

    wrong_labels.check_outputs(page)

    from propray.backends import open_backend
    from propray.controller.cross_validation import plan_cross_validation, predict_out_of_fold
    from propray.controller.plan.plan import cluster_needs

    validation = plan_cross_validation(recipe, folds)
    with (
        open_backend(recipe.backend, page.with_suffix(".log"), cluster_needs([validation.plan])) as backend,
        registered_driver(store),
    ):
        predicted = predict_out_of_fold(validation, backend, folder)
    gold = validation.plan.gold.train.records
    suspects = rank_suspects(recipe.task_info, gold, predicted)
    return wrong_labels.write_suspects(
        suspects, gold, validation.places, page, name=folder.name, folds=folds, examples=examples
    )


def analyze_ensembles(folder: PathLike) -> dict[str, Any]:
    """Score every ensemble of the variants in a run's or a sweep's output, and write a page.

    It serves classifiers and regression. Returns the `variants` with their own scores, the `ensembles` from
    best to worst, and the page's path, `output`.
    """
    from propray.analysis import ensembles
    from propray.analysis.pages import check_page

    page = to_path(folder) / "ensembles.html"
    check_page(page)
    return ensembles.analyze_ensembles(to_path(folder), page)


def analyze_significance(folder: PathLike) -> dict[str, Any]:
    """Run Spearman's, Kruskal and Wallis's and Bartlett's tests on everything that a sweep varied.

    Returns the `tests`, and a `note` on how to read them. Their p-values allow for the seeds, the sampling of
    documents and the number of tests. Those under a test's `paper` take the models as independent.
    """
    from propray.analysis.significance import significance_of

    return significance_of(to_path(folder))


def analyze_similarity(paths: Sequence[Data], **reading: Any) -> dict[str, Any]:
    """Compare the word frequencies of sets of text, such as the gold and the pool.

    `reading` holds their source keys, such as `text_column`. Returns the `comparisons` of each pair of sets
    and of each set's halves, with their Jensen-Shannon `divergence` and the `words` that add most to it.
    """
    from propray.analysis.similarity import read_text, similarity_of

    sources = by_name([source_of(path, **reading) for path in as_list(paths)])
    return similarity_of({name: read_text(source) for name, source in sources.items()})
