"""Reads CoNLL and token tables, which have a line per token. A sentence is a row.

A file may have a header, comments, blank tokens, `-DOCSTART-` or `# newdoc` between documents, a column that
numbers the sentences, and a language prefix on every token, as WikiANN has. The tag may stand before the
token, or among the features in CoNLL-U's last column, as in `name=B-ORG`.
"""

import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from propray.errors import DataError
from propray.formats.annotations.conll_lines import (
    PLAIN_TAG,
    TOKEN_NAMES,
    Line,
    cells_by_line,
    is_plain,
    split_sentences,
)
from propray.formats.annotations.token_tags import TAG, are_characters, joined, role_and_label, tagged
from propray.formats.files.compression import opened
from propray.formats.rows import Row
from propray.paths import AnyPath
from propray.recipe.data import Source

_TAG_COLUMN_HINT = "give the tags' column with --tag-column, or tag_column in a recipe"
_CONLLU_COLUMNS = 10
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")
"""CoNLL-U's number for a contraction, whose words follow it, or for a word that is only implied."""
_ENTITY_FEATURES = ("name", "ne", "ner", "entity")
_LANGUAGE_PREFIX = re.compile(r"[a-z]{2,3}(-[a-z]+)*:")


def matches(start: bytes, tags_come_last: bool) -> bool:
    """Return whether a file that starts with these bytes is CoNLL, perhaps below a title.

    With `tags_come_last`, what looks like tags in another column does not count.
    """
    lines = start.decode("utf-8-sig", "replace").strip().splitlines()[1:-1]
    pairs = zip(lines, cells_by_line(lines, is_table=True), strict=True)
    # A tag by itself is that of a blank token.
    rows = [
        cells
        for line, cells in pairs
        if is_plain(line, cells) and (len(cells) > 1 or not PLAIN_TAG.fullmatch(cells[0]))
    ]
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    # A table of texts may have a class O too, but few of its rows are single words.
    single_words = sum(not any(" " in cell for cell in cells) for cells in rows)
    if width < 2 or count < 0.9 * len(rows) or 2 * single_words <= len(rows):
        return False
    *others, last = zip(*(row for row in rows if len(row) == width), strict=True)
    if "O" in last and (all(map(TAG.fullmatch, last)) or 2 * last.count("O") > len(last)):
        return True
    return not tags_come_last and any(
        "O" in tags and len(set(tags)) > 1 and all(map(PLAIN_TAG.fullmatch, tags)) for tags in others
    )


def read(path: AnyPath, source: Source) -> Iterator[Row]:
    with opened(path, source.encoding) as raw, io.TextIOWrapper(raw, "utf-8-sig") as file:
        names, sentences = split_sentences(path, [line.rstrip("\n") for line in file])
    if not sentences:
        return
    is_conllu = len(sentences[0][0].cells) == _CONLLU_COLUMNS and all(
        re.fullmatch(r"[\d.-]+", line.cells[0]) for sentence in sentences for line in sentence
    )
    if is_conllu:
        words = ([line for line in lines if not _NOT_A_WORD.fullmatch(line.cells[0])] for lines in sentences)
        sentences = list(filter(None, words))
    lines = [line for sentence in sentences for line in sentence]
    columns = [list(cells) for cells in zip(*(line.cells for line in lines), strict=True)]
    unspaced = ["SpaceAfter=No" in cell for cell in columns[-1]] if is_conllu else []
    columns[-1] = _tags_among_features(columns[-1], any_key=source.tag_column is not None) or columns[-1]
    tag_column = _requested_column(path, source.tag_column, names, len(columns))
    token_column = 1 if is_conllu else _token_column(sentences, columns, names, tag_column)
    notes: list[str] = []
    if tag_column is None and len(columns) > 1:
        tag_column = _tag_column(path, lines, columns, token_column, notes, is_optional=is_conllu)
    if tag_column == token_column:
        raise DataError(f"{path}: column {token_column + 1} holds the tokens. Give --tag-column another.")
    tags = [] if tag_column is None else columns[tag_column]
    if len(sentences) == len(lines) > 1 and any(tag.startswith("I-") for tag in tags):
        raise DataError(f"{path}: an empty row follows every token. Keep only those that end a sentence.")
    tokens = _without_language_prefix(columns[token_column], notes)
    by_character = are_characters(tokens)
    # One marker at the top, as Label Studio writes, does not make the whole file one document.
    has_documents = lines[0].document != lines[-1].document
    offsets: Counter[int] = Counter()
    end = 0
    for sentence in sentences:
        first, part = sentence[0], slice(end, end := end + len(sentence))
        text = _sentence_text(tokens[part], unspaced[part], by_character)
        values: dict[str, Any] = {source.text_column: text}
        try:
            if tags:
                values["spans"] = tagged(tokens[part], tags[part], text)["spans"]
        except DataError as error:
            raise DataError(f"{path} line {first.number}: {error}") from None
        if has_documents:
            values.update(
                doc_id=f"{path.parent.name}/{path.name}:{first.document}", offset=offsets[first.document]
            )
            offsets[first.document] += len(text) + 1
        yield Row(path, first.number, values, notes=tuple(notes))


def _sentence_text(tokens: Sequence[str], unspaced: Sequence[bool], by_character: bool) -> str:
    """Join the tokens. `unspaced` says which have no space after them, if the file states that."""
    if any(unspaced):
        pairs = zip(tokens, unspaced, strict=True)
        return "".join(token if is_unspaced else f"{token} " for token, is_unspaced in pairs).rstrip(" ")
    return "".join(token or " " for token in tokens) if by_character else joined(list(filter(None, tokens)))


def _without_language_prefix(tokens: list[str], notes: list[str]) -> list[str]:
    """Remove the prefix, such as `en:`, that WikiANN puts before every token."""
    match = _LANGUAGE_PREFIX.match(tokens[0])
    if not (match and len(tokens) > 1 and all(token.startswith(match[0]) for token in tokens)):
        return tokens
    notes.append(f"the prefix {match[0]} is removed from every token")
    return [token.removeprefix(match[0]) for token in tokens]


def _tags_among_features(cells: Sequence[str], any_key: bool) -> list[str] | None:
    """Return the tags in a column of features such as `SpaceAfter=No|name=B-ORG`, or None if it has none.

    Only the usual keys for entities count, since `CorrectForm=E-mail` looks like a tag too. With `any_key`,
    others count if those are missing.
    """
    if not any("=" in cell for cell in cells):
        return None
    features = [dict(pair.partition("=")[::2] for pair in cell.split("|")) for cell in cells]
    keys = dict.fromkeys(key for pairs in features for key, tag in pairs.items() if PLAIN_TAG.match(tag))
    usual_keys = [key for key in keys if key.lower() in _ENTITY_FEATURES]
    for key in keys if any_key and not usual_keys else usual_keys:
        tags = [pairs.get(key, "O") for pairs in features]
        if all(map(PLAIN_TAG.fullmatch, tags)):
            return tags
    return None


def _requested_column(
    path: AnyPath, requested: int | str | None, names: Sequence[str], width: int
) -> int | None:
    """Return the index of the column that the user named, by its header or by its number from 1."""
    if requested is None:
        return None
    name = str(requested).strip().lower()
    if name.isdecimal() and 1 <= int(name) <= width:
        return int(name) - 1
    if name in names:
        return names.index(name)
    raise DataError(f"{path}: the tag column is {requested}. Give a number from 1 to {width}.")


def _holds_tags(cells: Sequence[str], tag: re.Pattern[str]) -> bool:
    return all(map(tag.fullmatch, set(cells)))


def _token_column(
    sentences: Sequence[Sequence[Line]],
    columns: Sequence[list[str]],
    names: Sequence[str],
    tag_column: int | None,
) -> int:
    """Return the index of the column of tokens, passing over token numbers and sentences' names."""
    if name := next((name for name in TOKEN_NAMES if name in names), None):
        return names.index(name)
    tags_come_first = _holds_tags(columns[0], PLAIN_TAG) and not _holds_tags(columns[-1], TAG)
    first = int(len(columns) > 1 and (tag_column == 0 or (tag_column is None and tags_come_first)))
    if len(columns) <= 2:
        return first
    for index in range(first, len(columns) - 1 + first):
        varies = any(len({line.cells[index] for line in sentence}) > 1 for sentence in sentences)
        if (varies or len(sentences) == len(columns[0])) and not all(
            cell[:1].isdigit() for cell in columns[index]
        ):
            return index
    return first


def _tag_column(
    path: AnyPath,
    lines: Sequence[Line],
    columns: Sequence[list[str]],
    token_column: int,
    notes: list[str],
    is_optional: bool,
) -> int | None:
    """Choose the column of tags, and note the choice if there are other columns."""
    others = [index for index in range(len(columns)) if index != token_column]
    candidates = {
        index: columns[index]
        for index in others
        if _holds_tags(columns[index], TAG if index > token_column else PLAIN_TAG)
    }
    last, last_counts = others[-1], Counter(columns[others[-1]])
    if candidates and (last in candidates or "O" not in last_counts):
        chosen = _outer_layer(candidates)
    elif is_optional and "O" not in last_counts:
        return None
    else:
        line = next(line for line in lines if not TAG.fullmatch(line.cells[last]))
        # Bare labels are fine, but what stands on the first line alone and nowhere else is a title.
        is_title = line.number == 1 and last_counts[line.cells[last]] == 1 and len(last_counts) > 2
        if "O" not in last_counts or is_title or any(re.match("[BI]-", tag) for tag in last_counts):
            raise DataError(
                f"{path} line {line.number}: {line.cells[last]!r} is not a tag such as O, B-PER or I-PER. "
                f"Remove a title, correct the line, or {_TAG_COLUMN_HINT}."
            )
        chosen = last
    if len(columns) > 2:
        counts = ", ".join(
            f"{len(tags) - tags.count('O'):,} in column {index + 1}" for index, tags in candidates.items()
        )
        detail = f" (tagged tokens: {counts})" if len(candidates) > 1 else ""
        notes.append(
            f"columns {token_column + 1} and {chosen + 1} are read, and no other{detail}; see --tag-column"
        )
    return chosen


def _outer_layer(candidates: Mapping[int, list[str]]) -> int:
    """Return the last column of tags, unless its entities are only those nested in an earlier column's."""
    marked = {
        index: {position for position, tag in enumerate(tags) if tag.upper() != "O"}
        for index, tags in candidates.items()
    }
    labels = {
        index: {role_and_label(tag)[1] for tag in set(tags)} - {None} for index, tags in candidates.items()
    }
    last = max(candidates)

    def encloses_last(index: int) -> bool:
        # Chunks and word boundaries enclose entities too, but they cover nearly all of a text.
        is_dense = (
            len(marked[index]) > max(10, 2 / 3 * len(candidates[index])) and not labels[index] & labels[last]
        )
        is_syntax = is_dense or not labels[index] or labels[index] & {"NP", "NC"}
        return not is_syntax and len(marked[last] & marked[index]) >= 0.9 * len(marked[last])

    layers = [last, *filter(encloses_last, candidates)]
    return max(layers, key=lambda index: len(marked[index]))
