"""Keeps a command from writing over, or into, what it reads."""

import os
from collections.abc import Iterable, Sequence

from propray import paths
from propray.errors import ConfigError
from propray.formats.files import discovery
from propray.paths import AnyPath
from propray.recipe.data import Source

Input = Source | AnyPath | str | os.PathLike[str]


def check_not_an_input(output: AnyPath, inputs: Iterable[Input], written: Sequence[AnyPath] = ()) -> None:
    """Refuse an `output` that is an input, holds one or lies inside one.

    If only some paths in it are `written`, just those count. Links are followed, and a pattern counts as
    every file that it would match.
    """
    written = written or [output]
    written = [*written, *map(paths.resolved, written)]
    for given in inputs:
        for name in given.path if isinstance(given, Source) else [str(given)]:
            if "://" in name and not name.startswith("s3://"):
                continue
            spellings = {paths.to_path(name), paths.resolved(paths.to_path(name))}
            source = Source(path=list(map(str, spellings)))
            if any(
                discovery.reaches(source, path) or any(paths.relative(read, path) for read in spellings)
                for path in written
            ):
                raise ConfigError(
                    f"{output} is the input {name}, holds it or lies inside it. Name another output."
                )
