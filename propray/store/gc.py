"""Finds what no job or result needs in a store, and removes it."""

import re
import socket
import time
from collections import Counter
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from propray import paths
from propray.errors import ConfigError
from propray.paths import AnyPath, Entry, to_path
from propray.store.drivers import cleaning, dead_signs, drivers
from propray.store.files import read_json
from propray.store.runs import read_runs
from propray.store.stages import MANIFEST

_STAGE = re.compile(r"stages/(scan|refine|prepare|train|predict|evaluate)/[0-9a-f]{20}")
_DAY = 86_400
_ATTEMPT = re.compile(r"attempt-(\w+)-\w+")


def clean(store: AnyPath, keep_days: float, dry_run: bool) -> dict[str, Any]:
    """A running job may yet reach any stage, so beside one only the attempts of dead drivers go."""
    if not (store / "stages").is_dir():
        raise ConfigError(f"{store} is not a propray store: it has no stages. Name one with --store.")
    with nullcontext(drivers(store)) if dry_run else cleaning(store) as running:
        runs = read_runs(store)
        named = {stage for run in runs for stage in run.get("stages", ())}
        needed = {stage for run in runs if _kept(run, store, keep_days) for stage in run.get("stages", ())}
        removed, waiting = [], 0
        for stage, files in sorted(_contents(store).items()):
            sizes: Counter[str] = Counter()
            for file in files:
                sizes[str(paths.relative(file.path, store / stage)).partition("/")[0]] += file.size
            # A run that stopped while preparing its pool has named no stage yet.
            if stage not in named and not running and paths.age(files[-1].path) < keep_days * _DAY:
                needed.add(stage)
            if stage not in needed and not running:
                doomed = {stage: ("unreferenced stage", sizes.total())}
            else:
                waiting += stage not in needed
                doomed = {
                    f"{stage}/{name}": ("abandoned attempt", sizes[name])
                    for name in _abandoned(store / stage, sizes, running)
                }
            for name, (reason, size) in doomed.items():
                removed.append({"path": str(store / name), "reason": reason, "bytes": size})
                if not dry_run:
                    # First, so that a clean that is cut off leaves no half stage that counts as done.
                    (store / name / MANIFEST).unlink(missing_ok=True)
                    paths.remove_tree(store / name)
        for sign in () if dry_run or running else dead_signs(store):
            sign.unlink(missing_ok=True)
    return {
        "store": str(store),
        "dry_run": dry_run,
        "removed": removed,
        "bytes": sum(item["bytes"] for item in removed),
        "left_for_running_jobs": waiting,
    }


def _contents(store: AnyPath) -> dict[str, list[Entry]]:
    contents: dict[str, list[Entry]] = {}
    for file in paths.listing(store / "stages"):
        if match := _STAGE.match(str(paths.relative(file.path, store))):
            contents.setdefault(match[0], []).append(file)
    return contents


def _abandoned(folder: AnyPath, names: Counter[str], running: set[str]) -> list[str]:
    dead = [name for name in names if (match := _ATTEMPT.fullmatch(name)) and match[1] not in running]
    if not (folder / MANIFEST).is_file():
        return dead
    winner = read_json(folder / MANIFEST)["attempt"]
    return [name for name in dead if name != winner] + ["scratch"] * ("scratch" in names and not running)


def _kept(run: dict[str, Any], store: AnyPath, keep_days: float) -> bool:
    """Whether the run can still be resumed, or an output folder holds its result."""
    if run["status"] != "finished" and time.time() - run["updated"] < keep_days * _DAY:
        return True
    for host, output in run.get("outputs", ()):
        result = to_path(output if "://" in output else Path(str(store), output)) / "result.json"
        # Another machine's disk cannot be looked at.
        if isinstance(result, Path) and host != socket.gethostname():
            return True
        # The folder may be gone, or have another use by now.
        with suppress(FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError):
            models = [_STAGE.search(entry["model"]) for entry in read_json(result)["iterations"]]
            if all(model and model[0] in run.get("stages", ()) for model in models):
                return True
    return False
