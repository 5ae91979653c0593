"""Reads the sentence task of NLP4IF 2019. Its fragment task has the files that `ptc` reads.

A line is `article line label`. Lines count from 1, blank ones included, and a template has `?` as label.
"""

import re
from collections.abc import Iterator

from propray import paths
from propray.errors import DataError
from propray.formats.files import texts
from propray.formats.rows import Row
from propray.formats.shared_tasks import ptc
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.records import Record

_LINE = re.compile(r"(\d+)[\t ,;]+(\d+)[\t ,;]+([^\d\s,;].*?)[\t ,;]*")
_ENDINGS = (".labels", ".out")


def matches(path: AnyPath) -> bool:
    """Return whether the path holds sentence labels, judging by the first line that is not blank."""
    if not (path.is_dir() or path.suffix.lower() in (*_ENDINGS, ".txt")):
        return False
    labels_files = _labels_files(path)
    if not labels_files:
        return False
    file = labels_files[0]
    with file.open("rb") as raw:
        first = raw.read(1000).decode("utf-8-sig", "replace").lstrip(" \t\r\n,;").partition("\n")[0]
    match = _LINE.fullmatch(first.replace('"', "").strip())
    return bool(match) and (file.suffix.lower() != ".txt" or first.count("\t") == 2)


def files(path: AnyPath) -> list[AnyPath]:
    """Return every file that reading the split depends on."""
    return [*_labels_files(path), *ptc.articles_of(path).values()]


def read(path: AnyPath, source: Source) -> Iterator[Row]:
    """Yield a row for each article line that the labels list, in their order."""
    articles, loaded_article = ptc.articles_of(path), ""
    lines: list[re.Match[str]] = []
    for file, number, article, line, label in _rows(path):
        if article not in articles:
            raise DataError(f"{file} line {number}: there is no article{article}.txt beside the labels.")
        if article != loaded_article:
            row = texts.read_document(articles[article], source)
            if row.values is None:
                raise DataError(f"{row.place}: {row.problem}")
            lines, loaded_article = list(re.finditer(r"(?m)^[^\n]*", row.values[source.text_column])), article
        if not 0 < line <= len(lines):
            raise DataError(f"{file} line {number}: article{article}.txt has no line {line}.")
        values = {source.id_column: f"{article}:{line}", source.text_column: lines[line - 1][0].rstrip("\r")}
        yield Row(
            file, number, {**values, "doc_id": article, "offset": lines[line - 1].start(), "label": label}
        )


def read_predictions(path: AnyPath) -> list[Record]:
    return [
        Record(f"{article}:{line}", "", article, label=label) for _, _, article, line, label in _rows(path)
    ]


def to_line(record: Record) -> str:
    """Format the record as a line of a submission file."""
    if not re.fullmatch(r"\d+:\d+", record.id) or record.label is None:
        raise DataError(
            f"The row {record.id!r} is not a line of an article with one label. Tag the task's template file."
        )
    return "\t".join([*record.id.split(":"), " ".join(record.label.split())]) + "\n"


def _labels_files(path: AnyPath) -> list[AnyPath]:
    if path.is_dir():
        return [path / name for name in sorted(paths.names(path)) if name.endswith(_ENDINGS)]
    return [path]


def _rows(path: AnyPath) -> Iterator[tuple[AnyPath, int, str, int, str | None]]:
    for file in _labels_files(path):
        for number, match in ptc.parsed_lines(file, _LINE, "a line's number and a label"):
            yield file, number, match[1], int(match[2]), None if match[3] == "?" else match[3]
