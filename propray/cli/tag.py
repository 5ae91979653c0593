"""The `tag` command."""

from typing import Annotated, Any

import typer

from propray.cli.options import (
    TEXT_OPTIONS,
    Json,
    LlmConcurrency,
    LlmMovedFrom,
    LlmUrl,
    llm_keys,
    only_results_on_stdout,
    show,
    with_source_options,
)
from propray.errors import ConfigError


@with_source_options(TEXT_OPTIONS)
def tag(
    input: Annotated[
        str,
        typer.Argument(help="A file, folder or pattern, on disk or s3://; hf://OWNER/NAME; or - for stdin."),
    ],
    output: Annotated[
        str, typer.Argument(help="A folder for Parquet shards, a file such as out.csv, or - for stdout.")
    ],
    model: Annotated[
        list[str] | None,
        typer.Option(
            help="A model folder, or a classifier's folder or hub name. Several run in turn, "
            "or side by side if each is given as NAME=MODEL. Without one, INPUT is an output to filter."
        ),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CONDITION",
            help="Write only the rows that pass, such as 'probs.sports>0.9', 'score>=3' or 'spans.PER>0'.",
        ),
    ] = None,
    keep_top: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Write only the best share of the rows, such as 0.1."),
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(help="What to rank the rows by and show the distribution of, such as probs.sports."),
    ] = None,
    probs: Annotated[
        str, typer.Option(help="How to write probabilities: as one struct, or as columns, one per label.")
    ] = "struct",
    unit: Annotated[
        str,
        typer.Option(help="What to tag and write as a row: each row, paragraph or sentence of the input."),
    ] = "row",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an unedited output of another model or input.")
    ] = False,
    workers: Annotated[
        int | None,
        typer.Option(min=1, help="The number of workers. Default: as many as the GPUs or CPUs can use."),
    ] = None,
    cpus: Annotated[
        int | None, typer.Option(help="The CPUs per worker. Default: as many as leave room for all workers.")
    ] = None,
    gpus: Annotated[
        float | None, typer.Option(help="The GPUs per worker: 1, a fraction such as 0.5, or 0.")
    ] = None,
    backend: Annotated[
        str,
        typer.Option(
            help="The backend to run on: ray, local, or auto, which starts no Ray for a single shard."
        ),
    ] = "auto",
    precision: Annotated[
        str, typer.Option(help="The numeric precision: auto, fp32, bf16, fp16 or int8.")
    ] = "auto",
    long_text: Annotated[
        str,
        typer.Option(
            help="How a classifier reads a text that is longer than its window: the max or the mean over "
            "windows (max, windows), its start, or its two ends. auto is the model's own way."
        ),
    ] = "auto",
    max_rejected: Annotated[
        float, typer.Option(help="The share of bad rows above which the command fails.")
    ] = 0.05,
    trust_remote_code: Annotated[
        bool, typer.Option("--trust-remote-code", help="Run the model's own Python code.")
    ] = False,
    llm_url: LlmUrl = None,
    llm_moved_from: LlmMovedFrom = None,
    llm_max_requests: Annotated[
        int | None, typer.Option(min=1, help="The most requests to send for this output. Default: 2,000.")
    ] = None,
    llm_concurrency: LlmConcurrency = None,
    as_json: Json = False,
    **source: Any,
) -> None:
    """Tag text with a saved model. Running again resumes."""
    from propray import api
    from propray.cli import display

    llm = llm_keys(llm_url, llm_moved_from, llm_max_requests, llm_concurrency)
    models = api.parse_models(model) if model else None
    options: dict[str, Any] = {
        "keep": keep,
        "probs": probs,
        "unit": unit,
        "precision": precision,
        "long_text": long_text,
        "max_rejected": max_rejected,
        "trust_remote_code": trust_remote_code,
        "llm": llm,
    }
    if output == "-":
        if keep_top is not None or by or not models:
            raise ConfigError("Tagging to stdout needs --model, and cannot rank rows. Name a file as output.")
        api.pipe(input, models, **options, **source)
        return
    if input == "-":
        raise ConfigError(f"Text from stdin goes to stdout. Write `propray tag - - ... > {output}`.")
    with only_results_on_stdout():
        totals = api.tag(
            input,
            output,
            model=models,
            keep_top=keep_top,
            by=by,
            overwrite=overwrite,
            workers=workers,
            cpus=cpus,
            gpus=gpus,
            backend=backend,
            **options,
            **source,
        )
    show(totals, display.tagged, as_json)
