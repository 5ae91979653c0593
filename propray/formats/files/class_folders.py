"""Labels a folder of text files that has a subfolder for each class, as 20 Newsgroups and IMDB come."""

import re
from collections.abc import Sequence
from dataclasses import replace

from propray.records import Record

_SPLIT = re.compile(r"(.*[-_])?(train|training|dev|val|valid|validation|test|testing)", re.IGNORECASE)
_NO_CLASS = ("unsup", "unlabeled", "unlabelled")


def labelled_by_folder(records: Sequence[Record], file_names: Sequence[str]) -> list[Record] | None:
    """Return the records with their folders as labels, or None if the files do not lie in several classes.

    Each record is a whole file, whose name starts below the source's folder. Nested folders give a label such
    as `sport/tennis`. A first folder such as `train` gives the column `split`.
    """
    labelled = []
    for record, name in zip(records, file_names, strict=True):
        folders = [folder for folder in name.split("/")[:-1] if "=" not in folder]
        split = {"split": folders.pop(0)} if len(folders) > 1 and _SPLIT.fullmatch(folders[0]) else {}
        label = "/".join(folders)
        is_class = label and label.lower() not in _NO_CLASS
        labelled.append(
            replace(record, label=label if is_class else None, columns={**record.columns, **split})
        )
    classes = {record.label for record in labelled if record.label}
    if all(map(_SPLIT.fullmatch, classes)):
        return None
    # Files that lie beside the classes of a split, as IMDB's lists of URLs do, are in no class.
    splits = {record.columns.get("split") for record in labelled}
    labelled = [replace(record, label=None) if record.label in splits else record for record in labelled]
    return labelled if len(classes - splits) > 1 else None
