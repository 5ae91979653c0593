"""The `audit` commands."""

from typing import Annotated

import typer

from propray.cli.options import Json, LlmConcurrency, LlmMovedFrom, LlmUrl, llm_keys, show

audit = typer.Typer(
    help="Measure how right an output of `tag` is, and find the cut for a wanted precision.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
Tagged = Annotated[str, typer.Argument(help="An output of `tag`.")]


@audit.command()
def draw(
    output: Tagged,
    sheet: Annotated[str, typer.Argument(help="A .csv, .tsv or .xlsx sheet. If it exists, rows are added.")],
    rows: Annotated[int, typer.Option(min=0, help="The number of rows to draw.")] = 300,
    keep: Annotated[
        str | None,
        typer.Option(metavar="CONDITION", help="The cut to audit, as in `tag`. Default: the output's own."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, help="The seed. Default: one from the sheet's name.")
    ] = None,
    answer_with: Annotated[
        str | None, typer.Option(metavar="MODEL", help="A larger model or a language model that answers.")
    ] = None,
    llm_url: LlmUrl = None,
    llm_moved_from: LlmMovedFrom = None,
    llm_max_requests: Annotated[
        int | None, typer.Option(min=1, help="The most requests for this model and prompt. Default: 2,000.")
    ] = None,
    llm_concurrency: LlmConcurrency = None,
    as_json: Json = False,
) -> None:
    """Draw rows from both sides of the cut into a sheet, which hides the model's answers."""
    from propray import api
    from propray.cli import display

    llm = llm_keys(llm_url, llm_moved_from, llm_max_requests, llm_concurrency)
    result = api.audit_draw(output, sheet, rows, keep=keep, seed=seed, answer_with=answer_with, llm=llm)
    show(result, lambda drawn: display.audit_drawn(drawn, output), as_json)


@audit.command()
def score(
    output: Tagged,
    sheets: Annotated[
        list[str], typer.Argument(metavar="SHEET...", help="The answered sheets of one audit.")
    ],
    min_precision: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Find the widest cut with this precision, such as 0.9."),
    ] = None,
    page: Annotated[str | None, typer.Option(help="The page to write. Default: beside the sheet.")] = None,
    track: Annotated[bool, typer.Option(help="Log the audit to MLflow, as the model's run was.")] = True,
    as_json: Json = False,
) -> None:
    """Give the cut's precision and recall, with 95% intervals, from the sheet's answers."""
    from propray import api
    from propray.cli import display

    result = api.audit_score(output, sheets, min_precision=min_precision, page=page, track=track)
    show(result, display.audit_scored, as_json)
