"""Lists of synonyms: Solr's text format, and the `data.*` files of WordNet's `dict` folder."""

import re
from collections import defaultdict
from collections.abc import Iterator

from propray.errors import DataError
from propray.formats.rows import NOT_UTF8
from propray.paths import AnyPath

_PARTS_OF_SPEECH = ("noun", "verb", "adj", "adv")


def files(path: AnyPath) -> list[AnyPath]:
    found = [path] if path.is_file() else [path / f"data.{part}" for part in _PARTS_OF_SPEECH]
    if not (found := [file for file in found if file.is_file()]):
        raise DataError(f"{path} is neither a file of synonyms nor a folder with WordNet's data.noun.")
    return found


def read_synonyms(path: AnyPath) -> dict[str, list[str]]:
    """For each word, in lower case, its synonyms."""
    found: dict[str, set[str]] = defaultdict(set)
    for file in files(path):
        try:
            lines = file.read_text(encoding="utf-8-sig").splitlines()
        except UnicodeDecodeError:
            raise DataError(f"{file}: {NOT_UTF8}") from None
        for words, synonyms in (_solr if file == path else _wordnet)(lines):
            for word in words:
                found[word.casefold()].update(own for own in synonyms if own.casefold() != word.casefold())
    if not any(found.values()):
        raise DataError(f"{path} holds no synonyms. Write a group per line, such as: big, large, huge")
    return {word: sorted(synonyms) for word, synonyms in found.items() if synonyms}


def _solr(lines: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """`a, b` stand for each other, and `a => b` gives b for a."""
    for line in (line for line in lines if not line.lstrip().startswith("#")):
        sides = [[word.strip(' "') for word in re.split("[,;\t]", side)] for side in line.split("=>")]
        yield list(filter(None, sides[0])), list(filter(None, sides[-1]))


def _wordnet(lines: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    for match in filter(None, (re.match(r"\d{8} \d\d \w ([0-9a-f]{2}) (.*)", line) for line in lines)):
        entries = match[2].split()[: 2 * int(match[1], 16) : 2]
        words = [re.sub(r"\(\w+\)$", "", entry).replace("_", " ") for entry in entries]
        yield words, words
