"""Cuts gold into splits, folds and parts, by hashes of its ids or texts."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import median_low

from propray.metrics import is_scored
from propray.records import Record
from propray.text.hashing import stable_hash, text_hash
from propray.text.near_copies import copy_key

AUTO_SHARE = 0.12
_MIN_DOCUMENTS = 25
# Each pair is a number of labels in all, and of a typical class. The gold must reach one pair. Dev needs
# more than test, because it picks models, and picking on a few rows is worse than not picking.
_MIN_LABELS = {"dev": [(400, 16)], "test": [(400, 16), (100, 30)]}

# Readers give a row without an id the id FILE:LINE, and a CoNLL document FOLDER/FILE:NUMBER.
_PLACE_OF_ROW = re.compile(r".+:\d+")
_PLACE_OF_DOCUMENT = re.compile(r".*/.+\.\w+:\d+")


@dataclass(frozen=True)
class Grouping:
    """The rule for which records stay together, and for the name whose hash decides their side."""

    by: str = "document"
    """The value of `data.split_by`."""
    by_content: bool = True
    """Whether texts count as well as ids. They do not in a recipe of format 1."""

    def names(self, records: Sequence[Record]) -> list[str]:
        """Return the name of each record's group.

        A document is named by its id, or by its text if the id only says where it stands in a file. Copies
        share the first of their ids, so that a copy with a later number joins its original.
        """
        ids = [record.doc_id if self.by == "document" else record.id for record in records]
        if not self.by_content:
            return ids
        texts: dict[str, set[int]] = {}
        places = set()
        for name, record in zip(ids, records, strict=True):
            texts.setdefault(name, set()).add(text_hash(copy_key(record.text)))
            if (_PLACE_OF_ROW if name == record.id else _PLACE_OF_DOCUMENT).fullmatch(name):
                places.add(name)
        contents = {name: str(sorted(hashes)) for name, hashes in texts.items()}
        first_ids: dict[str, str] = {}
        for name in sorted(texts.keys() - places, key=lambda name: (len(name), name)):
            first_ids.setdefault(contents[name], name)
        return [first_ids.get(contents[name], contents[name]) for name in ids]


def classes_in(record: Record) -> list[str]:
    """Return the text's classes, or else one class for each of its spans, which is "" if it has no label.

    All texts that have a numeric score are of the one class "".
    """
    if is_scored(record):
        return [""]
    return list(record.classes) if record.spans is None else [span.label or "" for span in record.spans]


def can_spare(role: str, records: Sequence[Record], grouping: Grouping) -> bool:
    """Return whether the gold is large enough for a `dev` or a `test` split to be worth its cost."""
    counts = Counter(name for record in records for name in classes_in(record))
    if not counts or len(set(grouping.names(records))) < _MIN_DOCUMENTS:
        return False
    # A tail of rare classes does not count, but one large class is not enough either.
    class_size_of_median_label = median_low(size for size in counts.values() for _ in range(size))
    typical = min(class_size_of_median_label, counts.most_common(2)[-1][1])
    return any(counts.total() >= in_all and typical >= of_class for in_all, of_class in _MIN_LABELS[role])


def part_of(records: Sequence[Record], seed: int, share: float, grouping: Grouping) -> list[Record]:
    """Return the records of a `share` of the documents, and of at least one document.

    A larger share includes all the documents of a smaller one.
    """
    names = replace(grouping, by="document").names(records)
    documents = sorted(set(names), key=lambda name: stable_hash(name, seed, "part"))
    chosen = set(documents[: max(1, round(share * len(documents)))])
    return [record for record, name in zip(records, names, strict=True) if name in chosen]


def split(
    records: Sequence[Record], seed: int, dev_share: float, test_share: float, grouping: Grouping
) -> tuple[list[Record], list[Record], list[Record]]:
    """Split the records into train, dev and test, with shares that are met on average.

    A document's split depends only on its name, so adding gold moves no document. Dev and test come from
    opposite ends of the hash range, so changing the share of one does not change the other.
    """

    def side(name: str) -> int:
        position = stable_hash(name, seed, "split") / 2**64
        return 1 if position < dev_share else 2 if position > 1 - test_share else 0

    train, dev, test = _partition(records, grouping, side, 3)
    return train, dev, test


def split_by_class(
    records: Sequence[Record], seed: int, share: float, grouping: Grouping
) -> tuple[list[Record], list[Record]]:
    """Split the records into train and dev, so that dev has `share` of the documents of each class.

    A document counts towards the rarest of its classes. The documents with the lowest hashes go to dev, as in
    `split`, so adding gold moves only those at the border.
    """
    counts = Counter(name for record in records for name in classes_in(record))
    documents: dict[str, set[str]] = {}
    named = list(zip(grouping.names(records), records, strict=True))
    for document, record in named:
        documents.setdefault(document, set()).update(classes_in(record))
    by_class: dict[str | None, list[str]] = {}
    for document in sorted(documents, key=lambda name: stable_hash(name, seed, "split")):
        rarest = min(documents[document], key=lambda name: (counts[name], name), default=None)
        by_class.setdefault(rarest, []).append(document)
    in_dev: set[str] = set()
    seen = 0
    # Rounding carries over from class to class, or many small classes would give no document at all.
    for names in sorted(by_class.values(), key=len):
        seen += len(names)
        in_dev.update(names[: min(len(names) - 1, max(0, round(share * seen) - len(in_dev)))])
    return (
        [record for document, record in named if document not in in_dev],
        [record for document, record in named if document in in_dev],
    )


def fold(
    records: Sequence[Record], seed: int, folds: int, number: int, grouping: Grouping
) -> list[list[Record]]:
    """Return the records outside fold `number`, and then the records in it."""
    return _partition(records, grouping, lambda name: stable_hash(name, seed, "fold") % folds == number, 2)


def one_version_each(records: Sequence[Record], seed: int, part: int) -> list[Record]:
    """Return one row of each document for this part, where a document's rows are its translations.

    Within each class, successive documents cycle through the languages, so that a part has even shares of
    them. Over as many parts as there are languages, every row appears once.
    """
    documents: dict[str, list[Record]] = {}
    for record in records:
        documents.setdefault(record.doc_id, []).append(record)
    order = sorted(
        documents.values(), key=lambda rows: (rows[0].classes, stable_hash(rows[0].doc_id, seed, "parts"))
    )
    return [
        sorted(versions, key=lambda row: (row.lang or "", row.id))[(rank + part) % len(versions)]
        for rank, versions in enumerate(order)
    ]


def _partition(
    records: Sequence[Record], grouping: Grouping, side: Callable[[str], int], sides: int
) -> list[list[Record]]:
    """Divide the records into `sides` groups, where `side` maps a name to the index of its group.

    In a split by span, a record goes to each group that gets any of its spans, and keeps only those.
    """
    groups: list[list[Record]] = [[] for _ in range(sides)]
    for name, record in zip(grouping.names(records), records, strict=True):
        if grouping.by != "span":
            groups[side(name)].append(record)
            continue
        span_sides = [(side(f"{name}/{span.start}-{span.end}"), span) for span in record.spans or ()]
        for index in sorted({span_side for span_side, _ in span_sides}):
            spans = [span for span_side, span in span_sides if span_side == index]
            groups[index].append(replace(record, spans=spans))
    return groups
