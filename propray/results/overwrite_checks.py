"""Decides what a run or a sweep may replace in its output folder."""

from collections.abc import Iterator, Mapping

from ruamel.yaml import YAML, YAMLError

from propray import paths
from propray.errors import ConfigError
from propray.formats.files.overlap import Input, check_not_an_input
from propray.models.folder import CASCADE, propray_model_at
from propray.outputs.manifest import Kind
from propray.outputs.output import Output
from propray.paths import AnyPath
from propray.recipe.loading import iteration_recipes, to_yaml, variants_of, without_password
from propray.recipe.schema import Recipe
from propray.results.result import CHAIN, MODEL_DETAILS, PREDICTIONS, REPORTS, RESULT, SWEEP_RESULT

RECIPE = "recipe.yaml"
_HEADER = "# Resolved by `propray run`, which rewrites this file. Copy it before you edit it.\n"
_FILES = (RECIPE, RESULT, MODEL_DETAILS, *REPORTS)
_FOLDERS = ("model", CASCADE, CHAIN, PREDICTIONS)


def check_output(output: AnyPath, recipe: Recipe | None = None, recipe_file: AnyPath | None = None) -> None:
    """Refuse a folder in which a run of `recipe` would replace something that it may not.

    If the run is of the folder's own `recipe.yaml`, which `recipe_file` says, edits to it are carried over.
    """
    written = _folder_of_files(output)
    if (output / SWEEP_RESULT).exists():
        raise ConfigError(f"{output} holds a sweep. Name another --output.")
    if recipe:
        check_not_an_input(output, inputs_of(recipe), [output / name for name in (*_FILES, *_FOLDERS)])
    is_own_recipe = is_recipe_of(output, recipe_file)
    written.check_replaceable({*_FILES, *replaced_by_run(written)} - ({RECIPE} if is_own_recipe else set()))
    if not written.files:
        written.check_replaceable(_FOLDERS)
    elif recipe and not is_own_recipe:
        _check_same_job(output, recipe)


def is_recipe_of(output: AnyPath, recipe_file: AnyPath | None) -> bool:
    """Return whether the file is the `recipe.yaml` that a run wrote in this folder, perhaps since edited."""
    is_same = recipe_file is not None and paths.resolved(recipe_file) == paths.resolved(output / RECIPE)
    return is_same and RECIPE in Output(output).files


def replaced_by_run(written: Output) -> set[str]:
    """Return those of propray's files in an output that a run replaces. Those of analyses stay."""
    return {name for name in written.files if name.partition("/")[0] in (*_FILES, *_FOLDERS)}


def check_sweep_output(output: AnyPath, cells: Mapping[str, Recipe]) -> None:
    """Refuse a folder in which a sweep would replace something that no sweep or run wrote.

    A sweep may be run again in its folder with other cells.
    """
    written = _folder_of_files(output)
    if (output / RESULT).exists():
        raise ConfigError(f"{output / RESULT} was not written by a sweep. Name another --output.")
    inputs = {repr(given): given for recipe in cells.values() for given in inputs_of(recipe)}
    check_not_an_input(output, inputs.values(), [output / "cells" / name for name in cells])
    written.check_replaceable((SWEEP_RESULT, *REPORTS))
    for name, recipe in cells.items():
        check_output(output / "cells" / name)
        _check_same_job(output / "cells" / name, recipe)


def inputs_of(recipe: Recipe) -> Iterator[Input]:
    """Yield the data and the models that a run reads."""
    yield from filter(None, (*recipe.data.gold_sources, recipe.data.pool))
    teacher = recipe.method.teacher_keys
    files = (teacher.classes, teacher.terms, teacher.rubric, teacher.nli) if teacher else ()
    names = [recipe.method.teacher_name, *files]
    for variant in variants_of(recipe).values() or [recipe]:
        for step in iteration_recipes(variant):
            names += [step.model.encoder, step.model.tagger, step.train.augment.synonyms]
    for name in names:
        if isinstance(name, str) and name.startswith(("/", "s3://")):
            # Of a run's output only the model is read, so another run may write beside it.
            yield propray_model_at(name) or name


def resolved_yaml(recipe: Recipe) -> str:
    """Return the text of the output's `recipe.yaml`, without the password that `tracking.uri` may hold."""
    return _HEADER + without_password(to_yaml(recipe.model_dump()))


def _folder_of_files(output: AnyPath) -> Output:
    if output.is_file():
        raise ConfigError(f"{output} is a file. Name a folder with --output.")
    written = Output(output)
    if written.manifest and written.manifest.kind != Kind.FILES:
        raise ConfigError(f"{output} is an output of `propray tag`. Name another --output.")
    return written


def _check_same_job(output: AnyPath, recipe: Recipe) -> None:
    """Refuse to replace the model of a run that shares neither its name nor its gold with this one."""
    if not (output / RECIPE).is_file():
        return
    try:
        earlier = YAML(typ="safe").load((output / RECIPE).read_bytes())
        name, gold = earlier["name"], earlier["data"]["train"]
    except (YAMLError, KeyError, TypeError):
        return
    if name != recipe.name and gold != recipe.data.model_dump()["train"]:
        raise ConfigError(
            f"{output} holds the model of the run {name}, which learned from other gold. "
            "Name another --output, or remove this one."
        )
