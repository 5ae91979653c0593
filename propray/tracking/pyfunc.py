"""A model as an MLflow pyfunc. This module travels with it and loads it, so there is no pickle."""

import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

from propray.errors import ConfigError
from propray.models.chain import input_columns_of
from propray.models.folder import SETTINGS, descriptions_in_order, read_description
from propray.paths import AnyPath, local_copy
from propray.records import RANKING_SCORE, Record, Span

_NEEDED = "numpy pyarrow pydantic pytorch-crf regex rich ruamel.yaml safetensors sentencex torch transformers"


def save_pyfunc(model: AnyPath, target: Path) -> None:
    from mlflow import pyfunc

    # MLflow warns that there is no input example, which it would load the model to try.
    with local_copy(model) as folder, warnings.catch_warnings(action="ignore"):
        if any(folder.rglob("*.py")):
            raise ConfigError(
                f"{model} has Python code of its own, so it is not given to MLflow. Serve a student."
            )
        pyfunc.save_model(
            str(target),
            loader_module=__name__,
            data_path=str(folder),
            code_paths=[str(Path(__file__).parent.parent)],
            signature=_signature(folder),
            # Without a build's local suffix, such as +cpu, which PyPI does not have.
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in _NEEDED.split()],
        )


def _signature(folder: Path) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema
    from mlflow.types.schema import Array, Map, Object, Property

    offsets = [Property("start", "long"), Property("end", "long")]
    span = [*offsets, Property("text", "string"), Property("label", "string", required=False)]
    span += [Property("score", "double"), Property("probs", Map("double"), required=False)]
    kinds: dict[str, Any] = {
        "spans": Array(Object(span)),
        "label": "string",
        "labels": Array("string"),
        "probs": Map("double"),
        RANKING_SCORE: "double",
    }
    inputs: list[Any] = [ColSpec("string", "text"), ColSpec("string", "lang", required=False)]
    inputs += [ColSpec(Array(Object(offsets)), "spans")] * input_columns_of(folder).reads_spans
    members = [read_description(path.parent)["settings"] for path in folder.rglob(SETTINGS)]
    columns = {name for own in members for name in own.get("tag_columns", ())}
    inputs += [ColSpec("string", name) for name in sorted(columns)]
    return ModelSignature(Schema(inputs), Schema([ColSpec(kinds[name], name) for name in _outputs(folder)]))


def _outputs(folder: Path) -> list[str]:
    last, writes = descriptions_in_order(folder)[-1], input_columns_of(folder).writes
    texts = ["labels" if last["settings"].get("independent") else "label", "probs"]
    texts += [RANKING_SCORE] * bool(last.get("ranking"))
    return [name for name in ("spans", *texts) if name in writes]


class _Served:
    def __init__(self, folder: str) -> None:
        from propray.inference.model import Model

        self._model, self._outputs = Model(folder), _outputs(Path(folder))

    def predict(self, model_input: Any, params: Any = None) -> Any:
        if len(model_input) == 1 and not isinstance(model_input["text"].iloc[0], str | None):
            # MLflow makes one row of a dict whose values are all lists of strings.
            model_input = model_input.explode(list(model_input.columns), ignore_index=True)
        records = [_record(str(number), row) for number, row in enumerate(model_input.to_dict("records"))]
        rows = [record.to_dict() for record in self._model.predict(records)]
        for row in rows:
            for span in row.get("spans", ()):
                span["text"] = row["text"][span["start"] : span["end"]]
        return type(model_input)(
            {name: [row[name] for row in rows] for name in self._outputs}, model_input.index
        )


def _record(name: str, row: dict[str, Any]) -> Record:
    text, lang, spans = row.pop("text"), row.pop("lang", None), row.pop("spans", None)
    given = None if spans is None else [Span(int(span["start"]), int(span["end"])) for span in spans]
    return Record(name, text, lang=lang if isinstance(lang, str) else None, spans=given, columns=row)


def _load_pyfunc(folder: str) -> _Served:
    """MLflow calls this by name."""
    return _Served(folder)
