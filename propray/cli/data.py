"""Commands for data files."""

from pathlib import Path
from typing import Annotated, Any

import typer

from propray.cli.options import GOLD_OPTIONS, Json, Set, show, with_source_options
from propray.errors import ConfigError


@with_source_options(GOLD_OPTIONS)
def evaluate(
    predicted: Annotated[str, typer.Argument(help="The output of `tag`, or a submission file.")],
    gold: Annotated[str, typer.Argument(help="The gold; the options below say how to read it.")],
    metric: Annotated[
        str | None,
        typer.Option(
            help="The metric. Spans take overlap (default), typed-overlap, character, exact or technique. "
            "Texts take f1 (default), macro-f1, accuracy or auc. "
            "Numeric scores take spearman (default) or mae."
        ),
    ] = None,
    positive: Annotated[
        str | None, typer.Option(help="The class that f1 scores, when there are two classes.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="The NAME of the model to score, if several ran side by side.")
    ] = None,
    as_json: Json = False,
    **source: Any,
) -> None:
    """Score predictions against gold."""
    from propray import api
    from propray.cli import display

    show(
        api.evaluate(predicted, gold, metric=metric, positive=positive, model=model, **source),
        display.scores,
        as_json,
    )


@with_source_options(GOLD_OPTIONS)
def check(
    targets: Annotated[
        list[str],
        typer.Argument(help="A recipe, data (a file or folder for each split), or models and then a corpus."),
    ],
    assignments: Set = None,
    as_json: Json = False,
    **source: Any,
) -> None:
    """Estimate a recipe's size and time, list the problems of data, or time models on a corpus."""
    from propray import api
    from propray.cli import display

    if not assignments and api.is_model(targets[0]):
        *models, corpus = targets
        if not models or api.is_model(corpus):
            raise ConfigError(f"{corpus} is a model. To time it, name a corpus after it.")
        show(api.check_speed(models, corpus, **source), display.speeds, as_json)
    elif not assignments and api.is_data(targets[0]):
        show(api.check_data(targets, **source), display.data, as_json)
    elif len(targets) > 1:
        raise ConfigError(
            f"{targets[0]} is taken for a recipe. Check one at a time, and give its data with --set."
        )
    else:
        show(api.check_recipe(targets[0], api.parse_overrides(assignments or [])), display.recipe, as_json)


@with_source_options(GOLD_OPTIONS)
def convert(
    input: Annotated[str, typer.Argument(help="The data to convert, in any format that propray reads.")],
    output: Annotated[str, typer.Argument(help="A new file, or for brat a new folder.")],
    to: Annotated[
        str | None,
        typer.Option(
            help="The format to write: label-studio, doccano, prodigy, brat, ptc, nlp4if or jigsaw. "
            "Default: inferred from the output's name."
        ),
    ] = None,
    as_json: Json = False,
    **source: Any,
) -> None:
    """Write data in another format, and say what that format cannot hold."""
    from propray import api
    from propray.cli import display

    show(api.convert(input, output, to, **source), display.written, as_json)


def fetch(
    name: Annotated[str, typer.Argument(help="The corpus to download: banking77, ptc or openwebtext.")],
    output: Annotated[Path | None, typer.Option(help="The folder to fill. Default: data/NAME.")] = None,
    shards: Annotated[
        int, typer.Option(help="The number of OpenWebText's 80 shards to fetch. Each has 100,000 documents.")
    ] = 1,
    url: Annotated[str | None, typer.Option(help="A mirror of the same archive or files.")] = None,
    as_json: Json = False,
) -> None:
    """Download and check a public corpus. Running again resumes."""
    from propray import api

    download = api.fetch(name, output, shards, url)
    usage = " ".join(f"--set {key}={path}" for key, path in download.recipe_keys.items())
    show(download.paths, lambda _: f"{download.credit}\nUse it with {usage}", as_json)
