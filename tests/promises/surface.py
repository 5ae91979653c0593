"""Lists everything that a program may rely on. `make surface` adds what is new to surface.txt."""

import dataclasses
import inspect
import tempfile
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer
from pydantic import BaseModel

import propray
from propray import cli
from tests.promises.returned_keys import returned_keys

ROOT = Path(__file__).parents[2]
PROMISED = Path(__file__).with_name("surface.txt")


def surface(scratch):
    recipes = (path.relative_to(ROOT / "jobs").with_suffix("") for path in ROOT.glob("jobs/**/*.yaml"))
    return {
        *(line for name in propray.__all__ for line in _of_name(name, getattr(propray, name))),
        *_of_command("propray", typer.main.get_command(cli.app)),
        *_of_type("key ", propray.Recipe),
        *(f"recipe {name}" for name in recipes),
        *returned_keys(scratch),
    }


def _of_name(name, thing):
    yield f"python {name}"
    if thing is propray.Model:
        yield from _of_name("Model.predict", thing.predict)
    if inspect.isfunction(thing) or dataclasses.is_dataclass(thing):
        for position, parameter in enumerate(inspect.signature(thing).parameters.values()):
            place = position if parameter.kind == parameter.POSITIONAL_OR_KEYWORD else "keyword"
            yield f"python {name}({parameter.name}) {place}"


def _of_command(name, command):
    yield name
    for position, parameter in enumerate(command.params):
        for flag in parameter.opts:
            yield f"{name} {flag if flag.startswith('-') else f'argument {position}'}"
    for word, inner in getattr(command, "commands", {}).items():
        yield from _of_command(f"{name} {word}", inner)


def _of_type(name, kind):
    if get_origin(kind) is Literal:
        yield from (f"{name[:-1]}={choice}" for choice in get_args(kind))
    elif get_origin(kind):
        yield from (line for inner in get_args(kind) for line in _of_type(name, inner))
    elif inspect.isclass(kind) and issubclass(kind, BaseModel):
        for key, field in kind.model_fields.items():
            yield name + key
            yield from _of_type(f"{name}{key}.", field.annotation)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        lines = {*PROMISED.read_text().splitlines(), *surface(Path(folder))}
    PROMISED.write_text("".join(f"{line}\n" for line in sorted(lines)))
