"""Reads the Propaganda Techniques Corpus of SemEval-2020 Task 11, in either release, and NLP4IF's fragments.

A split is named by its labels file, its folder of labels files or its folder of articles. A labels line is
`article [technique] start end`, and the articles of `train-*` lie beside it in `train-articles`.
"""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace

from propray import paths
from propray.errors import DataError
from propray.formats.annotations.offsets import check_span
from propray.formats.files import texts
from propray.formats.rows import Row
from propray.paths import AnyPath, Entry
from propray.recipe.data import Source
from propray.records import Record, Span

_ARTICLE = re.compile(r"article(\d+)\.txt")
_LABELS = re.compile(r"article(\d+)\..*labels")
_LINE = re.compile(r"(\d+)[\t ,;]+(?:(.+?)[\t ,;]+)?(-?\d+)[\t ,;]+(-?\d+)[\t ,;]*")
_FRAGMENTS = re.compile("flc(?!-tc)", re.IGNORECASE)
"""A pattern for the names of NLP4IF's fragment files. Three of their fragments end past the article."""
_CLIPPED = "a fragment ends past its article, and only what lies inside is kept"


def matches(path: AnyPath) -> bool:
    if path.is_dir():
        names = [name for name in paths.names(path) if name.endswith((".txt", ".labels"))]
        return bool(names) and all(_ARTICLE.fullmatch(name) or _LABELS.fullmatch(name) for name in names)
    if path.suffix.lower() in (".tsv", ".txt"):
        with path.open("rb") as file:
            first = file.read(1000).decode("utf-8-sig", "replace").lstrip().partition("\n")[0]
        return "\t" in first and _LINE.fullmatch(first.strip()) is not None
    return path.suffix.lower() in (".labels", ".out")


def files(path: AnyPath) -> list[AnyPath]:
    """Return every file that reading the split depends on."""
    return [*_labels_files(path), *articles_of(path).values()]


def version(files: list[Entry]) -> str:
    """Return a hash of the files' names, sizes and versions."""
    return hashlib.sha256(repr([(file.path.name, *file[1:]) for file in files]).encode()).hexdigest()


def read(path: AnyPath, source: Source) -> Iterator[Row]:
    """Yield one row per article. If there are labels, an article that they do not mention has no spans."""
    articles = articles_of(path)
    spans = _spans_by_article(path)
    for article, placed_spans in spans.items():
        if article not in articles:
            place = placed_spans[0][0] if placed_spans else path
            raise DataError(f"{place}: there is no article{article}.txt in {_articles_folder(path)}.")
    annotated = bool(_labels_files(path))
    if (path.is_dir() and annotated) or _LABELS.fullmatch(path.name):
        articles = {article: file for article, file in articles.items() if article in spans}
    if path.suffix.lower() == ".out":
        # A submission must keep its template's order.
        articles = {article: articles[article] for article in spans} | articles
    for article, file in articles.items():
        row = texts.read_document(file, source)
        if row.values is not None:
            values = {source.id_column: article, **row.values}
            if annotated:
                text = row.values[source.text_column]
                article_spans = spans.get(article, [])
                if _FRAGMENTS.search(path.name):
                    clipped = tuple(_CLIPPED for _, span in article_spans if span.end > len(text))
                    row = replace(row, notes=clipped)
                    article_spans = [
                        (where, replace(span, end=min(span.end, len(text))))
                        for where, span in article_spans
                        if span.start < len(text)
                    ]
                values["spans"] = [_checked(where, span, text).to_dict() for where, span in article_spans]
            row = replace(row, values=values)
        yield row


def read_predictions(path: AnyPath) -> list[Record]:
    """Read spans without their texts, since a submission file has no articles beside it."""
    return [
        Record(article, "", spans=[_checked(place, span, None) for place, span in placed_spans])
        for article, placed_spans in _spans_by_article(path).items()
    ]


def _checked(place: str, span: Span, text: str | None) -> Span:
    try:
        check_span(span, text)
    except DataError as error:
        raise DataError(f"{place}: {error}") from None
    return span


def _labels_files(path: AnyPath) -> list[AnyPath]:
    if path.is_dir():
        return [path / name for name in sorted(paths.names(path)) if name.endswith(".labels")]
    return [path]


def _spans_by_article(path: AnyPath) -> dict[str, list[tuple[str, Span]]]:
    """Return each article's spans, with the file and line that each was read from."""
    spans: dict[str, list[tuple[str, Span]]] = {}
    for file in _labels_files(path):
        if name_match := _LABELS.fullmatch(file.name):
            spans.setdefault(name_match[1], [])
        for number, match in parsed_lines(file, _LINE, "an optional technique, a start and an end"):
            article, label, start, end = match.groups()
            span = Span(int(start), int(end), None if label == "?" else label)
            spans.setdefault(article, []).append((f"{file} line {number}", span))
    return spans


def parsed_lines(file: AnyPath, pattern: re.Pattern[str], fields: str) -> Iterator[tuple[int, re.Match[str]]]:
    """Yield the number and the match of each line that is not blank.

    `fields` describes what follows the article's number, for the error message.
    """
    for number, line in enumerate(file.read_text(encoding="utf-8-sig").splitlines(), 1):
        if not line.strip(" \t,;"):
            continue
        if not (match := pattern.fullmatch(line.replace('"', "").strip())):
            raise DataError(
                f"{file} line {number}: cannot read {line[:80]!r}. Each line holds an article's number, "
                f"{fields}, separated by tabs, with no header."
            )
        yield number, match


def _articles_folder(path: AnyPath) -> AnyPath:
    if path.is_dir() and any(map(_ARTICLE.fullmatch, paths.names(path))):
        return path
    if _LABELS.fullmatch(path.name):
        return _articles_folder(path.parent)
    return path.with_name(re.split(r"[-._]", path.name)[0] + "-articles")


def articles_of(path: AnyPath) -> dict[str, AnyPath]:
    """Return the split's article files by article number."""
    folder = _articles_folder(path)
    if not folder.is_dir():
        raise DataError(f"{path}: its articles are not in {folder}. Keep that folder beside the labels.")
    return {
        match[1]: folder / match[0] for match in map(_ARTICLE.fullmatch, sorted(paths.names(folder))) if match
    }
