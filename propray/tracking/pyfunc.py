"""A model as an MLflow pyfunc. This module travels with it and loads it, so there is no pickle."""

import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

from propray.errors import ConfigError
from propray.paths import Place, on_disk

_NEEDED = "numpy pyarrow pydantic pytorch-crf regex rich ruamel.yaml safetensors sentencex torch transformers"


def save_pyfunc(model: Place, target: Path) -> None:
    from mlflow import pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema
    from mlflow.types.schema import Array, Object, Property

    fields = [Property("start", "long"), Property("end", "long"), Property("text", "string")]
    fields += [Property("label", "string", required=False), Property("score", "double")]
    # MLflow warns that there is no input example, which it would load the model to try.
    with on_disk(model) as folder, warnings.catch_warnings(action="ignore"):
        if any(folder.rglob("*.py")):
            raise ConfigError(
                f"{model} has Python code of its own, so it is not given to MLflow. Serve a student."
            )
        pyfunc.save_model(
            str(target),
            loader_module=__name__,
            data_path=str(folder),
            code_paths=[str(Path(__file__).parent.parent)],
            signature=ModelSignature(
                Schema([ColSpec("string", "text")]), Schema([ColSpec(Array(Object(fields)), "spans")])
            ),
            # Without a build's local suffix, such as +cpu, which PyPI does not have.
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in _NEEDED.split()],
        )


class _Served:
    def __init__(self, folder: str) -> None:
        from propray.inference.model import Model

        self._model = Model(folder)

    def predict(self, model_input: Any, params: Any = None) -> Any:
        found = [
            [{**span.to_dict(), "text": record.text[span.start : span.end]} for span in record.spans or ()]
            for record in self._model.predict(model_input["text"].tolist())
        ]
        return type(model_input)({"spans": found}, index=model_input.index)


def _load_pyfunc(folder: str) -> _Served:
    """MLflow calls this by name."""
    return _Served(folder)
