"""Finds what no job or result needs in a store, and removes it."""

import re
import socket
import time
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from propray import paths
from propray.errors import ConfigError
from propray.paths import Place, place
from propray.store.drivers import cleaning, dead_signs, drivers
from propray.store.files import read_json
from propray.store.runs import read_runs
from propray.store.stages import MANIFEST

_STAGE = re.compile(r"stages/(scan|refine|prepare|train|predict|evaluate)/[0-9a-f]{20}")
_ATTEMPT = re.compile(r"attempt-(\w+)-\w+")


def clean(store: Place, keep_days: float, dry_run: bool) -> dict[str, Any]:
    """A running job may yet reach any stage, so beside one only the attempts of dead drivers go."""
    if not (store / "stages").is_dir():
        raise ConfigError(f"{store} is not a propray store: it has no stages. Name one with --store.")
    with nullcontext(drivers(store)) if dry_run else cleaning(store) as running:
        needed = {
            stage for run in read_runs(store) if _kept(run, keep_days) for stage in run.get("stages", ())
        }
        removed, waiting = [], 0
        for stage, sizes in sorted(_contents(store).items()):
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


def _contents(store: Place) -> dict[str, Counter[str]]:
    """By stage, the bytes under each name in its folder."""
    contents: dict[str, Counter[str]] = {}
    for file in paths.listing(store / "stages"):
        name = str(paths.relative(file.path, store))
        if match := _STAGE.match(name):
            contents.setdefault(match[0], Counter())[name[match.end() + 1 :].partition("/")[0]] += file.size
    return contents


def _abandoned(folder: Place, names: Counter[str], running: set[str]) -> list[str]:
    dead = [name for name in names if (match := _ATTEMPT.fullmatch(name)) and match[1] not in running]
    if not (folder / MANIFEST).is_file():
        return dead
    winner = read_json(folder / MANIFEST)["attempt"]
    return [name for name in dead if name != winner] + ["scratch"] * ("scratch" in names and not running)


def _kept(run: dict[str, Any], keep_days: float) -> bool:
    """Whether the run can still be resumed, or an output folder holds its result."""
    if run["status"] != "finished" and time.time() - run["updated"] < keep_days * 86_400:
        return True
    for host, output in run.get("outputs", ()):
        result = place(output) / "result.json"
        # Another machine's disk cannot be looked at.
        if isinstance(result, Path) and host != socket.gethostname():
            return True
        if result.is_file():
            models = [_STAGE.search(entry["model"]) for entry in read_json(result)["iterations"]]
            if all(model and model[0] in run.get("stages", ()) for model in models):
                return True
    return False
