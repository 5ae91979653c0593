"""The `label` command."""

import sys
from typing import Annotated, Any

import typer

from propray.cli.options import TEXT_OPTIONS, with_source_options


@with_source_options(TEXT_OPTIONS)
def label(
    corpus: Annotated[str | None, typer.Argument(help="The unlabelled text: a file or a folder.")] = None,
    labels: Annotated[
        str | None, typer.Option(help="The .jsonl, .csv or .tsv file of labels. It may hold gold already.")
    ] = None,
    classes: Annotated[
        str | None, typer.Option(help="A file of class names to start with. More can be added on the page.")
    ] = None,
    multi_label: Annotated[
        bool, typer.Option("--multi-label", help="Let a text have several classes. Default: as in the gold.")
    ] = False,
    unit: Annotated[
        str, typer.Option(help="What the corpus is cut into: row, paragraph or sentence.")
    ] = "row",
    encoder: Annotated[
        str | None,
        typer.Option(help="The sentence encoder. Default: a MiniLM for the corpus's language."),
    ] = None,
    audit: Annotated[
        str | None, typer.Option(help="Fill in this sheet of `audit draw` instead, with no suggestions.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port. 0 takes any free one.")] = 0,
    open_browser: Annotated[
        bool, typer.Option("--open/--no-open", help="Open the page in a browser.")
    ] = True,
    **source: Any,
) -> None:
    """Label texts in the browser, while a model that follows your labels chooses the next ones."""
    from propray import api
    from propray.cli import display

    def announce(address: str) -> None:
        print(address, flush=True)
        print("Open this address. Each answer is saved at once. Press Ctrl+C to stop.", file=sys.stderr)

    result = api.label(
        corpus,
        labels,
        classes=classes,
        multi_label=multi_label,
        unit=unit,
        encoder=encoder,
        audit=audit,
        port=port,
        open_browser=open_browser,
        on_start=announce,
        **source,
    )
    print(display.labelled(result))
