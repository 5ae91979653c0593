"""The output of a run or a sweep, as arms: the same model under several seeds and folds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from propray.errors import DataError
from propray.formats import parquet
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

_FOLD = "data.fold"


@dataclass(frozen=True)
class Member:
    """One trained model of one cell."""

    cell: str
    seed: int | None
    role: str
    """As in `result.json`."""
    entry: dict[str, Any]
    """From `result.json`."""
    details: dict[str, Any]
    fold: int = 0


@dataclass(eq=False)
class Arm:
    members: list[Member]
    """In the order of their seeds and folds."""
    setting: dict[str, str]
    """What the cells that share these models have in common; for one that stands alone, its own cells."""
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
    def seeds(self) -> int:
        return len({member.seed for member in self.members})

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [described(self.setting), self.model]))

    def scores(self, split: str, figure: str = "score") -> list[float]:
        return [member.entry[split][figure] for member in self.members]

    def mean(self, split: str, figure: str = "score") -> float:
        return fmean(self.scores(split, figure))

    def is_scored(self, split: str) -> bool:
        """A split with one class has no AUC."""
        return all((member.entry[split] or {}).get("score") is not None for member in self.members)

    @property
    def silver_share(self) -> float:
        """Of the examples drawn."""
        drawn = self.members[0].entry["training"]["drawn"]
        return drawn["silver"] / max(1, drawn["gold"] + drawn["silver"])


@dataclass(frozen=True)
class Cell:
    name: str
    setting: dict[str, str]
    members: list[Member]
    dev_selected: bool
    transductive: bool = False
    kept: str = ""
    """The name of the model that is the result."""
    candidates: Sequence[str] = ()
    """The names of the members of the method `ensemble`, or else that one."""
    folder: AnyPath | None = None


@dataclass(frozen=True)
class Study:
    name: str
    cells: list[Cell]
    failures: dict[str, str]
    arms: list[Arm]
    phases: list[Arm] = field(default_factory=list)
    """The models inside a staged one. Some are scored on one language only."""

    @property
    def metric(self) -> str:
        return self.arms[0].members[0].entry["dev"]["metric"]

    @property
    def split(self) -> str:
        """Where gains are measured."""
        return "test" if all(arm.is_scored("test") for arm in self.arms) else "dev"

    @property
    def dev_selected(self) -> bool:
        return self.split == "dev" or any(cell.dev_selected for cell in self.cells)

    @property
    def factors(self) -> dict[str, list[str]]:
        """Each key that the finished cells vary, and its values in the sweep's order."""
        keys = dict.fromkeys(key for cell in self.cells for key in cell.setting)
        values = {key: list(dict.fromkeys(cell.setting[key] for cell in self.cells)) for key in keys}
        return {key: own for key, own in values.items() if len(own) > 1}


def described(setting: dict[str, str]) -> str:
    return ", ".join(value if key == "variant" else f"{key}={value}" for key, value in setting.items())


def read_study(folder: AnyPath) -> Study:
    if (folder / SWEEP_RESULT).is_file():
        sweep = _read(folder / SWEEP_RESULT, SWEEP_FORMAT)
        failures = {cell["name"]: cell["error"] for cell in sweep["cells"] if cell["error"]}
        cells = [
            _read_cell(folder / "cells" / cell["name"], cell["setting"], cell["seed"])
            for cell in sweep["cells"]
            if not cell["error"]
        ]
        return _study(sweep["name"], cells, failures)
    if not (folder / RESULT).is_file():
        raise DataError(
            f"{folder} holds neither {RESULT} nor {SWEEP_RESULT}. Name the --output of a run or a sweep that "
            "has ended; one that was stopped resumes when you run it again."
        )
    cell = _read_cell(folder, {}, None)
    return _study(cell.name, [cell], {})


def paired_counts(ours: Arm, theirs: Arm, split: str) -> list[np.ndarray]:
    """For each, (seeds, documents, groups, 4). Empty unless they were scored on the same documents.

    Only seeds and folds that both have throughout count, and a seed's folds make one set of documents.
    """
    tables = [
        {(member.seed, member.fold): member.details["documents"][split] for member in arm.members}
        for arm in (ours, theirs)
    ]
    both = [key for key in tables[0] if key in tables[1]]
    seeds = list(dict.fromkeys(seed for seed, _ in both))
    folds = sorted({fold for _, fold in both if all((seed, fold) in both for seed in seeds)})
    rows = [
        {(fold, name): counts for fold in folds for name, counts in table[seed, fold].items()}
        for table in tables
        for seed in seeds
    ]
    if not folds or any(row.keys() != rows[0].keys() for row in rows):
        return []
    groups = sorted({group for row in rows for counts in row.values() for group in counts})
    dense = [[[row[key].get(group, [0] * 4) for group in groups] for key in rows[0]] for row in rows]
    return np.split(np.array(dense, float), 2)


def _study(name: str, cells: list[Cell], failures: dict[str, str]) -> Study:
    arms = arms_of(cells)
    phases = [arm for arm in arms if arm.role == "member"]
    return Study(name, cells, failures, [arm for arm in arms if arm not in phases], phases)


def arms_of(cells: Sequence[Cell]) -> list[Arm]:
    """Models that several settings share, such as the teachers of a ratio sweep, make one arm."""
    settings: dict[str, list[Cell]] = {}
    for cell in sorted(cells, key=lambda cell: (cell.members[0].seed or 0, cell.members[0].fold)):
        settings.setdefault(show(cell.setting), []).append(cell)
    arms: dict[str, Arm] = {}
    alone: dict[Arm, dict[str, str]] = {}

    def arm_of(members: Sequence[Member], setting: dict[str, str]) -> Arm:
        key = show([[member.entry[name] for name in ("model", "dev", "test")] for member in members])
        arm = arms.setdefault(key, Arm(list(members), setting))
        arm.setting = _shared(arm.setting, setting)
        return arm

    for repeats in (settings[key] for key in dict.fromkeys(show(cell.setting) for cell in cells)):
        setting = repeats[0].setting
        own = [arm_of(members, setting) for members in zip(*(cell.members for cell in repeats), strict=True)]
        # A control as long as its teacher is that teacher's arm, so roles are read from the cell.
        roles = [member.role for member in repeats[0].members]
        teacher = student = own[0]
        for arm, role in zip(own, roles, strict=True):
            if role == "teacher":
                teacher = arm
            elif role == "student":
                student, arm.rivals = arm, arm.rivals or [teacher]
            elif role == "control":
                student.rivals = [teacher, arm]
        if "student" not in roles:
            alone[own[-1]] = _shared(alone.get(own[-1], setting), setting)
    for arm, setting in alone.items():
        arm.stands_alone, arm.setting = True, setting
    return list(arms.values())


def _shared(setting: dict[str, str], other: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in setting.items() if other[name] == value}


def _read_cell(folder: AnyPath, setting: dict[str, Any], seed: int | None) -> Cell:
    result, details = _read(folder / RESULT, FORMAT), _read(folder / MODEL_DETAILS, FORMAT)["models"]
    members = [
        Member(result["name"], seed, entry["role"], entry, details[entry["name"]], setting.get(_FOLD, 0))
        for entry in models_in(result)
    ]
    shown = {key: show(value) for key, value in setting.items() if key != _FOLD}
    kept = result["iterations"][result["best_iteration"]]["name"]
    averaged = not any(member.role == "member" for member in members) and kept == "ensemble"
    candidates = details[kept]["members"] if averaged else [kept]
    flags = result["dev_selected"], result["transductive"]
    return Cell(result["name"], shown, members, *flags, kept, candidates, folder)


def _read(path: AnyPath, newest: int) -> dict[str, Any]:
    try:
        content = read_json(path)
        version = int(content["format"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise DataError(
            f"{path} is missing or damaged. Running the same command again rewrites it."
        ) from None
    if version > newest:
        raise DataError(f"{path} has format {version}, and this propray reads {newest}. Upgrade it.")
    return content


def stored_predictions(cell: Cell, model: str | None, split: str) -> list[Record]:
    """Of the model with that name. None gives the gold."""
    assert cell.folder is not None
    path = cell.folder / PREDICTIONS / (f"{model}.{split}.parquet" if model else f"{GOLD}/{split}.parquet")
    if not path.is_file():
        raise DataError(f"{path} is missing. Running the same command again rewrites it.")
    return parquet.records(path)
