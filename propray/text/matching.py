"""Finds terms and regular expressions in text, at word edges.

This file is copied into ONNX exports, so of propray it imports only what `deploy/onnx_files.py` supplies.
"""

import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import regex

from propray.text.units import BLANK_LINE, Range, words

CaseSensitive = bool | Literal["auto"]
"""With `auto`, only symbols and acronyms have to match in their own letter case."""

_LONGEST_SYMBOL, _LONGEST_ACRONYM = 2, 4
_WORDS_PER_SEARCH = 1000
_LONGEST_PATTERN_MATCH = 100
"""The number of words up to which a pattern's match is sure to be found whole."""
_PLAIN_PUNCTUATION = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201b\u02bc\u2032\u00b4\uff07", "'")
    | dict.fromkeys("\u201c\u201d\u201e", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212\ufe63\uff0d", "-")
)
"""Maps typographic apostrophes, quotes and hyphens to those of the keyboard. It moves no offset."""
_SOFT_HYPHEN = "\u00ad"
_NUMBER_SEPARATOR = regex.compile(
    r"""
      [.,'\u066b\u066c] (?<=\d.) (?=\d)                     # 2.5 and 1,000
    | \. (?<![\w.].) (?=\d)                                 # .5
    | [/:\u2044] (?<=(?<!\pL-?\d*)\d.) (?=\d)               # 1/2 and 10:30, but not COX-1/2
    | [\u00a0\u2009\u202f] (?<=\b\d{1,3}.) (?=\d{3}(?!\d))  # thousands after a thin or no-break space
    | [ ] (?<=\b\d{1,3}.) (?=0\d\d(?!\d))                   # 1 000
    """,
    regex.VERBOSE,
)
_STOP = regex.compile(rf"[.!?\u2026](?=\s)|{BLANK_LINE.pattern}")
_SENTENCE_END = regex.compile(rf"(?!(?<=\b\pL ?)\.\s+(?:\p{{Ll}}|\pL\b))(?:{_STOP.pattern})")
"""A stop that is not that of an initial, as in "E. coli" and "J. K."."""


class Match(NamedTuple):
    start: int
    end: int
    entry: int
    """The index of the term that matched. Patterns are numbered after the terms."""


class Matcher:
    """A set of terms and patterns. A term matches the same words, whatever space lies between them.

    Typographic punctuation matches the plain kind, no match starts or ends inside a number, and a term
    reaches over the end of a sentence only if it has such an end itself. Without `reads_punctuation`, as in
    term lists of model format 1, none of these three holds.
    """

    def __init__(
        self,
        terms: Sequence[str],
        patterns: Sequence[str],
        case_sensitive: CaseSensitive,
        reads_punctuation: bool = True,
    ) -> None:
        # Imported here, so that a machine which only runs networks can do without these libraries.
        import ahocorasick_rs

        self._abbreviations = _abbreviations(terms) if case_sensitive == "auto" else set()
        case_sensitive = case_sensitive is True
        self._terms, self._case_sensitive, self._reads_punctuation = terms, case_sensitive, reads_punctuation
        self._automaton = ahocorasick_rs.AhoCorasick(
            (search_form(term, case_sensitive, reads_punctuation) for term in terms),
            implementation=ahocorasick_rs.Implementation.ContiguousNFA,
            store_patterns=False,
        )
        self._patterns = [compile_pattern(pattern, case_sensitive) for pattern in patterns]

    def __call__(self, text: str) -> list[Match]:
        """Return every match, including those that overlap."""
        plain, ranges = _plain_words(text, self._reads_punctuation)
        matches = list(self._term_matches(plain, ranges))
        # A text without capitals does not show which of its words are abbreviations.
        if self._abbreviations and matches and not plain.islower():
            matches = [match for match in matches if self._has_its_case(plain, match)]
        if self._patterns:
            # A pattern cannot be rewritten safely, so it is tried on both spellings of the text.
            matches += sorted(
                {match for one in {text, plain} for match in self._pattern_matches(one, ranges)}
            )
        if not (matches and self._reads_punctuation):
            return matches
        inside = {edge for match in _NUMBER_SEPARATOR.finditer(plain) for edge in _inner_edges(plain, match)}
        return [
            match
            for match in matches
            if inside.isdisjoint(match[:2]) and not self._crosses_sentences(plain, match)
        ]

    def _term_matches(self, text: str, ranges: Sequence[Range]) -> Iterator[Match]:
        form = _joined(text, ranges, self._case_sensitive)
        if found := self._automaton.find_matches_as_indexes(form, overlapping=True):
            spaces = list(accumulate((len(word) + 1 for word in form[1:-1].split(" ")), initial=0))
            for entry, start, end in found:
                first, last = bisect_left(spaces, start), bisect_left(spaces, end - 1) - 1
                if first <= last < len(ranges):
                    yield Match(ranges[first][0], ranges[last][1], entry)

    def _has_its_case(self, text: str, match: Match) -> bool:
        term = self._terms[match.entry]
        return match.entry not in self._abbreviations or text[match.start : match.end] == term

    def _crosses_sentences(self, text: str, match: Match) -> bool:
        """Return whether a term matched more ends of sentences than it has. A pattern spells out its own."""
        ends = match.entry < len(self._terms) and len(_SENTENCE_END.findall(text[match.start : match.end]))
        return bool(ends) and ends > len(_STOP.findall(self._terms[match.entry]))

    def _pattern_matches(self, text: str, ranges: Sequence[Range]) -> Iterator[Match]:
        # One search takes linear time, but finding all matches can take quadratic time. Pieces bound that.
        for first in range(0, len(ranges), _WORDS_PER_SEARCH):
            piece = ranges[first : first + _WORDS_PER_SEARCH + _LONGEST_PATTERN_MATCH]
            starts, ends = {start for start, _ in piece[:_WORDS_PER_SEARCH]}, {end for _, end in piece}
            offset = piece[0][0]
            for entry, pattern in enumerate(self._patterns, len(self._terms)):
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


def search_form(term: str, case_sensitive: bool, reads_punctuation: bool = True) -> str:
    """Return the form in which a term is searched for. Terms with the same form match the same text."""
    if term.isascii() and term.replace(" ", "").isalnum():
        # Most terms are plain words, and a list may have millions.
        return f" {' '.join((term if case_sensitive else term.lower()).split())} "
    return _joined(*_plain_words(term, reads_punctuation), case_sensitive)


def _abbreviations(terms: Sequence[str]) -> set[int]:
    """Return the indices of terms such as "Ca" and "WHO", which are other words in another letter case."""
    # In a list that is written in capitals throughout, they mean nothing.
    if all(term == term.upper() for term in terms) and any(
        len(term) > 2 * _LONGEST_ACRONYM for term in terms
    ):
        return set()
    return {
        index
        for index, term in enumerate(terms)
        if len(term) <= (_LONGEST_ACRONYM if term.isupper() else _LONGEST_SYMBOL)
        and term.isalpha()
        and term != term.lower()
    }


def _plain_words(text: str, reads_punctuation: bool) -> tuple[str, list[Range]]:
    """Return the text with plain punctuation, and its words, which go on over a soft hyphen."""
    if text.isascii() or not reads_punctuation:
        return text, words(text)
    text = text.translate(_PLAIN_PUNCTUATION)
    if _SOFT_HYPHEN not in text:
        return text, words(text)
    return text, words(regex.sub(rf"(?<=\p{{Ll}}|\p{{Lu}}){_SOFT_HYPHEN}(?=\pL)", "a", text))


def _inner_edges(text: str, separator: regex.Match[str]) -> Range:
    """Return the places beside a number's separator at which a match would cut the number."""
    start, end = separator.span()
    return (start if text[start - 1 : start].isdigit() else end), end


def _joined(text: str, ranges: Sequence[Range], case_sensitive: bool) -> str:
    """Return the words with one space between them and at both ends."""
    joined = f" {' '.join([text[start:end] for start, end in ranges])} ".replace(_SOFT_HYPHEN, "")
    return unicodedata.normalize("NFC", joined if case_sensitive else joined.casefold())
