"""Works out which files a source names, and in which format each is."""

import fnmatch
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from propray import paths
from propray.errors import DataError
from propray.formats import archives, brat, conll, hub, nlp4if, ptc
from propray.formats.compression import plain_name
from propray.paths import AnyPath, Entry
from propray.recipe.data import Source
from propray.recipe.values import Format

_SUFFIXES: dict[str, Format] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".xlsx": "xlsx",
    ".ann": "brat",
    ".csv": "csv",
    ".tsv": "csv",
    **dict.fromkeys((".conll", ".conllu", ".iob", ".iob2", ".bio", ".bilou"), "conll"),
    ".txt": "text",
    ".tar": "tar",
}
SHARED_TASKS: dict[Format, Any] = {"nlp4if": nlp4if, "ptc": ptc}
"""Formats whose labels lie beside their articles."""
_COMPRESSIBLE = ("jsonl", "csv", "conll")
# These name what the rows look like, which is seen from the rows themselves.
_DIALECTS = ("json", "label-studio", "doccano", "prodigy")
_BESIDE_ARROW = ("state.json", "dataset_info.json")
_REMEDY = "Name the format with --format, or format beside the path in a recipe."
_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True, slots=True)
class Part:
    """What one call of a reader reads."""

    path: str
    format: Format
    name: str
    """Starts the ids of rows that have none."""
    size: int
    version: str
    shard: int = 0
    """Of a `datasets` set."""

    @property
    def signature(self) -> str:
        """Changes with the part's rows or their ids, and needs no reading."""
        return f"{self.name}|{self.format}|{self.size}|{self.version}"


def format_of(name: str) -> Format | None:
    if archives.matches(name):
        return "tar"
    plain = plain_name(name)
    format = _SUFFIXES.get(PurePath(plain).suffix)
    return format if format in _COMPRESSIBLE or plain == name.lower() else None


def parts(source: Source) -> list[Part]:
    """In the order given, and by name within a folder. A file that is named twice comes once."""
    sets = [name for name in source.path if name.startswith(hub.SCHEME) or source.format == "datasets"]
    found = [_expand(paths.to_path(name), source) for name in source.path if name not in sets]
    # Names start below the folder that all paths share, so a file keeps its name when others join it.
    shared = os.path.commonprefix([str(root).removesuffix("/") + "/" for root, _ in found])  # noqa: RUF071
    start = shared.rfind("/") + 1
    files = {
        str(file.path): Part(str(file.path), format, str(file.path)[start:] or file.path.name, *file[1:])
        for _, files in found
        for file, format in files
    }
    return [
        *files.values(),
        *(
            Part(name, "datasets", f"{name.rstrip('/').rpartition('/')[2]}/{source.split}-{n}", *shard, n)
            for name in sets
            for n, shard in enumerate(hub.shards(name, source))
        ),
    ]


def reaches(source: Source, path: AnyPath) -> bool:
    """Whether `path` is one of the source's own, lies in one of its folders or fits one of its patterns."""
    given = [paths.to_path(name) for name in source.path if not name.startswith(hub.SCHEME)]
    return any(
        path == own or paths.relative(path, own) or _fits(str(path).split("/"), str(own).split("/"))
        for own in given
    )


def _expand(path: AnyPath, source: Source) -> tuple[AnyPath, list[tuple[Entry, Format]]]:
    """The folder that a file, folder or pattern starts from, and its files."""
    wanted, is_file = source.format, path.is_file()
    if wanted in _DIALECTS:
        wanted = None if format_of(path.name) in ("csv", "xlsx") else "jsonl"
    if not is_file and (path / "dataset_dict.json").is_file():
        path = path / source.split
    if not is_file and not path.is_dir():
        return _match(path, wanted)
    for task, reader in SHARED_TASKS.items():
        if wanted == task or (wanted is None and reader.matches(path)):
            files = list(map(paths.entry, reader.files(path)))
            return path.parent, [(Entry(path, sum(file.size for file in files), ptc.version(files)), task)]
    if not is_file:
        return path, _of_one_format(path, _visible(path), wanted)
    format = wanted or format_of(path.name)
    if not wanted and (format in (None, "text") or path.suffix.lower() == ".tsv") and conll.matches(path):
        format = "conll"
    if format == "brat":
        return path.parent, _with_texts([paths.entry(file) for file in brat.files(path.with_suffix(".ann"))])
    if format is None:
        raise DataError(f"{path}: the name does not end in {', '.join(_SUFFIXES)} or .labels. {_REMEDY}")
    return path.parent, [(paths.entry(path), format)]


def _match(pattern: AnyPath, wanted: Format | None) -> tuple[AnyPath, list[tuple[Entry, Format]]]:
    root = pattern
    while _WILDCARD.search(str(root)) and root != root.parent and not root.is_dir():
        root = root.parent
    steps = (paths.relative(pattern, root) or "").split("/")
    files = [] if root == pattern else _visible(root)
    files = [file for file in files if _fits(str(paths.relative(file.path, root)).split("/"), steps)]
    if not files:
        raise DataError(
            f"{pattern} {'does not exist' if root == pattern else 'matches no file'}. A path in a recipe is "
            "relative to that file, and one on the command line to the current folder."
        )
    return root, _of_one_format(pattern, files, wanted)


def _fits(names: Sequence[str], steps: Sequence[str]) -> bool:
    """`**` stands for any number of folders, and a pattern that names a folder takes all of it."""
    if not steps or not names:
        return not steps
    if steps[0] == "**":
        return _fits(names, steps[1:]) or _fits(names[1:], steps)
    return fnmatch.fnmatchcase(names[0], steps[0]) and _fits(names[1:], steps[1:])


def _visible(folder: AnyPath) -> list[Entry]:
    hidden = re.compile(r"(^|/)[._]")
    return [
        file for file in paths.listing(folder) if not hidden.search(str(paths.relative(file.path, folder)))
    ]


def _of_one_format(path: AnyPath, files: list[Entry], wanted: Format | None) -> list[tuple[Entry, Format]]:
    files = [file for file in files if file.path.name not in _BESIDE_ARROW]
    if wanted in (None, "brat") and (annotated := _with_texts(files)):
        return annotated
    found = [(file, format) for file in files if (format := format_of(file.path.name))]
    if wanted:
        found = [item for item in found if item[1] == wanted] or [(file, wanted) for file in files]
    if not found:
        raise DataError(f"{path} holds no file that ends in {', '.join(_SUFFIXES)}. Add some. {_REMEDY}")
    examples = {format: file.path.name for file, format in found}
    if len(examples) > 1:
        raise DataError(f"{path} mixes formats: {', '.join(examples.values())}. {_REMEDY}")
    if not wanted and found[0][1] == "text" and conll.matches(found[0][0].path):
        return [(file, "conll") for file, _ in found]
    return found


def _with_texts(files: list[Entry]) -> list[tuple[Entry, Format]]:
    """If there are brat annotations: each, versioned with its text, and the texts that have none."""
    texts = {file.path: file for file in files if file.path.suffix == ".txt"}
    found: list[tuple[Entry, Format]] = []
    for file in (file for file in files if file.path.suffix == ".ann"):
        own = file.path.with_suffix(".txt")
        text = texts.pop(own, None) or paths.entry(brat.files(file.path)[1])
        found.append((Entry(file.path, file.size + text.size, file.version + text.version), "brat"))
    return found and [*found, *((text, "text") for text in texts.values())]
