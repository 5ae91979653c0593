"""Runs the cells of a sweep side by side, sharing every stage that they have in common."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from propray import metrics, progress
from propray.backends.base import Backend
from propray.controller.dry_run import MissingStages
from propray.controller.plan.encoder_choice import EncoderChoices
from propray.controller.plan.plan import Plan, cluster_needs, make_plan
from propray.controller.plan.warnings import plan_warnings
from propray.controller.run import Follower, identity, open_log, run_method, with_precision
from propray.controller.stages.locks import StageLocks
from propray.errors import ConfigError, ProprayError, counted
from propray.gold.gold import GoldCache
from propray.outputs.output import Output
from propray.paths import AnyPath, to_path
from propray.recipe.schema import Recipe
from propray.recipe.sweep_cells import Cell
from propray.results.result import REPORTS, SWEEP_FORMAT, SWEEP_RESULT
from propray.store.files import digest, write_json
from propray.store.runs import RunLog

# A cell that waits for a shared stage takes no room, so there are more threads than running stages.
_THREADS_PER_RUNNING_STAGE = 4

Reporter = Callable[[AnyPath], dict[str, Any]]
"""A function that writes an output folder's report and returns its `verdict`, `settings` and `files`."""


@dataclass(frozen=True)
class SweepPlan:
    """A sweep's recipe, its cells, and one plan for each cell."""

    recipe: Recipe
    cells: Sequence[Cell]
    plans: Sequence[Plan]


def plan_sweep(recipe: Recipe, cells: Sequence[Cell]) -> SweepPlan:
    """Plan every cell, so that all of them are checked before any trains."""
    gold_cache, encoder_choices = GoldCache(), EncoderChoices()
    return SweepPlan(recipe, cells, [make_plan(cell.recipe, gold_cache, encoder_choices) for cell in cells])


def dry_run(sweep: SweepPlan, backend: Backend) -> dict[str, Any]:
    """Count the trainings and tagging passes that remain, for each cell and in all, and write nothing.

    A pool that has not been prepared is assumed to be large enough.
    """
    missing = [
        MissingStages(with_precision(plan.with_stored_pool(), backend, keep=False)) for plan in sweep.plans
    ]
    cells = [
        {**_cell_entry(cell), "trainings": len(stages.trainings), "tagging_passes": len(stages.passes)}
        for cell, stages in zip(sweep.cells, missing, strict=True)
    ]
    return {
        "name": sweep.recipe.name,
        "cells": cells,
        "trainings": len({key for stages in missing for key in stages.trainings}),
        "tagging_passes": len({key for stages in missing for key in stages.passes}),
    }


def execute_sweep(
    sweep: SweepPlan,
    backend: Backend,
    parallel: int | None,
    output: AnyPath,
    follow: Follower,
    report: Reporter,
) -> dict[str, Any]:
    """Run every cell, write the report, and return what `sweep.json` holds."""
    recipe = sweep.recipe
    sweep = replace(sweep, plans=[with_precision(plan.with_pool(backend), backend) for plan in sweep.plans])
    for warning in dict.fromkeys(warning for plan in sweep.plans for warning in plan_warnings(plan)):
        progress.warn(warning)
    remaining = dry_run(sweep, backend)
    concurrency = _choose_concurrency(
        sweep, backend, parallel, sum(cell["trainings"] > 0 for cell in remaining["cells"])
    )
    progress.note(
        f"Cells: {len(sweep.cells)}, with {counted(remaining['trainings'], 'training')} and "
        f"{counted(remaining['tagging_passes'], 'tagging pass', 'tagging passes')} to do, "
        f"{concurrency} at a time."
    )
    # Cells are about to be replaced, and an earlier sweep's list of them would mix the two.
    for name in (*REPORTS, SWEEP_RESULT):
        (output / name).unlink(missing_ok=True)
    # A sweep that gains values or seeds stays the same sweep.
    sweep_identity = identity(sweep.plans[0]), sorted(sweep.cells[0].setting)
    params = recipe.model_dump(exclude={"tracking", "sweep"})
    log = RunLog(
        to_path(recipe.store),
        f"{recipe.name}-sweep-{digest(str(output), *sweep_identity)[:8]}",
        name=recipe.name,
        output=str(output),
        params=params,
        total=len(sweep.cells),
    )
    with follow(log.path) as logged, log.running(cells={}, done=0):
        cells = _CellRunner(sweep, backend.with_concurrency(concurrency), concurrency, output, log).run()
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


def _choose_concurrency(sweep: SweepPlan, backend: Backend, parallel: int | None, busy_cells: int) -> int:
    """Return how many stages to run at once."""
    if busy_cells < 2 or parallel == 1:
        return 1
    preferred, capacity = map(
        min, zip(*map(backend.concurrency_limits, cluster_needs(sweep.plans).stage_resources), strict=True)
    )
    if parallel and parallel > capacity:
        raise ConfigError(
            f"--parallel is {parallel}, but backend {sweep.recipe.backend} has room for {capacity}. Lower it."
        )
    return min(parallel or preferred, busy_cells)


class _CellRunner:
    """The cells of a running sweep, which threads take one by one."""

    def __init__(
        self, sweep: SweepPlan, backend: Backend, concurrency: int, output: AnyPath, log: RunLog
    ) -> None:
        self._backend, self._concurrency, self._output, self._log = backend, concurrency, output, log
        self._locks = StageLocks(concurrency)
        self._entries = [_cell_entry(cell) for cell in sweep.cells]
        self._waiting = iter(list(zip(self._entries, sweep.cells, sweep.plans, strict=True)))
        self._lock = threading.Lock()

    def run(self) -> list[dict[str, Any]]:
        """Run all cells, and return each one's entry in `sweep.json`."""
        if self._concurrency == 1:
            self._run_waiting_cells()
            return self._entries
        # The threads are daemons, so that an interrupt does not wait for the trainings under way.
        threads = [
            threading.Thread(target=self._run_waiting_cells, daemon=True)
            for _ in range(self._concurrency * _THREADS_PER_RUNNING_STAGE)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return self._entries

    def _run_waiting_cells(self) -> None:
        for entry, cell, plan in self._waiting:
            if self._log["status"] != "running":
                return
            with progress.labelled(cell.name):
                entry["error"] = self._run_cell(cell, plan)
            with self._lock:
                done = sum(entry.get("error", "") is None for entry in self._entries)
                self._log.update(done=done, doing=f"{done} of {len(self._entries)} cells are done")

    def _run_cell(self, cell: Cell, plan: Plan) -> str | None:
        """Run one cell, and return the reason why it failed, or None if it succeeded."""
        folder = self._output / "cells" / cell.name
        try:
            log = open_log(plan, folder, sweep=self._log["id"], setting=cell.setting)
            with self._lock:
                self._log.update(cells={**self._log["cells"], cell.name: str(log.path)})
            with Output.open(folder, "cell"):
                result = run_method(plan, self._backend, log, self._locks, folder)
        # Whatever ends one cell, the others go on.
        except Exception as error:
            reason = str(error) if isinstance(error, ProprayError) else f"{type(error).__name__}: {error}"
            progress.warn(f"Failed. {reason}")
            return reason
        if result.dev["score"] is not None:
            with self._lock:
                score, sign = result.dev["score"], metrics.sign(result.dev["metric"])
                self._log.update(dev_score=sign * max(sign * score, sign * self._log.get("dev_score", score)))
        return None


def _cell_entry(cell: Cell) -> dict[str, Any]:
    return {"name": cell.name, "setting": cell.setting, "seed": cell.recipe.seed}
