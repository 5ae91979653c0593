"""Commands that study results and data."""

from typing import Annotated, Any

import typer

from propray.cli.options import (
    GOLD_OPTIONS,
    TEXT_OPTIONS,
    Json,
    Output,
    Set,
    only_results_on_stdout,
    show,
    with_source_options,
)

analyze = typer.Typer(help="Study results and data.", no_args_is_help=True, rich_markup_mode=None)


@analyze.command()
@with_source_options(GOLD_OPTIONS)
def errors(
    predicted: Annotated[
        str, typer.Argument(help="A run's output, the output of `tag`, or a submission file.")
    ],
    gold: Annotated[
        str | None, typer.Argument(help="The gold, unless a run is named. The options say how to read it.")
    ] = None,
    on: Annotated[
        str | None,
        typer.Option(help="The split of a run to analyse: dev or test. Default: test if it has one."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="The NAME of the model to score, if several ran side by side.")
    ] = None,
    output: Annotated[
        str | None, typer.Option(help="The page to write. Default: errors.html, in the run's folder or here.")
    ] = None,
    examples: Annotated[int, typer.Option(min=0, help="The number of errors of each kind to show.")] = 10,
    as_json: Json = False,
    **source: Any,
) -> None:
    """Write a page on where a model fails: by label, by feature, by confusion and by example."""
    from propray import api
    from propray.cli import display

    result = api.analyze_errors(
        predicted, gold, on=on, model=model, output=output, examples=examples, **source
    )
    show(result, display.errors, as_json)


@analyze.command()
def labels(
    run: Annotated[str, typer.Argument(help="A run's output, whose gold is checked.")],
    folds: Annotated[int, typer.Option(min=2, help="The number of folds, each of which trains a model.")] = 5,
    examples: Annotated[int, typer.Option(min=0, help="The number of suspects on the page.")] = 100,
    output: Annotated[
        str | None,
        typer.Option(
            help="The page to write, beside a .csv. Default: wrong_labels.html in the run's folder."
        ),
    ] = None,
    overrides: Set = None,
    as_json: Json = False,
) -> None:
    """Rank the gold labels and spans that are probably wrong, by cross-validation. Running again resumes."""
    from propray import api
    from propray.cli import display

    keys = api.parse_overrides(overrides or [])
    with only_results_on_stdout():
        result = api.analyze_labels(run, keys, folds=folds, examples=examples, output=output)
    show(result, display.wrong_labels, as_json)


@analyze.command()
def ensembles(folder: Output, as_json: Json = False) -> None:
    """Score every ensemble of some classifiers or regression models, from their stored predictions."""
    from propray import api
    from propray.cli import display

    show(api.analyze_ensembles(folder), display.ensembles, as_json)


@analyze.command()
def significance(folder: Output, as_json: Json = False) -> None:
    """Run Spearman, Kruskal-Wallis and Bartlett tests on everything that a sweep varied."""
    from propray import api
    from propray.cli import display

    show(api.analyze_significance(folder), display.significance, as_json)


@analyze.command()
@with_source_options(TEXT_OPTIONS)
def similarity(
    sets: Annotated[
        list[str], typer.Argument(help="Files or folders of text, such as the gold and the pool.")
    ],
    as_json: Json = False,
    **source: Any,
) -> None:
    """Compare the word frequencies of sets of text, with each other and each with itself."""
    from propray import api
    from propray.cli import display

    show(api.analyze_similarity(sets, **source), display.similarity, as_json)
