"""The `export review` command."""

from typing import Annotated, Any

import typer

from propray.cli.options import TEXT_OPTIONS, Json, show, with_source_options


@with_source_options(TEXT_OPTIONS)
def review(
    silver: Annotated[str, typer.Argument(help="The output of `tag` or of a run, or a plain pool.")],
    output: Annotated[str, typer.Argument(help="A new .csv or .xlsx sheet, or a .json file of tasks.")],
    to: Annotated[
        str | None,
        typer.Option(
            help="The format: csv, xlsx, label-studio or doccano. "
            "Default: a sheet if the output is named like one, and otherwise label-studio."
        ),
    ] = None,
    rows: Annotated[int, typer.Option(min=1, help="The number of rows to write.")] = 200,
    gold: Annotated[
        list[str] | None,
        typer.Option(help="A labelled file, or a run, whose rows are left out. It may be given many times."),
    ] = None,
    unit: Annotated[
        str, typer.Option(help="What a plain pool is cut into: row, paragraph or sentence.")
    ] = "row",
    encoder: Annotated[
        str | None, typer.Option(help="A sentence encoder that compares texts. Default: compare their words.")
    ] = None,
    as_json: Json = False,
    **source: Any,
) -> None:
    """Choose the rows that are most worth labelling: uncertain, unlike each other, and not yet gold."""
    from propray import api
    from propray.cli import display

    result = api.export_review(silver, output, to, rows, gold=gold, unit=unit, encoder=encoder, **source)
    show(result, display.review, as_json)
