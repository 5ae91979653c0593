"""The `fetch` command."""

from pathlib import Path
from typing import NamedTuple

from propray.api.inputs import PathLike
from propray.errors import ConfigError, suggest
from propray.formats.shared_tasks import fetch as downloads


class Download(NamedTuple):
    """A downloaded corpus: where it is, whom to credit, and how to use it."""

    paths: dict[str, str]
    """The `folder`, and the files of a labelled corpus by their roles."""
    credit: str
    recipe_keys: dict[str, str]
    """The recipe keys that make a run use the corpus."""


def fetch(name: str, output: PathLike | None = None, shards: int = 1, url: str | None = None) -> Download:
    """Download and check a public corpus. Calling it again resumes."""
    folder = Path(output) if output else Path("data", name)
    if name == "ptc":
        downloads.fetch_ptc(folder, url or downloads.PTC_URL)
        train, dev = str(folder / "train-task-si.labels"), str(folder / "dev-task-si.labels")
        paths = {"folder": str(folder), "train": train, "dev": dev}
        return Download(paths, downloads.PTC_CREDIT, {"data.train": train, "data.test": dev})
    if name == "banking77":
        downloads.fetch_banking77(folder, url or downloads.BANKING77_URL)
        names = {"train": "few.csv", "pool": "pool.csv", "test": "test.csv"}
        files = {role: str(folder / file_name) for role, file_name in names.items()}
        keys = {f"data.{role}": path for role, path in files.items()}
        paths = {"folder": str(folder), **files, "full": str(folder / "full.csv")}
        return Download(paths, downloads.BANKING77_CREDIT, keys)
    if name == "openwebtext":
        downloads.fetch_openwebtext(folder, shards, url)
        return Download({"folder": str(folder)}, downloads.OPENWEBTEXT_CREDIT, {"data.pool": str(folder)})
    raise ConfigError(f"There is no corpus {name}. {suggest(name, ['banking77', 'ptc', 'openwebtext'])}")
