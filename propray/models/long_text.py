"""Changes how a saved model reads long texts. It imports no torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from propray.errors import ConfigError, suggest
from propray.models import folder as model_folder
from propray.paths import AnyPath
from propray.recipe.values import LongText
from propray.store.files import write_json

_CHOICES = ("auto", *get_args(LongText))


@contextmanager
def reading_long_text(folder: AnyPath, long_text: str) -> Iterator[AnyPath]:
    """Yield a copy of the model that reads long texts in this way, or the model itself if nothing changes.

    The copy lasts for the block. It is another model, so no output can mix the rows of two readings.
    """
    if long_text not in _CHOICES:
        raise ConfigError(f"Unknown way to read long texts: {long_text}. {suggest(long_text, _CHOICES)}")
    own = set(_readers(folder).values())
    if long_text == "auto" or own == {long_text}:
        yield folder
        return
    if not own:
        raise ConfigError(
            "--long-text is for networks that classify or score whole texts, and this model has none. "
            "Remove it."
        )
    with TemporaryDirectory(prefix="propray-") as scratch:
        model_folder.copy_model(folder, Path(scratch))
        for reader in _readers(Path(scratch)):
            description = {**model_folder.read_description(reader), "format": model_folder.FORMAT}
            description["settings"]["long_text"] = long_text
            write_json(reader / model_folder.SETTINGS, description)
        yield Path(scratch)


def _readers(folder: AnyPath) -> dict[AnyPath, str]:
    """Return the folder of each network in the model that reads whole texts, with how it reads long ones."""
    description = model_folder.read_description(folder)
    if description["kind"] == "single" and (own := description["settings"].get("long_text")):
        return {folder: own}
    members = model_folder.members_of(folder).values()
    return {reader: own for member in members for reader, own in _readers(member).items()}
