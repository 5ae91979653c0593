"""The cache of stages. A stage is done when its manifest exists."""

import shutil
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from propray.store.files import digest, read_json, write_json

FORMAT = 1


@dataclass(frozen=True)
class Stage:
    """One stage's folder, `STORE/stages/KIND/KEY`."""

    folder: Path

    @classmethod
    def at(cls, store: Path, kind: str, version: int, *arguments: Any) -> "Stage":
        """Raise `version` whenever the stage would give something else for the same arguments."""
        return cls(store / "stages" / kind / digest(version, *arguments))

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def done(self) -> bool:
        return self._manifest.exists()

    @property
    def scratch(self) -> Path:
        """Shared by the attempts, so that one can resume another; removed when the stage is done."""
        return self.folder / "scratch"

    @property
    def events(self) -> Path:
        return self.folder / "events.jsonl"

    @property
    def output(self) -> Path:
        """The folder of the attempt that won."""
        return self.folder / read_json(self._manifest)["attempt"]

    @property
    def summary(self) -> Any:
        return read_json(self._manifest)["summary"]

    def ensure(self, work: Callable[[Path], Any]) -> "Stage":
        """Unless the stage is done, call `work` with a new folder and keep what it returns as the summary."""
        if not self.done:
            attempt = self.folder / f"attempt-{uuid.uuid4().hex[:8]}"
            attempt.mkdir(parents=True)
            try:
                manifest = {"format": FORMAT, "attempt": attempt.name, "summary": work(attempt)}
                write_json(self._manifest, manifest, first_wins=True)
            finally:
                if not self.done or self.output != attempt:
                    shutil.rmtree(attempt, ignore_errors=True)
            shutil.rmtree(self.scratch, ignore_errors=True)
        return self

    @property
    def _manifest(self) -> Path:
        return self.folder / "manifest.json"
