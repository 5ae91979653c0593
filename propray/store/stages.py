"""The cache of stages. A stage is done when its manifest exists."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from propray import progress
from propray.errors import ProprayError
from propray.paths import AnyPath, remove_tree
from propray.store.drivers import DRIVER
from propray.store.files import digest, read_json, write_json

FORMAT = 1
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Stage:
    """One stage's folder, `STORE/stages/KIND/KEY`."""

    folder: AnyPath

    @classmethod
    def at(cls, store: AnyPath, kind: str, version: int, *arguments: Any) -> "Stage":
        """Raise `version` whenever the stage would give something else for the same arguments."""
        return cls(store / "stages" / kind / digest(version, *arguments))

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def done(self) -> bool:
        return self._manifest.is_file()

    @property
    def scratch(self) -> AnyPath:
        """Shared by the attempts, so that one can resume another; removed when the stage is done."""
        return self.folder / "scratch"

    @property
    def events(self) -> AnyPath:
        return self.folder / "events.jsonl"

    @property
    def output(self) -> AnyPath:
        """The folder of the attempt that won."""
        return self.folder / read_json(self._manifest)["attempt"]

    @property
    def summary(self) -> Any:
        return read_json(self._manifest)["summary"]

    def ensure(self, work: Callable[[AnyPath], Any]) -> "Stage":
        """Unless the stage is done, call `work` with a new folder and keep what it returns as the summary."""
        if not self.done:
            attempt = self.folder / f"attempt-{DRIVER}-{uuid.uuid4().hex[:8]}"
            try:
                manifest = {"format": FORMAT, "attempt": attempt.name, "summary": work(attempt)}
                write_json(self._manifest, manifest, first_wins=True)
            except Exception:
                # The winner removes the scratch files from under the other attempts.
                if not self.done:
                    raise
            finally:
                if not self.done or self.output != attempt:
                    _tidy(attempt)
            if self.output != attempt:
                progress.note("Another driver finished this stage first, and its result is used.")
            _tidy(self.scratch)
        return self

    @property
    def _manifest(self) -> AnyPath:
        return self.folder / MANIFEST


def _tidy(folder: AnyPath) -> None:
    try:
        remove_tree(folder)
    except ProprayError as error:
        progress.warn(str(error))
