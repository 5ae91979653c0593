"""The manifest, which says what wrote an output, which of its files are propray's, and if it is whole."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from propray.paths import AnyPath
from propray.store.files import write_json

FORMAT = 2
MANIFEST = "_propray.json"
STAGING = "_staging"
"""The folder in which files wait until all of them are ready."""
STAGED_SUFFIX = ".new"
"""The suffix that hides a staged shard from a pattern such as **/*.parquet."""
INSIDE_NEW_FOLDER = ".draft.propray"
"""The folder that holds the manifest of a new folder while its files arrive."""
SHARD = re.compile(r"part-(?P<number>\d{6,})-(?P<digest>[0-9a-f]{8})-(?P<start>\d{6,})\.parquet")
ANY_CONTENT = "*"
"""What stands for a file's digest if it is not compared. A shard's own footer shows whether it is edited."""


class Kind(StrEnum):
    FILES = "files"
    """Named files, such as a run's or a page."""
    TAGGED = "tagged"
    """Shards with every row of the input and its predictions."""
    SCORES = "scores"
    """Shards with only the predictions for every row of the input."""
    KEPT = "kept"
    """The rows that a filter keeps, as shards or as one file."""


class State(StrEnum):
    WRITING = "writing"
    """The output has not been whole since this job began."""
    MOVING = "moving"
    """All new files are staged, and some may be in place. The next writer moves the rest."""
    FINISHED = "finished"


@dataclass
class Manifest:
    kind: Kind
    state: State
    inputs: list[str] = field(default_factory=list)
    job: dict[str, Any] = field(default_factory=dict)
    """What the command needs to know in order to resume, or to tell its own output from another's."""
    files: dict[str, str] = field(default_factory=dict)
    """The digest of each of propray's files, by its relative path."""
    arriving: list[str] = field(default_factory=list)
    """The staged files that are to be moved in, while the state is `MOVING`."""
    leaving: list[str] = field(default_factory=list)
    """The files that are to be removed first, while the state is `MOVING`."""
    format: int = FORMAT

    def __post_init__(self) -> None:
        self.kind, self.state = Kind(self.kind), State(self.state)

    def save(self, folder: AnyPath) -> None:
        write_json(folder / MANIFEST, vars(self))


def hidden_folder(output: AnyPath) -> AnyPath:
    """Return the folder beside an output for what it cannot hold itself, such as a file's manifest."""
    return output.with_name(f".{output.name}.propray")
