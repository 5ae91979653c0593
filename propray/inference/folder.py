"""The model folder: JSON settings, safetensors weights and the tokenizer.

It imports no torch, so that a command can check a folder at once.
"""

import os
from typing import Any

from propray.errors import ConfigError
from propray.paths import Place, place
from propray.store.files import read_json

FORMAT = 1
SETTINGS = "propray.json"
ENCODER = "encoder"
HEAD = "head.safetensors"


def find_model(path: str | os.PathLike[str] | Place) -> Place:
    """The model folder at `path`, or the one inside it if `path` is a run's output."""
    for folder in (place(path), place(path) / "model"):
        if (folder / SETTINGS).is_file():
            return folder
    raise ConfigError(
        f"{path} is not a propray model: it has no {SETTINGS}. Name the `model` folder of a run."
    )


def read_description(folder: Place) -> dict[str, Any]:
    try:
        description = read_json(folder / SETTINGS)
        version = description["format"]
    except (KeyError, TypeError, ValueError):
        raise ConfigError(f"{folder / SETTINGS} is damaged. Copy the model again.") from None
    if version != FORMAT:
        raise ConfigError(
            f"{folder} is a model of format {version}, and this propray reads {FORMAT}. Upgrade it."
        )
    return description
