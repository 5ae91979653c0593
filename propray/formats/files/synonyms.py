"""Reads synonyms in Solr's text format, or from the `data.*` files of WordNet's `dict` folder."""

import re
from collections import defaultdict
from collections.abc import Iterator

from propray.errors import DataError
from propray.formats.rows import NOT_UTF8
from propray.paths import AnyPath

_PARTS_OF_SPEECH = ("noun", "verb", "adj", "adv")


def files(path: AnyPath) -> list[AnyPath]:
    """Return the synonym file itself, or the WordNet data files in the folder."""
    candidates = [path] if path.is_file() else [path / f"data.{part}" for part in _PARTS_OF_SPEECH]
    if not (existing := [file for file in candidates if file.is_file()]):
        raise DataError(f"{path} is neither a file of synonyms nor a folder with WordNet's data.noun.")
    return existing


def read_synonyms(path: AnyPath) -> dict[str, list[str]]:
    """Return a map from each word, in lower case, to its synonyms."""
    synonyms_of: dict[str, set[str]] = defaultdict(set)
    for file in files(path):
        try:
            lines = file.read_text(encoding="utf-8-sig").splitlines()
        except UnicodeDecodeError:
            raise DataError(f"{file}: {NOT_UTF8}") from None
        for words, synonyms in (_parse_solr if file == path else _parse_wordnet)(lines):
            for word in words:
                synonyms_of[word.casefold()].update(
                    synonym for synonym in synonyms if synonym.casefold() != word.casefold()
                )
    if not any(synonyms_of.values()):
        raise DataError(f"{path} holds no synonyms. Write a group per line, such as: big, large, huge")
    return {word: sorted(synonyms) for word, synonyms in synonyms_of.items() if synonyms}


def _parse_solr(lines: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Yield each line's words and their synonyms. `a, b` stand for each other; `a => b` gives b for a."""
    for line in (line for line in lines if not line.lstrip().startswith("#")):
        sides = [[word.strip(' "') for word in re.split("[,;\t]", side)] for side in line.split("=>")]
        yield list(filter(None, sides[0])), list(filter(None, sides[-1]))


def _parse_wordnet(lines: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    for match in filter(None, (re.match(r"\d{8} \d\d \w ([0-9a-f]{2}) (.*)", line) for line in lines)):
        entries = match[2].split()[: 2 * int(match[1], 16) : 2]
        words = [re.sub(r"\(\w+\)$", "", entry).replace("_", " ") for entry in entries]
        yield words, words
