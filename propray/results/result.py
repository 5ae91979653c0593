"""The result of a run, and the names of the files in its output folder."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from propray import metrics, notebook

FORMAT = 2
SWEEP_FORMAT = 1
RESULT = "result.json"
SWEEP_RESULT = "sweep.json"
MODEL_DETAILS = "evidence.json"
PREDICTIONS = "predictions"
GOLD = "gold"
"""The folder among the predictions that holds the gold they were scored against."""
CHAIN = "chain"
BASELINE_TITLE = "frozen baseline"
REPORTS = ("report.html", "report.csv")


@dataclass(frozen=True)
class Result:
    """A finished run. `result.json` holds the same fields, and each score is what `evaluate` returns."""

    name: str
    model: str
    """The folder of the model that `method.keep` chose."""
    best_iteration: int
    """The position of that model in `iterations`, where 0 is the teacher."""
    dev: dict[str, Any]
    """The scores on dev. If there is no dev set, it holds only the `metric`, and a `score` of None."""
    test: dict[str, Any] | None
    dev_selected: bool
    """This is true if test documents also took part in picking the model."""
    transductive: bool
    """This is true if test text was allowed in the pool."""
    iterations: list[dict[str, Any]]
    pool: dict[str, Any] | None
    """A report of how much of the pool was read, and what cleaning dropped.

    `selection` has the on-task share with examples, and `overrepresented` the classes that took far more of
    the first silver than of the gold.
    """
    mlflow: dict[str, str] | None
    """The tracking `uri` and the parent's `run_id`, if the run was logged."""
    picked_on_dev: bool = True
    """This is false if there was no dev set that could pick, so the last weights and model were kept."""
    baseline: dict[str, Any] | None = None
    """The scores of logistic or ridge regression on frozen embeddings, if the model is for whole texts.

    It has `dev` and `test`, and if the run has neither it has scores `cross_validated` on the gold.
    `gold_auc` is its AUC in that cross-validation, or None if dev picked the model.
    """

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}

    def _repr_html_(self) -> str:
        """Return each model's scores as a table, which a notebook shows in place of the fields."""
        metric, kept = self.dev["metric"], self.iterations[self.best_iteration]
        entries = [(BASELINE_TITLE, self.baseline)] if self.baseline else []
        entries += [
            (model_title(entry) + (" (kept)" if entry is kept else ""), entry)
            for entry in models_in({"iterations": self.iterations})
        ]

        def cell(scores: Mapping[str, Any] | None) -> str:
            return metrics.shown(metric, scores["score"]) if scores and scores["score"] is not None else "-"

        unit = "in points" if metrics.in_points(metric) else "where lower is better"
        return notebook.table_html(
            ["model", "dev", "test"],
            ([title, cell(entry["dev"]), cell(entry["test"])] for title, entry in entries),
            f"{self.name}: the metric is {metric}, {unit}. The kept model is in {self.model}.",
        )


def models_in(result: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the model entries of `result.json`, each followed by its control's if it has one."""
    return [model for entry in result["iterations"] for model in (entry, entry["control"]) if model]


def has_collapsed(entry: Mapping[str, Any]) -> bool:
    """Return whether this model is a student from whose silver too many classes vanished."""
    return bool(entry["training"].get("collapsed"))


def baseline_method(metric: str) -> str:
    """Return the name of the baseline's method in a run that has this metric."""
    return "ridge regression" if metric in metrics.scores.METRICS else "logistic regression"


def describe_agreement(agreement: Mapping[str, Any]) -> str:
    """Return two sentences on how often a student that has no score agrees with its teacher."""
    metric, value = agreement["metric"], agreement["value"]
    if metric in metrics.scores.METRICS:
        finding = "have no correlation" if value is None else f"have {metrics.title(metric)} {value:.3g}"
    else:
        finding = f"agree on {value:.1%} " + (
            "of their labels" if metric == "accuracy" else f"by {metric} F1"
        )
    return (
        f"On {agreement['rows']:,} rows of its silver, the student and its teacher {finding}. "
        "That does not say which of them is right."
    )


def model_title(entry: Mapping[str, Any]) -> str:
    """Return the name under which a model's entry is shown, such as "student 2"."""
    if "mined" in entry["training"]:
        return "mined model"
    if entry["role"] == "member":
        return entry["name"].replace("-", " ")
    numbered_role = f"{entry['role']} {entry['iteration']}" if entry["iteration"] else entry["role"]
    return ", ".join(filter(None, [entry["variant"], numbered_role]))
