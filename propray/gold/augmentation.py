"""Changes the training gold: downsamples the commonest class, copies rows, or adds the classes' names."""

import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from propray.recipe.train import Augment
from propray.records import Record
from propray.text.units import words

# Shorter words are mostly function words, for which a thesaurus has only abbreviations.
_SHORTEST_WITH_SYNONYMS = 4
_MIN_SHARE_OF_NAMES_IN_WORDS = 0.75


def downsampled(records: Sequence[Record], ratio: float, seed: int) -> list[Record]:
    """Return the records in order, with at most `ratio` rows of the commonest class for each other row."""
    commonest, *others = _indices_by_class(records)
    if not others:
        return list(records)
    keep_count = min(len(commonest), math.ceil(ratio * sum(map(len, others))))
    dropped = set(random.Random(seed).sample(commonest, len(commonest) - keep_count))
    return [record for index, record in enumerate(records) if index not in dropped]


def augmented(
    records: Sequence[Record], augment: Augment, synonyms: Mapping[str, Sequence[str]], seed: int
) -> list[Record]:
    """Return the records followed by their augmented copies.

    No row is copied twice before every row of its class has been copied once.
    """
    rng, groups = random.Random(seed), _indices_by_class(records)
    copies: list[Record] = []
    for group in groups:
        repeats, remainder = (
            divmod(len(groups[0]) - len(group), len(group)) if augment.rows == "minority" else (1, 0)
        )
        copies += [records[index] for index in [*group * repeats, *rng.sample(group, remainder)]]
    if augment.method == "drop":
        copies = [replace(row, text=_with_words_dropped(row.text, augment.rate, rng)) for row in copies]
    elif augment.method == "synonyms":
        copies = [replace(row, text=_with_synonyms(row.text, augment.rate, synonyms, rng)) for row in copies]
    return [*records, *copies]


def class_name_rows(records: Sequence[Record]) -> list[Record]:
    """Return a row for each class whose text is the class's name, or no rows if the names are codes."""
    labels = sorted({label for record in records for label in record.classes})
    names = [re.sub(r"_+|(?<=[a-z])(?=[A-Z])", " ", label).strip() for label in labels]
    # A word has three letters, or two in a script beyond ASCII. Numbered classes have the same words.
    words_of_names = {tuple(re.findall(r"[^\W\d]{3,}|[^\W\d\0-\x7f]{2}", name)) for name in names} - {()}
    if len(words_of_names) < _MIN_SHARE_OF_NAMES_IN_WORDS * len(labels):
        return []
    if any(record.labels is not None for record in records):
        return [Record(label, name, labels=[label]) for label, name in zip(labels, names, strict=True)]
    return [Record(label, name, label=label) for label, name in zip(labels, names, strict=True)]


def _indices_by_class(records: Sequence[Record]) -> list[list[int]]:
    """Return the indices of each class's records, with the commonest class first.

    A record with several labels belongs to its rarest one.
    """
    counts = Counter(label for record in records for label in record.classes)
    groups: dict[str | None, list[int]] = defaultdict(list)
    for index, record in enumerate(records):
        groups[min(record.classes, key=counts.__getitem__, default=None)].append(index)
    return sorted(groups.values(), key=len, reverse=True)


def _with_words_dropped(text: str, rate: float, rng: random.Random) -> str:
    """Drop random words from the text: at least one if it has several, but never all of them."""
    ranges = [(start, end) for start, end in words(text) if text[start].isalnum()]
    count = max(0, min(len(ranges) - 1, max(1, round(rate * len(ranges)))))
    for start, end in sorted(rng.sample(ranges, count), reverse=True):
        text = text[:start] + text[end:].removeprefix(" ")
    return text


def _with_synonyms(text: str, rate: float, synonyms: Mapping[str, Sequence[str]], rng: random.Random) -> str:
    """Insert synonyms of random words of the text, each before a random word."""
    ranges = [(start, end) for start, end in words(text) if text[start].isalnum()]
    long_words = [
        text[start:end].casefold() for start, end in ranges if end - start >= _SHORTEST_WITH_SYNONYMS
    ]
    in_thesaurus = [word for word in long_words if word in synonyms]
    places = rng.choices(ranges, k=max(1, round(rate * len(ranges)))) if in_thesaurus else []
    for start, _ in sorted(places, reverse=True):
        text = f"{text[:start]}{rng.choice(synonyms[rng.choice(in_thesaurus)])} {text[start:]}"
    return text
