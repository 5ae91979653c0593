"""Makes a model folder of a transformers token classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from propray.errors import ConfigError
from propray.formats.token_tags import role_and_label
from propray.inference import folder as layout
from propray.nn import encoders
from propray.store.files import write_json
from propray.tasks.tagging.decoding import Point

_LONGEST_WINDOW = 512


def classifier_tags(name: str, trusted: bool) -> list[tuple[str, str | None]]:
    """The role and label of each of its outputs."""
    config = encoders.classifier_config(name, trusted)
    tags = [role_and_label(config.id2label[index]) for index in range(config.num_labels)]
    if ("O", None) not in tags:
        raise ConfigError(
            f"{name} calls its outputs {', '.join(config.id2label.values())}, and none of them O. "
            "Name them O, B-X and I-X under id2label in its config.json."
        )
    return tags


def import_classifier(
    name: str,
    folder: Path,
    trusted: bool,
    settings: Mapping[str, Any] | None = None,
    renames: Mapping[str, str | None] | None = None,
) -> None:
    """It takes the labels, unit and metric of a run's `settings`. A label renamed to None is dropped."""
    tags, renames = classifier_tags(name, trusted), renames or {}
    own = settings or {
        "labels": sorted({label for _, label in tags if label}),
        "unit": "row",
        "metric": "exact",
    }
    labels: Sequence[str] = own["labels"]
    folded = []
    for role, label in tags:
        new = renames.get(label, label) if label else None
        outside = role == "O" or (label is not None and new is None)
        folded.append(
            0 if outside else 2 * (labels.index(new) if new and labels else 0) + 2 - (role in "BSU")
        )
    classifier, tokenizer = (
        encoders.load_classifier(name, trusted),
        encoders.load_tokenizer(name, None, trusted),
    )
    with encoders.quiet():
        classifier.save_pretrained(folder / layout.ENCODER)
        tokenizer.save_pretrained(folder / layout.ENCODER)
    window = min(encoders.longest_input(classifier.config) or _LONGEST_WINDOW, _LONGEST_WINDOW)
    # As the transformers pipeline decodes, which also leaves touching spans apart.
    point = Point(decoder="argmax", gap=-1)
    write_json(
        folder / layout.SETTINGS,
        {
            "format": layout.FORMAT,
            "kind": "single",
            "task": "tagging",
            "classifier_tags": folded,
            "settings": {**own, "head": "linear", "max_tokens": window, "operating_point": asdict(point)},
        },
    )
