"""What a run leaves in its output folder."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from propray.errors import ConfigError
from propray.inference.folder import SETTINGS
from propray.paths import Place
from propray.recipe.loading import to_yaml, without_password
from propray.recipe.schema import Recipe

FORMAT = 1
SWEEP_FORMAT = 1
RESULT = "result.json"
SWEEP_RESULT = "sweep.json"
EVIDENCE = "evidence.json"
PREDICTIONS = "predictions"
GOLD = "gold"
"""The folder among the predictions that holds what they were scored against."""
CHAIN = "chain"
REPORTS = ("report.html", "report.csv")
_HEADER = "# Resolved by `propray run`, which rewrites this file. Copy it before you edit it.\n"


@dataclass(frozen=True)
class Result:
    """A finished run. `result.json` holds the same fields, and each score is what `evaluate` returns."""

    name: str
    model: str
    """The folder of the model that `method.keep` chose."""
    best_iteration: int
    """Its position in `iterations`, where 0 is the teacher."""
    dev: dict[str, Any]
    test: dict[str, Any] | None
    dev_selected: bool
    """Whether test documents also picked the model."""
    transductive: bool
    """Whether test text was allowed in the pool."""
    iterations: list[dict[str, Any]]
    pool: dict[str, Any] | None
    """How much of the pool was read, and what cleaning dropped."""
    mlflow: dict[str, str] | None
    """The tracking `uri` and the parent's `run_id`, if the run was logged."""

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}


def models_in(result: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The entries of `result.json`, each followed by its control's."""
    return [own for entry in result["iterations"] for own in (entry, entry["control"]) if own]


def model_title(entry: Mapping[str, Any]) -> str:
    if entry["role"] == "member":
        return entry["name"].replace("-", " ")
    own = f"{entry['role']} {entry['iteration']}" if entry["iteration"] else entry["role"]
    return ", ".join(filter(None, [entry["variant"], own]))


def check_output(output: Place) -> None:
    """Refuse a folder in which a run would replace something that no run wrote."""
    if output.is_file():
        raise ConfigError(f"{output} is a file. Name a folder with --output.")
    if (output / SWEEP_RESULT).exists():
        raise ConfigError(f"{output} holds a sweep. Name another --output.")
    recipe = output / "recipe.yaml"
    ours = recipe.is_file() and recipe.read_bytes().startswith(_HEADER.encode())
    for path in (
        recipe,
        *(output / name for name in (RESULT, EVIDENCE, *REPORTS, "model", CHAIN, PREDICTIONS)),
    ):
        # Without a result, a run of ours was cut off while it replaced its model.
        marked = (path / SETTINGS).is_file() or (path / GOLD).is_dir()
        replaceable = path.is_file() or marked or not (output / RESULT).is_file()
        if path.exists() and not (ours and replaceable):
            raise ConfigError(
                f"{path} was not written by a run and would be replaced. Name another --output."
            )


def check_sweep_output(output: Place, cells: Sequence[str]) -> None:
    """The same for a sweep, which may also be run again with other cells."""
    if output.is_file():
        raise ConfigError(f"{output} is a file. Name a folder with --output.")
    marker = output / SWEEP_RESULT
    ours = marker.is_file() and marker.read_bytes().startswith(b'{\n  "format": ')
    for path in (output / name for name in (RESULT, SWEEP_RESULT, *REPORTS)):
        if path.exists() and not ours:
            raise ConfigError(f"{path} was not written by a sweep. Name another --output.")
    for name in cells:
        check_output(output / "cells" / name)


def resolved_yaml(recipe: Recipe) -> str:
    """Without the password that `tracking.uri` may hold."""
    return _HEADER + without_password(to_yaml(recipe.model_dump()))
