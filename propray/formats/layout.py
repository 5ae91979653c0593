"""Works out which files a source names, and in which format each is."""

import os
from dataclasses import dataclass
from pathlib import Path

from propray.errors import DataError
from propray.formats import ptc
from propray.recipe.schema import Format, Source

_SUFFIXES: dict[str, Format] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "text",
}
_GZIPPED = ("jsonl", "csv")
_REMEDY = "Name the format with --format, or format beside the path in a recipe."


@dataclass(frozen=True)
class Part:
    """What one call of a reader reads. `name` starts the ids of rows that have none."""

    path: Path
    format: Format
    name: str


def format_of(path: Path) -> Format | None:
    name = path.name.lower()
    format = _SUFFIXES.get(Path(name.removesuffix(".gz")).suffix)
    return format if format in _GZIPPED or not name.endswith(".gz") else None


def parts(source: Source) -> list[Part]:
    paths = [Path(path) for path in source.path]
    for name, path in zip(source.path, paths, strict=True):
        if "://" in name:
            raise DataError(f"{name} is a URL. Download it and give its path.")
        if not path.exists():
            raise DataError(
                f"{path} does not exist. A path in a recipe is relative to that file, "
                "and one on the command line to the current folder."
            )
    root = Path(
        os.path.commonpath([path.absolute() if path.is_dir() else path.absolute().parent for path in paths])
    )
    return [
        Part(file, format, file.absolute().relative_to(root).as_posix())
        for path in paths
        for file, format in _files(path, source.format)
    ]


def files(source: Source) -> list[Path]:
    """Every file that reading the source opens."""
    return [
        file
        for part in parts(source)
        for file in (ptc.files(part.path) if part.format == "ptc" else [part.path])
    ]


def _files(path: Path, wanted: Format | None) -> list[tuple[Path, Format]]:
    if wanted == "ptc" or (wanted is None and ptc.matches(path)):
        return [(path, "ptc")]
    if not path.is_dir():
        format = wanted or format_of(path)
        if format is None:
            raise DataError(f"{path}: the name does not end in {', '.join(_SUFFIXES)} or .labels. {_REMEDY}")
        return [(path, format)]

    visible = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file() and not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
    ]
    found = [(file, format) for file in visible if (format := format_of(file))]
    if wanted:
        found = [item for item in found if item[1] == wanted] or [(file, wanted) for file in visible]
    if not found:
        raise DataError(f"{path} holds no file that ends in {', '.join(_SUFFIXES)}. Add some. {_REMEDY}")
    examples = {format: file.name for file, format in found}
    if len(examples) > 1:
        raise DataError(f"{path} mixes formats: {', '.join(examples.values())}. {_REMEDY}")
    return found
