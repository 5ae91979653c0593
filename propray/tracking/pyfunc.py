"""Saves a model as an MLflow pyfunc. This module is saved with it as its loader, so nothing is pickled."""

import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

from propray.errors import ConfigError
from propray.models.chain import input_columns_of
from propray.models.folder import SETTINGS, asks_language_model, descriptions_in_order, read_description
from propray.paths import AnyPath, local_copy
from propray.recipe.tasks import SCORE
from propray.records import CONFIDENCE, RANKING_SCORE, Record, Span

_REQUIREMENTS = (
    "ahocorasick-rs google-re2 numpy pyarrow pydantic pytorch-crf regex rich ruamel.yaml safetensors "
    "sentencex torch transformers"
)


def save_pyfunc(model: AnyPath, target: Path) -> None:
    from mlflow import pyfunc

    if asks_language_model(model):
        raise ConfigError(f"{model} asks a language model, so it is not given to MLflow. Serve a student.")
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
            # A local version suffix, such as +cpu, is dropped because PyPI does not have those builds.
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in _REQUIREMENTS.split()],
        )


def _signature(folder: Path) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema
    from mlflow.types.schema import Array, Map, Object, Property

    offsets = [Property("start", "long"), Property("end", "long")]
    span = [*offsets, Property("text", "string"), Property("label", "string", required=False)]
    span += [Property("score", "double"), Property("probs", Map("double"), required=False)]
    output_types: dict[str, Any] = {
        "spans": Array(Object(span)),
        "label": "string",
        "labels": Array("string"),
        "probs": Map("double"),
        CONFIDENCE: "double",
        RANKING_SCORE: "double",
        SCORE: "double",
    }
    inputs: list[Any] = [ColSpec("string", "text"), ColSpec("string", "lang", required=False)]
    if input_columns_of(folder).reads_spans:
        inputs.append(ColSpec(Array(Object(offsets)), "spans"))
    member_settings = [read_description(path.parent)["settings"] for path in folder.rglob(SETTINGS)]
    columns = {name for settings in member_settings for name in settings.get("tag_columns", ())}
    inputs += [ColSpec("string", name) for name in sorted(columns)]
    return ModelSignature(
        Schema(inputs), Schema([ColSpec(output_types[name], name) for name in _output_columns(folder)])
    )


def _output_columns(folder: Path) -> list[str]:
    last, writes = descriptions_in_order(folder)[-1], input_columns_of(folder).writes
    label_columns = ["labels" if last["settings"].get("independent") else "label", "probs"]
    # The signature of a saved model without a calibration has no such column.
    if "confidence" in last["settings"]:
        label_columns.append(CONFIDENCE)
    if last.get("ranking"):
        label_columns.append(RANKING_SCORE)
    return [name for name in ("spans", *label_columns, SCORE) if name in writes]


class _ServedModel:
    def __init__(self, folder: str) -> None:
        from propray.inference.model import Model

        self._model, self._output_columns = Model(folder), _output_columns(Path(folder))

    def predict(self, model_input: Any, params: Any = None) -> Any:
        if len(model_input) == 1 and not isinstance(model_input["text"].iloc[0], str | None):
            # MLflow makes one row of a dict whose values are all lists of strings.
            model_input = model_input.explode(list(model_input.columns), ignore_index=True)
        records = [
            _row_to_record(str(number), row) for number, row in enumerate(model_input.to_dict("records"))
        ]
        rows = [record.to_dict() for record in self._model.predict(records)]
        for row in rows:
            for span in row.get("spans", ()):
                span["text"] = row["text"][span["start"] : span["end"]]
        return type(model_input)(
            {name: [row.get(name) for row in rows] for name in self._output_columns}, model_input.index
        )


def _row_to_record(record_id: str, row: dict[str, Any]) -> Record:
    text, lang, spans = row.pop("text"), row.pop("lang", None), row.pop("spans", None)
    input_spans = None if spans is None else [Span(int(span["start"]), int(span["end"])) for span in spans]
    return Record(
        record_id, text, lang=lang if isinstance(lang, str) else None, spans=input_spans, columns=row
    )


def _load_pyfunc(folder: str) -> _ServedModel:
    """Load the saved model. MLflow calls this function by name."""
    return _ServedModel(folder)
