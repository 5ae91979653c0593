"""Reads the gold of `from_examples`: texts of one wanted class, and perhaps labelled rows to score on."""

from collections.abc import Mapping
from dataclasses import replace

from propray import formats
from propray.errors import DataError, counted, first_few
from propray.formats.annotations.labels import label_key, normalise_labels
from propray.gold.reading import Roles
from propray.recipe.data import Source
from propray.records import Record

_UNNAMED = "match"
_MIN_EXAMPLES = 3


def other_class(wanted: str) -> str:
    """Return the label of all texts that are not of the `wanted` class."""
    return "rest" if label_key(wanted) == "other" else "other"


def read_examples(sources: Mapping[str, Source]) -> Roles:
    """Give each row of `train` the wanted label. In dev and test, all other labels become one."""
    roles = {
        role: normalise_labels(formats.read_labelled(source), source) for role, source in sources.items()
    }
    examples = [record for record in roles.pop("train") if record.text.strip()]
    labels = {label_key(label): label for record in examples for label in record.classes}
    if len(labels) > 1:
        raise DataError(
            f"{sources['train']} has the labels {first_few(sorted(labels.values()))}, and mining takes "
            "examples of one class. Keep only the wanted rows, or learn all classes with cpu/classification."
        )
    if (count := len({record.text for record in examples})) < _MIN_EXAMPLES:
        raise DataError(
            f"{sources['train']} has {counted(count, 'distinct text')}, and mining needs {_MIN_EXAMPLES}. "
            "Add examples; ten is a good number."
        )
    wanted = next(iter(labels.values()), _UNNAMED)

    def as_class(record: Record, is_wanted: bool) -> Record:
        label = wanted if is_wanted else other_class(wanted)
        return replace(record, label=label, labels=None, probs=None, spans=None)

    for role, records in roles.items():
        is_wanted = [label_key(wanted) in map(label_key, record.classes) for record in records]
        if not any(is_wanted):
            raise DataError(
                f"{sources[role]}: no row has the label {wanted}. Give its wanted rows that label, or give "
                "the examples a column `label` with the name that it uses."
            )
        roles[role] = list(map(as_class, records, is_wanted))
    return {**roles, "train": [as_class(record, True) for record in examples]}
