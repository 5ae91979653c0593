"""The options and the way of printing that commands share."""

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

TEXT_OPTIONS = {
    "format": (
        None,
        "jsonl, csv, xlsx, parquet, conll, brat, text, tar, ptc, nlp4if or datasets. Default: by the name.",
    ),
    "text_column": ("text", "The column that holds the text."),
    "id_column": ("id", "The column that holds each row's id."),
    "lang": (None, "The language of rows that have none."),
    "sheet": (None, "Of a workbook that has several."),
    "config": (None, "Of a datasets set that has several."),
    "split": ("train", "Of a datasets set."),
}
GOLD_OPTIONS = {
    **TEXT_OPTIONS,
    "label_column": (None, "Of the whole text's label; or, with commas, a column of 0 to 1 per label."),
    "label_separator": (None, "What stands between the labels in a cell."),
    "offsets": (None, "What span offsets count: codepoints, utf16, or lf for CRLF as one."),
    "tag_column": (None, "Of token tags: its name, or in CoNLL its number from 1."),
    "annotator": (None, "Whose labels to read. Default: the ground truth, or else the latest."),
}


def reading(options: Mapping[str, tuple[str | None, str]]) -> Callable[[Command], Command]:
    """Gives a command these options, which it takes as `**source`."""

    def decorate(command: Command) -> Command:
        own = [item for item in inspect.signature(command).parameters.values() if item.name != "source"]
        for name, (default, meaning) in options.items():
            kind = Annotated[str | None, typer.Option(help=meaning)]
            own.append(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
            )
        command.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
        return command

    return decorate


def only_results_on_stdout() -> AbstractContextManager[Any]:
    """Ray prints its notices of lost workers to stdout."""
    return redirect_stdout(sys.stderr)


def show(result: Mapping[str, Any], as_text: Callable[[Mapping[str, Any]], str], as_json: bool) -> None:
    print(json.dumps(result, indent=2, ensure_ascii=False) if as_json else as_text(result))
