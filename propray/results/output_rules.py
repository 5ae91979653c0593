"""Holds the rules that every command which writes follows, so that no output loses or mixes anything."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from propray import paths
from propray.errors import ConfigError
from propray.formats import discovery
from propray.formats.finished import BOOKS_INSIDE, MOVING
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.store.files import digest, read_json, write_json
from propray.store.writers import sole_writer

Input = Source | AnyPath | str | os.PathLike[str]


def books_beside(output: AnyPath) -> AnyPath:
    """Return the hidden folder in which propray keeps its books on an output that cannot hold them."""
    return output.with_name(f".{output.name}.propray")


def check_output_is_new(output: AnyPath) -> None:
    """Refuse an output that is an existing file or a folder with files in it."""
    files = (entry.path for entry in paths.listing(output))
    if output.is_file() or any(not paths.relative(file, output / BOOKS_INSIDE) for file in files):
        raise ConfigError(f"{output} exists. Name another output, or remove this one.")


def check_not_an_input(written: Sequence[AnyPath], inputs: Iterable[Input], output: AnyPath) -> None:
    """Refuse an `output` if one of the paths `written` is an input, holds one or lies inside one.

    Links are followed, and a pattern counts as every file that it would match.
    """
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


@contextmanager
def new_output(output: AnyPath, inputs: Iterable[Input] = ()) -> Iterator[AnyPath]:
    """Yield a path at which to write a file or a folder, which becomes `output` if the block succeeds.

    An output that exists, cannot be written or overlaps one of `inputs` is refused before the block starts.
    The path has the output's name, and files that the block writes beside it end up beside the output.
    """
    output = paths.resolved(output)
    # An empty folder may be a mount point, into which nothing can be moved from outside.
    is_folder = isinstance(output, Path) and output.is_dir()
    books = output / BOOKS_INSIDE if is_folder else books_beside(output)
    drafts, move_lists = books / "_draft", {books / MOVING, output / BOOKS_INSIDE / MOVING}
    if not any(file.is_file() for file in move_lists):
        check_output_is_new(output)
    check_not_an_input([output], inputs, output)
    # A random job is never the same as another writer's, so that one is refused and not waited for.
    with sole_writer(books, digest(os.urandom(8)), output):
        # A command that was killed while it moved its files in has left only some.
        for move_list in (file for file in move_lists if file.is_file()):
            for name in read_json(move_list):
                (output.parent / name).unlink(missing_ok=True)
            move_list.unlink()
        paths.remove_tree(drafts)
        try:
            yield drafts / output.name
            _publish(drafts, output)
        finally:
            paths.remove_tree(drafts)
    paths.remove_if_empty(books)


def _publish(drafts: AnyPath, output: AnyPath) -> None:
    # Deepest first, so that where a folder cannot move at once, a model's description comes last.
    files = sorted((entry.path for entry in paths.listing(drafts)), key=lambda file: -str(file).count("/"))
    names = [str(paths.relative(file, drafts)) for file in files]
    tops = sorted({name.partition("/")[0] for name in names}, key=lambda top: top == output.name)
    for top in tops:
        check_output_is_new(output.with_name(top))
    # A folder holds its own list, so that whoever reads the folder sees it.
    move_list = (drafts.parent if output.name in names else output / BOOKS_INSIDE) / MOVING
    if isinstance(output, Path) and not output.is_dir():
        names = tops
    else:
        write_json(move_list, names)
    for name in names:
        paths.move(drafts / name, output.parent / name)
    move_list.unlink(missing_ok=True)
