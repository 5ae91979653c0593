"""Cuts text into sentences, paragraphs and words, as character ranges of the text as it was read."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
import sentencex

from propray.recipe.values import Unit
from propray.record_columns import with_columns
from propray.records import Record

INVISIBLE = r"\s\p{Cc}\p{Cf}"
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
WORD_CHARACTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]"
WORD = regex.compile(rf"{WORD_CHARACTER}+|(?![{INVISIBLE}])\X", regex.V1)
_FIRST_VISIBLE = regex.compile(rf"[^{INVISIBLE}]")
_LAST_VISIBLE = regex.compile(rf"(?r)[^{INVISIBLE}]")
LINE = regex.compile(r"[^\n\r\u2028\u2029]+")
SPACE_IN_LINE = r"[^\S\r\n]"
BLANK_LINE = regex.compile(rf"(?>\r\n|\n|\r){SPACE_IN_LINE}*+[\r\n]|\u2029")

Range = tuple[int, int]


def words(text: str) -> list[Range]:
    """Return the range of each word: a run of letters and digits, or any other visible character by itself.

    Each word gets one tag. Words do not depend on the tokenizer, so every encoder can mark the same spans. In
    scripts written without spaces each character is a word.
    """
    return [match.span() for match in WORD.finditer(text)]


def units(text: str, unit: Unit, lang: str | None = None) -> list[Range]:
    """Return the ranges of the text's sentences or paragraphs, or for `row` of the whole text.

    The ranges are ordered and disjoint, cover every visible character and have no blank edges. A line break
    always ends a sentence, and a blank line ends a paragraph.
    """
    if unit == "sentence":
        ends = list(_sentence_ends(text, lang or "en"))
    else:
        ends = [match.end() for match in BLANK_LINE.finditer(text)] if unit == "paragraph" else []
    ranges = []
    for start, end in zip([0, *ends], [*ends, len(text)], strict=True):
        # Nearly all units have plain edges, which need no search.
        if start < end and "!" <= text[start] <= "~" and "!" <= text[end - 1] <= "~":
            ranges.append((start, end))
        elif (first := _FIRST_VISIBLE.search(text, start, end)) and (
            last := _LAST_VISIBLE.search(text, start, end)
        ):
            ranges.append((first.start(), last.end()))
    return ranges


def cut(record: Record, unit: Unit) -> Iterator[Record]:
    """Yield the record's units as unlabelled records, each with its `doc_id` and its offset in
    the document.
    """
    for start, end in units(record.text, unit, record.lang):
        yield Record(
            f"{record.id}#{start}", record.text[start:end], record.doc_id, record.offset + start, record.lang
        )


def without_blank_rows(records: pa.Table) -> pa.Table:
    """Return those rows of a table of records that have a unit."""
    return records.filter(pc.match_substring_regex(records["text"], r"[^\p{Z}\p{Cc}\p{Cf}]"))


def split_table(records: pa.Table, unit: Unit) -> pa.Table:
    """Return a row for each unit of the records, named as `cut` names it, with its record's other columns."""
    rows, starts, pieces = [], [], []
    for row, (text, lang) in enumerate(
        zip(records["text"].to_pylist(), records["lang"].to_pylist(), strict=True)
    ):
        for start, end in units(text, unit, lang) or [(0, len(text))]:
            rows.append(row)
            starts.append(start)
            pieces.append(text[start:end])
    repeated = with_columns(records, {"text": pa.nulls(len(records))}).take(np.array(rows))
    ids = pc.binary_join_element_wise(repeated["id"], pa.array(starts).cast(pa.string()), "#")
    offsets = pc.add(repeated["offset"], pa.array(starts))
    return with_columns(repeated, {"id": ids, "offset": offsets, "text": pa.array(pieces)})


def _sentence_ends(text: str, lang: str) -> Iterator[int]:
    for line in LINE.finditer(text):
        position = line.start()
        for sentence in sentencex.segment(lang, line[0])[:-1]:
            # Offsets come from the text itself, whatever the splitter does with white space.
            sentence = sentence.strip()
            start = text.find(sentence, position, line.end())
            if start >= 0:
                position = start + len(sentence)
                yield position
        yield line.end()
