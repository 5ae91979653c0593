"""The options and printing helpers that commands share."""

import inspect
import json
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, redirect_stdout
from typing import Annotated, Any

import typer

Command = Callable[..., None]
Output = Annotated[str, typer.Argument(metavar="DIR", help="The output folder of a run or a sweep.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a recipe key.")]
Store = Annotated[str, typer.Option(help="The store that the recipe names.")]
LlmUrl = Annotated[
    str | None, typer.Option(help="The base URL of the server, if the model asks a language model.")
]
LlmMovedFrom = Annotated[
    str | None, typer.Option(help="The server's first URL, if it has moved since it was first asked.")
]
LlmConcurrency = Annotated[
    int | None, typer.Option(min=1, help="The most requests in flight at once. Default: 4.")
]

TEXT_OPTIONS = {
    "format": (
        None,
        "The format to read: jsonl, csv, xlsx, parquet, conll, brat, text (a document per file), "
        "lines (a text per line), tar, ptc, nlp4if or datasets. Default: inferred from the name.",
    ),
    "text_column": (
        "text",
        "The column that holds the text or a chat: its name, a path such as meta.title, or in a table "
        "without a header its number, from 1.",
    ),
    "id_column": ("id", "The column that holds each row's id."),
    "encoding": (None, "The encoding of text files, such as cp1252 or utf-16. Default: UTF-8."),
    "quote": ('"', "The character that quotes a table's cells."),
    "lang": (None, "The language of rows that have none."),
    "sheet": (None, "The sheet to read, if a workbook has several."),
    "config": (None, "The configuration to read, if a Hugging Face dataset has several."),
    "split": ("train", "The split to read from a Hugging Face dataset."),
}
GOLD_OPTIONS = {
    **TEXT_OPTIONS,
    "label_column": (
        None,
        "The column that holds the whole text's label, or comma-separated columns, one per label, "
        "with values from 0 to 1.",
    ),
    "label_separator": (None, "The separator between the labels in a cell."),
    "offsets": (
        None,
        "The unit of span offsets: codepoints, utf16, lf or utf16-lf (which count CRLF as one), or tokens.",
    ),
    "tag_column": (None, "The column of token tags: its name, or in CoNLL its number, counted from 1."),
    "annotator": (None, "The annotator whose labels to read. Default: the ground truth, or else the latest."),
    "unedited": (
        "skip",
        "Whether a model's suggestions that doccano returns unedited are gold: skip or gold.",
    ),
}


def with_source_options(options: Mapping[str, tuple[str | None, str]]) -> Callable[[Command], Command]:
    """Return a decorator that adds these options to a command, which takes them as `**source`."""

    def decorate(command: Command) -> Command:
        parameters = [
            parameter
            for parameter in inspect.signature(command).parameters.values()
            if parameter.name != "source"
        ]
        for name, (default, help_text) in options.items():
            annotation = Annotated[str | None, typer.Option(help=help_text)]
            parameters.append(
                inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
                )
            )
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return command

    return decorate


def only_results_on_stdout() -> AbstractContextManager[Any]:
    """Redirect stdout to stderr for the block, because Ray prints its notices of lost workers to stdout."""
    return redirect_stdout(sys.stderr)


def show(result: Mapping[str, Any], as_text: Callable[[Mapping[str, Any]], str], as_json: bool) -> None:
    """Print a result as JSON, or as the text that `as_text` makes of it."""
    print(json.dumps(result, indent=2, ensure_ascii=False) if as_json else as_text(result))


def llm_keys(
    url: str | None, moved_from: str | None, max_requests: int | None, concurrency: int | None
) -> dict[str, Any]:
    """Return the options for a language model as the Python functions take them."""
    return {"url": url, "moved_from": moved_from, "max_requests": max_requests, "concurrency": concurrency}
