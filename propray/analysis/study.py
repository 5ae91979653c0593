"""The output of a run or a sweep, as arms: the same model under several seeds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from propray.controller.result import EVIDENCE, FORMAT, RESULT, SWEEP_FORMAT, SWEEP_RESULT
from propray.errors import DataError
from propray.paths import Place
from propray.recipe.cells import show
from propray.store.files import read_json


@dataclass(frozen=True)
class Member:
    """One trained model of one cell."""

    cell: str
    seed: int | None
    role: str
    """`teacher`, `student` or `control`."""
    entry: dict[str, Any]
    """From `result.json`."""
    evidence: dict[str, Any]


@dataclass(eq=False)
class Arm:
    members: list[Member]
    """In the order of their seeds."""
    setting: dict[str, str]
    """What the cells that share these models have in common; for one that stands alone, its own cells."""
    rivals: list["Arm"] = field(default_factory=list)
    """A student's teacher and control, from the same cells."""
    stands_alone: bool = False
    """Whether this is the teacher of a cell that has no student."""

    @property
    def role(self) -> str:
        return self.members[0].role

    @property
    def iteration(self) -> int:
        return self.members[0].entry["iteration"]

    @property
    def model(self) -> str:
        return f"{self.role} {self.iteration}" if self.iteration else self.role

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [described(self.setting), self.model]))

    def scores(self, split: str) -> list[float]:
        return [member.entry[split]["f1"] for member in self.members]

    def mean(self, split: str) -> float:
        return fmean(self.scores(split))

    def counts(self, split: str) -> np.ndarray:
        """(seeds, documents, 4), with the fields of `metrics.spans.Counts` last."""
        tables = [member.evidence["documents"][split] for member in self.members]
        return np.array([[table[document] for document in sorted(table)] for table in tables], float)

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


@dataclass(frozen=True)
class Study:
    name: str
    cells: list[Cell]
    failures: dict[str, str]
    arms: list[Arm]

    @property
    def split(self) -> str:
        """Where gains are measured."""
        return "test" if all(arm.members[0].entry["test"] for arm in self.arms) else "dev"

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


def read_study(folder: Place) -> Study:
    if (folder / SWEEP_RESULT).is_file():
        sweep = _read(folder / SWEEP_RESULT, SWEEP_FORMAT)
        failures = {cell["name"]: cell["error"] for cell in sweep["cells"] if cell["error"]}
        cells = [
            _read_cell(folder / "cells" / cell["name"], cell["setting"], cell["seed"])
            for cell in sweep["cells"]
            if not cell["error"]
        ]
        return Study(sweep["name"], cells, failures, arms_of(cells))
    if not (folder / RESULT).is_file():
        raise DataError(
            f"{folder} holds neither {RESULT} nor {SWEEP_RESULT}. Name the --output of a run or a sweep that "
            "has ended; one that was stopped resumes when you run it again."
        )
    cell = _read_cell(folder, {}, None)
    return Study(cell.name, [cell], {}, arms_of([cell]))


def arms_of(cells: Sequence[Cell]) -> list[Arm]:
    """Models that several settings share, such as the teachers of a ratio sweep, make one arm."""
    settings: dict[str, list[Cell]] = {}
    for cell in sorted(cells, key=lambda cell: cell.members[0].seed or 0):
        settings.setdefault(show(cell.setting), []).append(cell)
    arms: dict[str, Arm] = {}
    alone: dict[Arm, dict[str, str]] = {}

    def arm_of(members: Sequence[Member], setting: dict[str, str]) -> Arm:
        key = show([[member.entry[name] for name in ("model", "dev", "test")] for member in members])
        arm = arms.setdefault(key, Arm(list(members), setting))
        arm.setting = _shared(arm.setting, setting)
        return arm

    for repeats in (settings[key] for key in dict.fromkeys(show(cell.setting) for cell in cells)):
        models = list(zip(*(cell.members for cell in repeats), strict=True))
        teacher = latest = arm_of(models[0], repeats[0].setting)
        if len(models) == 1:
            alone[teacher] = _shared(alone.get(teacher, repeats[0].setting), repeats[0].setting)
        for members in models[1:]:
            arm = arm_of(members, repeats[0].setting)
            if members[0].role == "student":
                latest, arm.rivals = arm, arm.rivals or [teacher]
            else:
                latest.rivals = [teacher, arm]
    for teacher, setting in alone.items():
        teacher.stands_alone, teacher.setting = True, setting
    return list(arms.values())


def _shared(setting: dict[str, str], other: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in setting.items() if other[name] == value}


def _read_cell(folder: Place, setting: dict[str, Any], seed: int | None) -> Cell:
    result, evidence = _read(folder / RESULT, FORMAT), _read(folder / EVIDENCE, FORMAT)["models"]
    members = [
        Member(result["name"], seed, role, entry, evidence[name]) for role, name, entry in _models(result)
    ]
    shown = {key: show(value) for key, value in setting.items()}
    return Cell(result["name"], shown, members, result["dev_selected"])


def _models(result: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    teacher, *students = result["iterations"]
    yield "teacher", "teacher", teacher
    for entry in students:
        yield "student", f"student-{entry['iteration']}", entry
        if entry["control"]:
            yield "control", f"control-{entry['iteration']}", entry["control"]


def _read(path: Place, newest: int) -> dict[str, Any]:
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
