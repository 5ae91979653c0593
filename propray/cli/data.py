"""Commands for data files."""

from pathlib import Path
from typing import Annotated, Any

import typer

from propray.cli.options import GOLD_OPTIONS, Json, Set, reading, show
from propray.errors import ConfigError, suggest


@reading(GOLD_OPTIONS)
def evaluate(
    predicted: Annotated[str, typer.Argument(help="The output of `tag`, or a submission file.")],
    gold: Annotated[str, typer.Argument(help="The gold; the options below say how to read it.")],
    metric: Annotated[
        str | None,
        typer.Option(
            help="Of spans: overlap (default), typed-overlap, character, exact or technique. "
            "Of texts: f1 (default), macro-f1, accuracy or auc."
        ),
    ] = None,
    positive: Annotated[str | None, typer.Option(help="Of two classes, the one that f1 is about.")] = None,
    as_json: Json = False,
    **source: Any,
) -> None:
    """Score predictions against gold."""
    from propray import api, display

    show(api.evaluate(predicted, gold, metric=metric, positive=positive, **source), display.scores, as_json)


@reading(GOLD_OPTIONS)
def check(
    targets: Annotated[list[str], typer.Argument(help="A recipe, or data: a file or folder for each split.")],
    assignments: Set = None,
    as_json: Json = False,
    **source: Any,
) -> None:
    """Validate a recipe and estimate its size and time, or summarise data and list its problems."""
    from propray import api, display
    from propray.controller.check import check_data, check_recipe
    from propray.recipe.loading import built_in, load_recipe, parse_overrides

    first, path = targets[0], Path(targets[0])
    is_data = (path.exists() or path.suffix or "://" in first) and path.suffix.lower() not in (
        ".yaml",
        ".yml",
    )
    if is_data and not assignments and first not in built_in():
        show(check_data([api.source_of(target, **source) for target in targets]), display.data, as_json)
    elif len(targets) > 1:
        raise ConfigError(
            f"{first} is taken for a recipe. Check one at a time, and give its data with --set."
        )
    else:
        show(check_recipe(load_recipe(first, parse_overrides(assignments or []))), display.recipe, as_json)


@reading(GOLD_OPTIONS)
def convert(
    input: Annotated[str, typer.Argument(help="Anything that propray reads.")],
    output: Annotated[str, typer.Argument(help="A new file, or for brat a new folder.")],
    to: Annotated[
        str | None,
        typer.Option(
            help="label-studio, doccano, prodigy, brat, ptc, nlp4if or jigsaw. Default: by the name."
        ),
    ] = None,
    as_json: Json = False,
    **source: Any,
) -> None:
    """Write data in another format, and say what that cannot hold."""
    from propray import api, display
    from propray.controller import converting
    from propray.paths import place

    show(converting.convert(api.source_of(input, **source), place(output), to), display.written, as_json)


def fetch(
    name: Annotated[str, typer.Argument(help="ptc or openwebtext.")],
    output: Annotated[Path | None, typer.Option(help="The folder to fill. Default: data/NAME.")] = None,
    shards: Annotated[int, typer.Option(help="Of OpenWebText's 80, with 100,000 documents each.")] = 1,
    url: Annotated[str | None, typer.Option(help="A mirror of the same archive or shards.")] = None,
    as_json: Json = False,
) -> None:
    """Download and check a public corpus. Running again resumes."""
    from propray.formats import fetch as downloads

    folder = output or Path("data", name)
    if name == "ptc":
        downloads.fetch_ptc(folder, url or downloads.PTC_URL)
        found = {"train": str(folder / "train-task-si.labels"), "dev": str(folder / "dev-task-si.labels")}
        credit, usage = downloads.PTC_CREDIT, f"data.train={found['train']} --set data.test={found['dev']}"
    elif name == "openwebtext":
        downloads.fetch_openwebtext(folder, shards, url or downloads.OPENWEBTEXT_URL)
        found, credit, usage = {}, downloads.OPENWEBTEXT_CREDIT, f"data.pool={folder}"
    else:
        raise ConfigError(f"There is no corpus {name}. {suggest(name, ['ptc', 'openwebtext'])}")
    show({"folder": str(folder), **found}, lambda _: f"{credit}\nUse it with --set {usage}", as_json)
