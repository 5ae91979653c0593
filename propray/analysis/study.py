"""Reads the output of a run or a sweep, and groups its models into arms.

An arm is the same model trained under several seeds and folds.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np

from propray import metrics
from propray.errors import DataError
from propray.formats.files import parquet
from propray.paths import AnyPath
from propray.recipe.sweep_cells import show
from propray.records import Record
from propray.results.result import (
    FORMAT,
    GOLD,
    MODEL_DETAILS,
    PREDICTIONS,
    RESULT,
    SWEEP_FORMAT,
    SWEEP_RESULT,
    model_title,
    models_in,
)
from propray.store.files import read_json

_FOLD_KEY = "data.fold"
Repeat = tuple[int | None, int]
"""A seed and a fold."""


@dataclass(frozen=True)
class Member:
    """One trained model of one cell."""

    cell: str
    seed: int | None
    role: str
    """The model's role in `result.json`, such as `teacher`, `student` or `control`."""
    entry: dict[str, Any]
    """The model's entry in `result.json`."""
    details: dict[str, Any]
    fold: int = 0


@dataclass(eq=False)
class Arm:
    """One model configuration, trained under each seed and fold."""

    members: list[Member]
    """The trained models, ordered by seed and fold."""
    setting: dict[str, str]
    """The swept values that all cells with these models have in common.

    If the arm stands alone, only the cells whose result it is are considered.
    """
    rivals: list["Arm"] = field(default_factory=list)
    """A student's teacher and control, from the same cells."""
    stands_alone: bool = False
    """Whether this is the result of a cell that has no student."""

    @property
    def role(self) -> str:
        return self.members[0].role

    @property
    def iteration(self) -> int:
        return self.members[0].entry["iteration"]

    @property
    def model(self) -> str:
        return model_title(self.members[0].entry)

    @property
    def metric(self) -> str:
        return self.members[0].details["settings"]["metric"]

    @property
    def needs_no_gold(self) -> bool:
        """Whether this is a teacher that did not learn from the run's gold."""
        return "made_from" in self.members[0].entry["training"]

    @property
    def seeds(self) -> int:
        return len({member.seed for member in self.members})

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [describe_setting(self.setting), self.model]))

    def scores(self, split: str, figure: str = "score") -> list[float]:
        return [member.entry[split][figure] for member in self.members]

    def mean(self, split: str, figure: str = "score") -> float:
        return fmean(self.scores(split, figure))

    def merit(self, split: str) -> float:
        """Return the mean score, negated if the metric is an error, so that a higher value is better."""
        return metrics.sign(self.metric) * self.mean(split)

    def is_scored(self, split: str) -> bool:
        """Return whether every member has a score on the split. A split with one class has no AUC."""
        return all((member.entry[split] or {}).get("score") is not None for member in self.members)

    @property
    def silver_share(self) -> float:
        """Return the fraction of the examples drawn in training that were silver."""
        drawn = self.members[0].entry["training"]["drawn"]
        return drawn["silver"] / max(1, drawn["gold"] + drawn["silver"])


@dataclass(frozen=True)
class Cell:
    """One finished run: a cell of a sweep, or a run by itself."""

    name: str
    setting: dict[str, str]
    members: list[Member]
    dev_selected: bool
    transductive: bool = False
    best_model: str = ""
    """The name of the model that is the result."""
    candidates: Sequence[str] = ()
    """The names of the members of the method `ensemble`, or else only `best_model`."""
    folder: AnyPath | None = None
    picked_on_dev: bool = True
    baseline: dict[str, Any] | None = None
    pool: dict[str, Any] = field(default_factory=dict)
    """The pool's report in `result.json`."""


@dataclass(frozen=True)
class Study:
    """A run or a sweep, with its finished cells, the errors of its failed cells, and its arms."""

    name: str
    cells: list[Cell]
    failures: dict[str, str]
    arms: list[Arm]
    phases: list[Arm] = field(default_factory=list)
    """The arms of the models inside a staged model. Some are scored on one language only."""

    @property
    def metric(self) -> str:
        return self.arms[0].metric

    @property
    def split(self) -> str:
        """Return the split on which gains are measured: test if every arm has a score there, or else dev."""
        return "test" if all(arm.is_scored("test") for arm in self.arms) else "dev"

    @property
    def is_scored(self) -> bool:
        """Return whether there is a split on which all arms can be compared."""
        return all(arm.is_scored(self.split) for arm in self.arms)

    def check_scored(self) -> None:
        """Refuse a study that has no scores to analyse."""
        if not self.is_scored:
            raise DataError(f"{self.name} was not scored. Run it again with data.test set.")

    @property
    def picking_split(self) -> str:
        """Return the split on which the best arm is chosen: dev if it could pick in every cell."""
        return "dev" if all(cell.picked_on_dev for cell in self.cells) else self.split

    @property
    def dev_selected(self) -> bool:
        return any(cell.dev_selected or (self.split == "dev" and cell.picked_on_dev) for cell in self.cells)

    @property
    def factors(self) -> dict[str, list[str]]:
        """Return each key that varies among the finished cells, with its values in the sweep's order."""
        keys = dict.fromkeys(key for cell in self.cells for key in cell.setting)
        values_by_key = {key: list(dict.fromkeys(cell.setting[key] for cell in self.cells)) for key in keys}
        return {key: values for key, values in values_by_key.items() if len(values) > 1}


def describe_setting(setting: dict[str, str]) -> str:
    return ", ".join(value if key == "variant" else f"{key}={value}" for key, value in setting.items())


def read_study(folder: AnyPath) -> Study:
    if (folder / SWEEP_RESULT).is_file():
        sweep = _read_versioned(folder / SWEEP_RESULT, SWEEP_FORMAT)
        failures = {cell["name"]: cell["error"] for cell in sweep["cells"] if cell["error"]}
        cells = [
            _read_cell(folder / "cells" / cell["name"], cell["setting"], cell["seed"])
            for cell in sweep["cells"]
            if not cell["error"]
        ]
        return _build_study(sweep["name"], cells, failures)
    if not (folder / RESULT).is_file():
        raise DataError(
            f"{folder} holds neither {RESULT} nor {SWEEP_RESULT}. Name the --output of a run or a sweep that "
            "has ended; one that was stopped resumes when you run it again."
        )
    cell = _read_cell(folder, {}, None)
    return _build_study(cell.name, [cell], {})


def paired_counts(arms: Sequence[Arm], split: str) -> Iterator[np.ndarray]:
    """Yield each arm's counts on the split, as (seeds, documents, groups, 4).

    There are none unless all arms were scored on the same documents. Only the seeds that all arms have count,
    and only the folds that all have for each of those seeds. A seed's folds are joined into one set of
    documents.
    """
    tables = [
        {(member.seed, member.fold): member.details["documents"][split] for member in arm.members}
        for arm in arms
    ]
    seeds, folds = complete_grid([key for key in tables[0] if all(key in table for table in tables)])
    names = {fold: tables[0][seeds[0], fold].keys() for fold in folds}
    if not folds or any(
        table[key].keys() != names[key[1]] for table in tables for key in product(seeds, folds)
    ):
        return
    for table in tables:
        documents = [table[seed, fold][name] for seed in seeds for fold in folds for name in names[fold]]
        groups = {group: number for number, group in enumerate(sorted(set().union(*documents)))}
        counts = np.zeros((len(documents), len(groups), 4))
        for row, document in zip(counts, documents, strict=True):
            for group, own in document.items():
                row[groups[group]] = own
        yield counts.reshape(len(seeds), len(documents) // len(seeds), len(groups), 4)


def complete_grid(repeats: Collection[Repeat]) -> tuple[list[int | None], list[int]]:
    """Return the seeds of the repeats, and the folds that all those seeds have."""
    seeds = list(dict.fromkeys(seed for seed, _ in repeats))
    return seeds, sorted({fold for _, fold in repeats if all((seed, fold) in repeats for seed in seeds)})


def _build_study(name: str, cells: list[Cell], failures: dict[str, str]) -> Study:
    arms = arms_of(cells)
    phases = [arm for arm in arms if arm.role == "member"]
    return Study(name, cells, failures, [arm for arm in arms if arm not in phases], phases)


def arms_of(cells: Sequence[Cell]) -> list[Arm]:
    """Group the cells' models into arms, and link each student to its teacher and control.

    Models that several settings share, such as the teachers of a ratio sweep, make one arm.
    """
    cells_by_setting: dict[str, list[Cell]] = {}
    for cell in sorted(cells, key=lambda cell: (cell.members[0].seed or 0, cell.members[0].fold)):
        cells_by_setting.setdefault(show(cell.setting), []).append(cell)
    arms: dict[str, Arm] = {}
    standalone_settings: dict[Arm, dict[str, str]] = {}

    def arm_of(members: Sequence[Member], setting: dict[str, str]) -> Arm:
        key = show([[member.entry[name] for name in ("model", "dev", "test")] for member in members])
        arm = arms.setdefault(key, Arm(list(members), setting))
        arm.setting = _common_setting(arm.setting, setting)
        return arm

    for repeats in (cells_by_setting[key] for key in dict.fromkeys(show(cell.setting) for cell in cells)):
        setting = repeats[0].setting
        setting_arms = [
            arm_of(members, setting) for members in zip(*(cell.members for cell in repeats), strict=True)
        ]
        # A control with as many steps as its teacher shares its arm, so roles are read from the cell.
        roles = [member.role for member in repeats[0].members]
        teacher = student = setting_arms[0]
        for arm, role in zip(setting_arms, roles, strict=True):
            if role == "teacher":
                teacher = arm
            elif role == "student":
                student, arm.rivals = arm, arm.rivals or [teacher]
            elif role == "control":
                student.rivals = [teacher, arm]
        if "student" not in roles:
            standalone_settings[setting_arms[-1]] = _common_setting(
                standalone_settings.get(setting_arms[-1], setting), setting
            )
    for arm, setting in standalone_settings.items():
        arm.stands_alone, arm.setting = True, setting
    return list(arms.values())


def _common_setting(setting: dict[str, str], other: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in setting.items() if other[name] == value}


def _read_cell(folder: AnyPath, setting: dict[str, Any], seed: int | None) -> Cell:
    result, details = (
        _read_versioned(folder / RESULT, FORMAT),
        _read_versioned(folder / MODEL_DETAILS, FORMAT)["models"],
    )
    members = [
        Member(result["name"], seed, entry["role"], entry, details[entry["name"]], setting.get(_FOLD_KEY, 0))
        for entry in models_in(result)
    ]
    shown_setting = {key: show(value) for key, value in setting.items() if key != _FOLD_KEY}
    best_model = result["iterations"][result["best_iteration"]]["name"]
    averaged = not any(member.role == "member" for member in members) and best_model == "ensemble"
    candidates = details[best_model]["members"] if averaged else [best_model]
    flags = result["dev_selected"], result["transductive"]
    return Cell(
        result["name"],
        shown_setting,
        members,
        *flags,
        best_model,
        candidates,
        folder,
        result.get("picked_on_dev", True),
        result.get("baseline"),
        result["pool"] or {},
    )


def _read_versioned(path: AnyPath, newest_format: int) -> dict[str, Any]:
    try:
        content = read_json(path)
        version = int(content["format"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise DataError(
            f"{path} is missing or damaged. Running the same command again rewrites it."
        ) from None
    if version > newest_format:
        raise DataError(f"{path} has format {version}, and this propray reads {newest_format}. Upgrade it.")
    return content


def has_stored_predictions(cell: Cell, split: str) -> bool:
    assert cell.folder is not None
    return (cell.folder / PREDICTIONS / GOLD / f"{split}.parquet").is_file()


def stored_predictions(cell: Cell, model: str | None, split: str) -> list[Record]:
    """Read the stored predictions of the model with this name, or the gold if `model` is None."""
    assert cell.folder is not None
    path = cell.folder / PREDICTIONS / (f"{model}.{split}.parquet" if model else f"{GOLD}/{split}.parquet")
    if not path.is_file():
        raise DataError(f"{path} is missing. Running the same command again rewrites it.")
    return parquet.records(path)
