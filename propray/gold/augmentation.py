"""Evens out the classes of training gold, with fewer rows of the commonest or with copies of the others."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from propray.recipe.train import Augment
from propray.records import Record
from propray.text.units import words

# Shorter words are mostly function words, for which a thesaurus has only abbreviations.
_SHORTEST_WITH_SYNONYMS = 4


def downsampled(records: Sequence[Record], ratio: float, seed: int) -> list[Record]:
    """At most `ratio` rows of the commonest class for each other row, in the same order."""
    commonest, *others = _by_class(records)
    if not others:
        return list(records)
    kept = min(len(commonest), math.ceil(ratio * sum(map(len, others))))
    dropped = set(random.Random(seed).sample(commonest, len(commonest) - kept))
    return [record for index, record in enumerate(records) if index not in dropped]


def augmented(
    records: Sequence[Record], augment: Augment, synonyms: Mapping[str, Sequence[str]], seed: int
) -> list[Record]:
    """The records, then the copies. No row is copied twice before all of its class have been once."""
    rng, groups = random.Random(seed), _by_class(records)
    copies: list[Record] = []
    for group in groups:
        rounds, rest = (
            divmod(len(groups[0]) - len(group), len(group)) if augment.rows == "minority" else (1, 0)
        )
        copies += [records[index] for index in [*group * rounds, *rng.sample(group, rest)]]
    if augment.method == "drop":
        copies = [replace(one, text=_with_words_dropped(one.text, augment.rate, rng)) for one in copies]
    elif augment.method == "synonyms":
        copies = [replace(one, text=_with_synonyms(one.text, augment.rate, synonyms, rng)) for one in copies]
    return [*records, *copies]


def _by_class(records: Sequence[Record]) -> list[list[int]]:
    """Positions, for the commonest class first. A row with several labels goes by its rarest."""
    counts = Counter(label for record in records for label in record.classes)
    groups: dict[str | None, list[int]] = defaultdict(list)
    for index, record in enumerate(records):
        groups[min(record.classes, key=counts.__getitem__, default=None)].append(index)
    return sorted(groups.values(), key=len, reverse=True)


def _with_words_dropped(text: str, rate: float, rng: random.Random) -> str:
    """At least one word goes, and at least one stays."""
    ranges = [own for own in words(text) if text[own[0]].isalnum()]
    count = max(0, min(len(ranges) - 1, max(1, round(rate * len(ranges)))))
    for start, end in sorted(rng.sample(ranges, count), reverse=True):
        text = text[:start] + text[end:].removeprefix(" ")
    return text


def _with_synonyms(text: str, rate: float, synonyms: Mapping[str, Sequence[str]], rng: random.Random) -> str:
    """Synonyms of random words, each put before a random word."""
    ranges = [own for own in words(text) if text[own[0]].isalnum()]
    plain = [text[start:end].casefold() for start, end in ranges if end - start >= _SHORTEST_WITH_SYNONYMS]
    known = [word for word in plain if word in synonyms]
    places = rng.choices(ranges, k=max(1, round(rate * len(ranges)))) if known else []
    for start, _ in sorted(places, reverse=True):
        text = f"{text[:start]}{rng.choice(synonyms[rng.choice(known)])} {text[start:]}"
    return text
