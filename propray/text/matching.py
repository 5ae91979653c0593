"""Finds terms and regular expressions in text, at word edges."""

import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from propray.text.units import Range, words

_WORDS_PER_SEARCH = 1000
_LONGEST_PATTERN_MATCH = 100
"""The number of words up to which a pattern's match is sure to be found whole."""


class Match(NamedTuple):
    start: int
    end: int
    entry: int
    """The index of the term that matched. Patterns are numbered after the terms."""


class Matcher:
    """A set of terms and patterns. A term matches the same words, whatever space lies between them."""

    def __init__(self, terms: Sequence[str], patterns: Sequence[str], case_sensitive: bool) -> None:
        # Imported here, so that a machine which only runs networks can do without these libraries.
        import ahocorasick_rs

        self._case_sensitive, self._first_pattern = case_sensitive, len(terms)
        self._automaton = ahocorasick_rs.AhoCorasick(
            (search_form(term, case_sensitive) for term in terms),
            implementation=ahocorasick_rs.Implementation.ContiguousNFA,
            store_patterns=False,
        )
        self._patterns = [compile_pattern(pattern, case_sensitive) for pattern in patterns]

    def __call__(self, text: str) -> list[Match]:
        """Return every match, including those that overlap."""
        ranges = words(text)
        form = _joined(text, ranges, self._case_sensitive)
        matches = list(self._pattern_matches(text, ranges)) if self._patterns else []
        if found := self._automaton.find_matches_as_indexes(form, overlapping=True):
            spaces = list(accumulate((len(word) + 1 for word in form[1:-1].split(" ")), initial=0))
            for entry, start, end in found:
                first, last = bisect_left(spaces, start), bisect_left(spaces, end - 1) - 1
                if first <= last < len(ranges):
                    matches.append(Match(ranges[first][0], ranges[last][1], entry))
        return matches

    def _pattern_matches(self, text: str, ranges: Sequence[Range]) -> Iterator[Match]:
        # One search takes linear time, but finding all matches can take quadratic time. Pieces bound that.
        for first in range(0, len(ranges), _WORDS_PER_SEARCH):
            piece = ranges[first : first + _WORDS_PER_SEARCH + _LONGEST_PATTERN_MATCH]
            starts, ends = {start for start, _ in piece[:_WORDS_PER_SEARCH]}, {end for _, end in piece}
            offset = piece[0][0]
            for entry, pattern in enumerate(self._patterns, self._first_pattern):
                for match in pattern.finditer(text[offset : piece[-1][1]]):
                    start, end = offset + match.start(), offset + match.end()
                    if start < end and start in starts and end in ends:
                        yield Match(start, end, entry)


def longest_matches(matches: Iterable[Match]) -> list[Match]:
    """Drop each match that overlaps a longer or an earlier one, and return the rest in order.

    Entries that match exactly the same characters are all kept, with the lowest first.
    """
    kept, kept_ranges, covered = [], set(), set[int]()
    for match in sorted(matches, key=lambda match: (match.start - match.end, match)):
        characters = range(match.start, match.end)
        if characters in kept_ranges or covered.isdisjoint(characters):
            kept.append(match)
            kept_ranges.add(characters)
            covered.update(characters)
    return sorted(kept)


def compile_pattern(pattern: str, case_sensitive: bool) -> Any:
    """Compile a pattern with RE2, which never backtracks. A bad one raises `ValueError`."""
    import re2

    options = re2.Options()
    options.case_sensitive, options.longest_match, options.log_errors = case_sensitive, True, False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None


def search_form(term: str, case_sensitive: bool) -> str:
    """Return the form in which a term is searched for. Terms with the same form match the same text."""
    if term.isascii() and term.replace(" ", "").isalnum():
        # Most terms are plain words, and a list may have millions.
        return f" {' '.join((term if case_sensitive else term.lower()).split())} "
    return _joined(term, words(term), case_sensitive)


def _joined(text: str, ranges: Sequence[Range], case_sensitive: bool) -> str:
    """Return the words with one space between them and at both ends."""
    joined = f" {' '.join([text[start:end] for start, end in ranges])} "
    return unicodedata.normalize("NFC", joined if case_sensitive else joined.casefold())
