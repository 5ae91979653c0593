"""A whole recipe. Each key has its default and its meaning, here or in its section's module."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    model_validator,
)

from propray.recipe.data import Data
from propray.recipe.method import Method
from propray.recipe.model import ModelConfig
from propray.recipe.tag import Tag
from propray.recipe.tasks import TASK_INFO, TaskInfo, TaskName
from propray.recipe.train import Train
from propray.recipe.values import Auto, Listed, Metric, Section


def _check_registered_name(name: str) -> str:
    if "/" in name or ":" in name:
        raise ValueError("MLflow allows no / or : in a model's name")
    return name


class Tracking(Section):
    enabled: bool = True
    """Whether to log to MLflow."""
    uri: str | None = None
    """An MLflow server or database. Unset means MLFLOW_TRACKING_URI, or else SQLite on this machine."""
    experiment: str = "propray"
    """MLflow's name for the experiment."""
    model: Auto | bool = "auto"
    """Log the result as a model to serve. `auto` is on, except in a sweep or with remote code."""
    register_as: Annotated[str, AfterValidator(_check_registered_name)] | None = None
    """Also register it under this name."""


class Sweep(Section):
    """What `propray sweep` varies. `propray run` ignores it."""

    grid: dict[str, Annotated[list[Any], Listed, Field(min_length=1)]] = {}
    """Dotted keys and their values. Every combination is a cell."""
    variants: dict[str, dict[str, Any]] = {}
    """Named sets of dotted keys and values, each crossed with the grid."""


class Recipe(Section):
    """A whole run, validated. `propray.run` takes one, or the file or name of one."""

    format: Literal[1] = 1
    """The version of the recipe format."""
    name: Annotated[str, BeforeValidator(str), Field(pattern=r"^\w[\w.+=-]*$")] = "run"
    """Names the output folder and the MLflow run. A file's own name when unset."""
    task: TaskName = "tagging"
    """Finding spans, labelling given spans, or labelling whole texts."""
    metric: Auto | Metric = "auto"
    """What is picked and reported by. `auto` follows the task and the gold's labels."""
    seed: NonNegativeInt = 0
    """Moves initialisation, dropout and the order of examples."""
    backend: Literal["ray", "local"] = "ray"
    """`local` does everything in this process, as one worker."""
    store: str = ".propray"
    """A folder or `s3://BUCKET/PREFIX` for the cached stages."""
    data: Data = Data()
    model: ModelConfig = ModelConfig()
    train: Train = Train()
    tag: Tag = Tag()
    method: Method = Method()
    tracking: Tracking = Tracking()
    sweep: Sweep = Sweep()

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_task(cls, tree: Any) -> Any:
        name = tree.get("task") if isinstance(tree, dict) else None
        if not isinstance(name, str) or name not in TASK_INFO:
            return tree
        task = TASK_INFO[name]
        defaults = {"data": {"unit": task.default_unit}, "model": {"head": task.heads[0]}}
        return tree | {
            section: values | tree.get(section, {})
            for section, values in defaults.items()
            if isinstance(tree.get(section, {}), dict)
        }

    @property
    def task_info(self) -> TaskInfo:
        return TASK_INFO[self.task]
