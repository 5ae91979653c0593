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
from propray.store.drivers import cleaning, drivers, stale_alive_files
from propray.store.files import read_json
from propray.store.runs import read_runs
from propray.store.stages import MANIFEST

_STAGE = re.compile(r"stages/(scan|refine|prepare|select|train|predict|evaluate)/[0-9a-f]{20}")
_DAY = 86_400
_ATTEMPT = re.compile(r"attempt-(\w+)-\w+")


def clean(store: AnyPath, keep_days: float, dry_run: bool) -> dict[str, Any]:
    """Remove unneeded stages and abandoned attempts, and return a report of what was removed.

    A running job may yet reach any stage, so while one runs only the attempts of dead drivers are removed.
    """
    if not (store / "stages").is_dir():
        raise ConfigError(f"{store} is not a propray store: it has no stages. Name one with --store.")
    with nullcontext(drivers(store)) if dry_run else cleaning(store) as running:
        runs = read_runs(store)
        referenced = {stage for run in runs for stage in run.get("stages", ())}
        needed = {
            stage
            for run in runs
            if _needs_its_stages(run, store, keep_days)
            for stage in run.get("stages", ())
        }
        removed, left_for_running_jobs = [], 0
        for stage, files in sorted(_files_by_stage(store).items()):
            sizes: Counter[str] = Counter()
            for file in files:
                sizes[str(paths.relative(file.path, store / stage)).partition("/")[0]] += file.size
            # A run that stopped while preparing its pool has named no stage yet.
            if stage not in referenced and not running and paths.age(files[-1].path) < keep_days * _DAY:
                needed.add(stage)
            if stage not in needed and not running:
                to_remove = {stage: ("unreferenced stage", sizes.total())}
            else:
                if stage not in needed:
                    left_for_running_jobs += 1
                to_remove = {
                    f"{stage}/{name}": ("abandoned attempt", sizes[name])
                    for name in _abandoned_folders(store / stage, sizes, running)
                }
            for name, (reason, size) in to_remove.items():
                removed.append({"path": str(store / name), "reason": reason, "bytes": size})
                if not dry_run:
                    # The manifest goes first, so an interrupted clean leaves no partial stage marked done.
                    (store / name / MANIFEST).unlink(missing_ok=True)
                    paths.remove_tree(store / name)
        if not dry_run and not running:
            for alive_file in stale_alive_files(store):
                alive_file.unlink(missing_ok=True)
    return {
        "store": str(store),
        "dry_run": dry_run,
        "removed": removed,
        "bytes": sum(removal["bytes"] for removal in removed),
        "left_for_running_jobs": left_for_running_jobs,
    }


def _files_by_stage(store: AnyPath) -> dict[str, list[Entry]]:
    contents: dict[str, list[Entry]] = {}
    for file in paths.listing(store / "stages"):
        if match := _STAGE.match(str(paths.relative(file.path, store))):
            contents.setdefault(match[0], []).append(file)
    return contents


def _abandoned_folders(folder: AnyPath, names: Counter[str], running: set[str]) -> list[str]:
    """Return the names of a stage's subfolders that are no longer needed.

    These are the attempts of dead drivers, except the one that won, and the scratch folder if the stage is
    done and no driver is running.
    """
    dead = [name for name in names if (match := _ATTEMPT.fullmatch(name)) and match[1] not in running]
    if not (folder / MANIFEST).is_file():
        return dead
    winner = read_json(folder / MANIFEST)["attempt"]
    abandoned = [name for name in dead if name != winner]
    if "scratch" in names and not running:
        abandoned.append("scratch")
    return abandoned


def _needs_its_stages(run: dict[str, Any], store: AnyPath, keep_days: float) -> bool:
    """Return whether the run can still be resumed, or an output folder holds its result."""
    if run["status"] != "finished" and time.time() - run["updated"] < keep_days * _DAY:
        return True
    for host, output in run.get("outputs", ()):
        result = to_path(output if "://" in output else Path(str(store), output)) / "result.json"
        # Another machine's disk cannot be looked at.
        if isinstance(result, Path) and host != socket.gethostname():
            return True
        # The folder may be gone, or have another use by now.
        with suppress(FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError):
            models = [_STAGE.search(iteration["model"]) for iteration in read_json(result)["iterations"]]
            if all(model and model[0] in run.get("stages", ()) for model in models):
                return True
    return False
