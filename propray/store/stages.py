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
        """Return the stage whose key is the hash of `version` and `arguments`.

        Increase `version` whenever the stage would give something else for the same arguments.
        """
        return cls(store / "stages" / kind / digest(version, *arguments))

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def done(self) -> bool:
        return self._manifest.is_file()

    @property
    def scratch(self) -> AnyPath:
        """The folder that attempts share so that one can resume another. It goes when the stage is done."""
        return self.folder / "scratch"

    @property
    def events(self) -> AnyPath:
        return self.folder / "events.jsonl"

    @property
    def output(self) -> AnyPath:
        """The folder of the attempt that finished first."""
        return self.folder / read_json(self._manifest)["attempt"]

    @property
    def summary(self) -> Any:
        return read_json(self._manifest)["summary"]

    def ensure(self, work: Callable[[AnyPath], Any]) -> "Stage":
        """Call `work` with a new folder and keep its result as the summary, unless the stage is done."""
        if not self.done:
            attempt = self.folder / f"attempt-{DRIVER}-{uuid.uuid4().hex[:8]}"
            try:
                manifest = {"format": FORMAT, "attempt": attempt.name, "summary": work(attempt)}
                write_json(self._manifest, manifest, first_wins=True)
            except Exception:
                # The winning attempt removes the scratch files, which can make the others fail.
                if not self.done:
                    raise
            finally:
                if not self.done or self.output != attempt:
                    _remove_or_warn(attempt)
            if self.output != attempt:
                progress.note("Another driver finished this stage first, and its result is used.")
            _remove_or_warn(self.scratch)
        return self

    @property
    def _manifest(self) -> AnyPath:
        return self.folder / MANIFEST


def _remove_or_warn(folder: AnyPath) -> None:
    try:
        remove_tree(folder)
    except ProprayError as error:
        progress.warn(str(error))
