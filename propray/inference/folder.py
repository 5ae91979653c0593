"""The model folder: JSON settings, safetensors weights and the tokenizer.

It imports no torch, so that a command can check a folder at once.
"""

import os
import re
from pathlib import Path
from typing import Any

from propray.errors import ConfigError
from propray.paths import Place, place
from propray.store.files import files_digest, read_json

FORMAT = 1
SETTINGS = "propray.json"
ENCODER = "encoder"
CARD = "README.md"
HEAD = "head.safetensors"


def own_model(path: str | os.PathLike[str] | Place) -> Place | None:
    """The model folder at `path`, or the one inside it if `path` is a run's output."""
    return next((own for own in (place(path), place(path) / "model") if (own / SETTINGS).is_file()), None)


def find_model(path: str | os.PathLike[str] | Place) -> Place:
    if folder := own_model(path):
        return folder
    raise ConfigError(
        f"{path} is not a propray model: it has no {SETTINGS}. Name the `model` folder of a run."
    )


def is_classifier(name: str) -> bool:
    """Whether `name` is for transformers to load. A mistyped path must not be asked of the hub."""
    on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not Path(name).parent.exists()
    return not own_model(name) and bool(on_hub or (place(name) / "config.json").is_file())


def weights_digest(folder: Path) -> str:
    """Changes with what the model computes, wherever it lies and whatever its card says."""
    return files_digest(folder, (file for file in folder.rglob("*") if file.is_file() and file.name != CARD))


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
