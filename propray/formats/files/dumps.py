"""Reads the text files of public dumps: Common Crawl's WET, and WikiExtractor's output for Wikipedia."""

import re
from collections.abc import Iterator
from typing import IO
from xml.sax.saxutils import unescape

from propray.errors import DataError
from propray.formats.rows import MAX_ROW_BYTES, NOT_UTF8, TOO_LARGE, Row
from propray.paths import AnyPath
from propray.recipe.data import Source

WARC = re.compile(rb"WARC/\d\.\d+\r?\n")
WIKIEXTRACTOR = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*<doc id="\d+"(?: revid="\d*")? url="[^"]*" title=".*">\r?\n'
)
DUMP_NAME = re.compile(r"wiki_\d\d|.*\.wet")
_ATTRIBUTE = re.compile(r'(\w+)="(.*?)"(?= \w+="|>\s*$)')


def read_wet(path: AnyPath, file: IO[bytes], source: Source) -> Iterator[Row]:
    """Yield a row for each page, with its `url` and `date`."""
    number = 0
    while line := file.readline(MAX_ROW_BYTES):
        number += 1
        if not line.strip():
            continue
        first_line, headers = number, {}
        while header := file.readline(MAX_ROW_BYTES).decode(errors="replace").strip():
            name, _, value = header.partition(":")
            headers[name.lower()] = value.strip()
            number += 1
        if not (WARC.match(line) and headers.get("content-length", "").isdecimal()):
            raise EOFError(f"no whole WARC header at line {first_line}")
        if headers.get("warc-type") == "response":
            raise DataError(
                f"{path} is a WARC file of whole web pages. Use the crawl's WET files, or extract the text "
                "with warcio and trafilatura."
            )
        size = left = int(headers["content-length"])
        body = b""
        while left:
            if not (body := file.read(min(left, MAX_ROW_BYTES))):
                raise EOFError(f"the WARC record at line {first_line} has no end")
            left -= len(body)
            number += body.count(b"\n")
        number += 1
        if headers.get("warc-type") == "conversion":
            columns = {"url": headers.get("warc-target-uri"), "date": headers.get("warc-date")}
            yield _row(path, first_line, body, size, columns, source)


def read_wikiextractor(path: AnyPath, file: IO[bytes], source: Source) -> Iterator[Row]:
    """Yield a row for each article, with its `id`, `url` and `title`."""
    lines = enumerate(iter(lambda: file.readline(MAX_ROW_BYTES), b""), 1)
    for number, line in lines:
        if not line.strip():
            continue
        if not WIKIEXTRACTOR.match(line):
            raise DataError(f"{path} line {number}: this is outside WikiExtractor's <doc> tags. Remove it.")
        columns = dict(_ATTRIBUTE.findall(line.decode(errors="replace")))
        body, size = [], 0
        for _, line in lines:
            if line.strip() == b"</doc>":
                break
            if (size := size + len(line)) <= MAX_ROW_BYTES:
                body.append(line)
        else:
            raise EOFError(f"the <doc> at line {number} has no end")
        row = _row(path, number, b"".join(body).strip(), size, columns, source)
        if row.values:
            row.values = {**row.values, source.text_column: unescape(row.values[source.text_column])}
        yield row


def _row(path: AnyPath, line: int, body: bytes, size: int, columns: dict, source: Source) -> Row:
    if size > MAX_ROW_BYTES:
        return Row(path, line, problem=TOO_LARGE)
    try:
        return Row(path, line, {**columns, source.text_column: body.decode()})
    except UnicodeDecodeError:
        return Row(path, line, problem=NOT_UTF8)
