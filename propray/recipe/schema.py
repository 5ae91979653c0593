"""Defines `Recipe`. Each key's default and meaning stand here or in the module of its section."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, model_validator

from propray.recipe.data import Data
from propray.recipe.method import Method
from propray.recipe.model import ModelConfig
from propray.recipe.tag import Tag
from propray.recipe.tasks import TASK_INFO, Metric, TaskInfo, TaskName
from propray.recipe.train import Train
from propray.recipe.values import NGRAMS, Auto, Listed, Section


def _check_registered_name(name: str) -> str:
    if "/" in name or ":" in name:
        raise ValueError("MLflow allows no / or : in a model's name")
    return name


class Tracking(Section):
    """The settings for logging to MLflow."""

    enabled: bool = True
    """Whether to log to MLflow. Turn it off for a quicker start. The report and `result.json` are written
    either way.
    """
    uri: str | None = None
    """The URI of an MLflow server or database. When unset, `MLFLOW_TRACKING_URI` is used, or else a SQLite
    database on this machine. Set it to log to your team's server.
    """
    experiment: str = "propray"
    """The name of the MLflow experiment that holds the runs. Change it to keep projects apart."""
    model: Auto | bool = "auto"
    """Whether to log the run's result as an MLflow model that can be served. `auto` is true, except in a
    sweep or with `method.trust_remote_code`. Set it to false to save the upload of a large model.
    """
    register_as: Annotated[str, AfterValidator(_check_registered_name)] | None = None
    """The name under which the logged model is also added to MLflow's model registry. Set it if you deploy
    from the registry.
    """


class Sweep(Section):
    """The keys that `propray sweep` varies. `propray run` ignores this section."""

    grid: dict[str, Annotated[list[Any], Listed, Field(min_length=1)]] = {}
    """A mapping from dotted recipe keys to the values that `propray sweep` tries. Each combination of values
    is one run, called a cell.
    """
    variants: dict[str, dict[str, Any]] = {}
    """Named sets of dotted recipe keys and their values. `propray sweep` runs each set with every combination
    in `sweep.grid`.
    """


class Recipe(Section):
    """The validated settings of a whole run. `propray.run` takes a `Recipe`, or its file or built-in name."""

    format: Literal[1, 2] = 2
    """The version of the recipe format, by which a later propray keeps a stored recipe's meaning. You need
    not set it. Format 1 keeps the earlier rules for splits, the positive class, the pool and floors."""
    name: Annotated[str, BeforeValidator(str), Field(pattern=r"^\w[\w.+=-]*$")] = "run"
    """The name of the output folder and of the MLflow run. The default is that of the recipe's file."""
    task: TaskName = "tagging"
    """`tagging` finds spans, `span_classification` labels given spans, `text_classification` labels whole
    texts, and `regression` gives each text a number."""
    metric: Auto | Metric = "auto"
    """The metric by which models are picked and reported. `auto` is `overlap` for untyped spans,
    `typed-overlap` for typed ones, `technique` for given spans, `f1` for two classes, `macro-f1` for other
    labels, and `spearman` for scores."""
    seed: NonNegativeInt = 0
    """The seed of the training. `data.seed` sets the splits."""
    backend: Literal["ray", "local", "auto"] = "ray"
    """Where the work runs: on `ray` workers, or `local` in this process, which starts faster. `auto` is
    `ray`, except that a single machine tags one shard of silver in this process."""
    store: str = ".propray"
    """The folder or `s3://BUCKET/PREFIX` in which finished stages are cached. On a cluster, name a place that
    every node can reach.
    """
    data: Data = Data()
    model: ModelConfig = ModelConfig()
    train: Train = Train()
    tag: Tag = Tag()
    method: Method = Method()
    tracking: Tracking = Tracking()
    sweep: Sweep = Sweep()

    @model_validator(mode="before")
    @classmethod
    def _apply_task_defaults(cls, tree: Any) -> Any:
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

    @model_validator(mode="before")
    @classmethod
    def _keep_whole_pool_in_format_1(cls, tree: Any) -> Any:
        if isinstance(tree, dict) and tree.get("format") == 1 and isinstance(tree.get("method", {}), dict):
            return tree | {"method": {"select": "all"} | tree.get("method", {})}
        return tree

    @property
    def task_info(self) -> TaskInfo:
        return TASK_INFO[self.task]

    @property
    def uses_ngrams(self) -> bool:
        """Whether the model is a table over hashed words and pairs, and so has no network to train."""
        return self.model.encoder == NGRAMS
