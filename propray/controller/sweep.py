"""Runs the cells of a sweep side by side, sharing every stage that they have in common."""

import queue
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from propray import progress
from propray.backends.base import Backend
from propray.controller.dry_run import MissingStages
from propray.controller.plan.plan import Plan, make_plan, needs_of
from propray.controller.plan.warnings import warnings_of
from propray.controller.run import Follower, identity, open_log, run_method, with_precision
from propray.controller.stages.locks import StageLocks
from propray.errors import ConfigError, ProprayError
from propray.gold.gold import GoldCache
from propray.paths import AnyPath, to_path
from propray.recipe.schema import Recipe
from propray.recipe.sweep_cells import Cell
from propray.results.result import REPORTS, SWEEP_FORMAT, SWEEP_RESULT
from propray.store.files import digest, write_json
from propray.store.runs import RunLog

# A cell that waits for another's stage takes no room, so more cells are under way than there is room for.
_THREADS_PER_LANE = 4

Reporter = Callable[[AnyPath], dict[str, Any]]
"""Writes the report of an output folder, and gives its `verdict`, `settings` and `files`."""


@dataclass(frozen=True)
class SweepPlan:
    recipe: Recipe
    cells: Sequence[Cell]
    plans: Sequence[Plan]


def plan_sweep(recipe: Recipe, cells: Sequence[Cell]) -> SweepPlan:
    """Every cell is checked before any trains."""
    gold_cache = GoldCache()
    return SweepPlan(recipe, cells, [make_plan(cell.recipe, gold_cache) for cell in cells])


def dry_run(sweep: SweepPlan, backend: Backend) -> dict[str, Any]:
    """Writes nothing. A pool that has not been prepared is taken to be large enough."""
    missing = [
        MissingStages(with_precision(plan.with_stored_pool(), backend, keep=False)) for plan in sweep.plans
    ]
    return {
        "name": sweep.recipe.name,
        "cells": [
            {**_described(cell), "trainings": len(own.trainings), "tagging_passes": len(own.passes)}
            for cell, own in zip(sweep.cells, missing, strict=True)
        ],
        "trainings": len({key for own in missing for key in own.trainings}),
        "tagging_passes": len({key for own in missing for key in own.passes}),
    }


def execute_sweep(
    sweep: SweepPlan,
    backend: Backend,
    parallel: int | None,
    output: AnyPath,
    follow: Follower,
    report: Reporter,
) -> dict[str, Any]:
    recipe = sweep.recipe
    sweep = replace(sweep, plans=[with_precision(plan.with_pool(backend), backend) for plan in sweep.plans])
    for warning in dict.fromkeys(warning for plan in sweep.plans for warning in warnings_of(plan)):
        progress.warn(warning)
    left = dry_run(sweep, backend)
    lanes = _lanes(sweep, backend, parallel, sum(cell["trainings"] > 0 for cell in left["cells"]))
    progress.note(
        f"Cells: {len(sweep.cells)}, with {left['trainings']} trainings and {left['tagging_passes']} tagging "
        f"passes to do, {lanes} at a time."
    )
    # Cells are about to be replaced, and an earlier sweep's list of them would mix the two.
    for name in (*REPORTS, SWEEP_RESULT):
        (output / name).unlink(missing_ok=True)
    # A sweep that gains values or seeds stays the same sweep.
    same = identity(sweep.plans[0]), sorted(sweep.cells[0].setting)
    params = recipe.model_dump(exclude={"tracking", "sweep"})
    log = RunLog(
        to_path(recipe.store),
        f"{recipe.name}-sweep-{digest(str(output), *same)[:8]}",
        name=recipe.name,
        output=str(output),
        params=params,
        total=len(sweep.cells),
    )
    with follow(log.path) as logged, log.running(cells={}, done=0):
        cells = _Cells(sweep, backend.divided(lanes), lanes, output, log).run()
        result = {"format": SWEEP_FORMAT, "name": recipe.name, "cells": cells}
        write_json(output / SWEEP_RESULT, result)
        result.update(report(output))
        log.update(sweep=result)
        failed = [cell for cell in cells if cell["error"]]
        if failed:
            log.fail(f"{len(failed)} of {len(cells)} cells failed. {failed[0]['name']}: {failed[0]['error']}")
    result["mlflow"] = logged or None
    write_json(output / SWEEP_RESULT, result)
    return result


def _lanes(sweep: SweepPlan, backend: Backend, parallel: int | None, busy_cells: int) -> int:
    """How many stages run at once."""
    if busy_cells < 2 or parallel == 1:
        return 1
    usual, most = map(min, zip(*map(backend.lanes, needs_of(sweep.plans).stage_resources), strict=True))
    if parallel and parallel > most:
        raise ConfigError(
            f"--parallel is {parallel}, but backend {sweep.recipe.backend} has room for {most}. Lower it."
        )
    return min(parallel or usual, busy_cells)


class _Cells:
    def __init__(self, sweep: SweepPlan, backend: Backend, lanes: int, output: AnyPath, log: RunLog) -> None:
        self._backend, self._lanes, self._output, self._log = backend, lanes, output, log
        self._locks = StageLocks(lanes)
        self._entries = [_described(cell) for cell in sweep.cells]
        self._waiting: queue.SimpleQueue[tuple[dict[str, Any], Cell, Plan]] = queue.SimpleQueue()
        for item in zip(self._entries, sweep.cells, sweep.plans, strict=True):
            self._waiting.put(item)
        self._lock = threading.Lock()

    def run(self) -> list[dict[str, Any]]:
        """Each cell's entry in `sweep.json`."""
        if self._lanes == 1:
            self._work()
            return self._entries
        # Daemons, so that an interrupt does not wait for the trainings under way.
        threads = [
            threading.Thread(target=self._work, daemon=True) for _ in range(self._lanes * _THREADS_PER_LANE)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return self._entries

    def _work(self) -> None:
        while self._log["status"] == "running":
            try:
                entry, cell, plan = self._waiting.get_nowait()
            except queue.Empty:
                return
            with progress.labelled(cell.name):
                entry["error"] = self._try(cell, plan)
            with self._lock:
                done = sum(entry.get("error", "") is None for entry in self._entries)
                self._log.update(done=done, doing=f"{done} of {len(self._entries)} cells are done")

    def _try(self, cell: Cell, plan: Plan) -> str | None:
        """Why the cell failed, if it did."""
        folder = self._output / "cells" / cell.name
        try:
            log = open_log(plan, folder, sweep=self._log["id"], setting=cell.setting)
            with self._lock:
                self._log.update(cells={**self._log["cells"], cell.name: str(log.path)})
            result = run_method(plan, self._backend, log, self._locks, folder)
        # Whatever ends one cell, the others go on.
        except Exception as error:
            reason = str(error) if isinstance(error, ProprayError) else f"{type(error).__name__}: {error}"
            progress.warn(f"Failed. {reason}")
            return reason
        with self._lock:
            self._log.update(dev_score=max(result.dev["score"], self._log.get("dev_score", 0)))
        return None


def _described(cell: Cell) -> dict[str, Any]:
    return {"name": cell.name, "setting": cell.setting, "seed": cell.recipe.seed}
