"""Keeps what a session knows beside its labels, in the hidden folder next to the labels file."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from propray.errors import ConfigError
from propray.paths import AnyPath
from propray.store.files import read_json, write_json

FORMAT = 2
_NAME = "labelling.json"


@dataclass(frozen=True)
class SessionFile:
    classes: dict[str, str] = field(default_factory=dict)
    """The description of each class, including those that have no label yet."""
    retired: list[str] = field(default_factory=list)
    """The names that were changed or removed, which a file of class names must not bring back."""
    multi_label: bool = False
    skipped: list[str] = field(default_factory=list)
    confirmed: list[str] = field(default_factory=list)
    """The rows whose labels were looked at again, and are not to be offered a third time."""
    format: int = FORMAT

    @classmethod
    def load(cls, folder: AnyPath) -> "SessionFile":
        stored = read_json(folder / _NAME) if (folder / _NAME).is_file() else {}
        if stored.get("format", FORMAT) > FORMAT:
            raise ConfigError(
                f"{folder} has format {stored['format']}, and this propray reads up to {FORMAT}. Upgrade it."
            )
        return cls(**stored)

    def saved_with(self, folder: AnyPath, **changes: Any) -> "SessionFile":
        """Write the file with these changes, and return its new content."""
        changed = replace(self, **changes)
        write_json(folder / _NAME, asdict(changed))
        return changed
