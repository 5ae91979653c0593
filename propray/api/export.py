"""The `export model` command."""

import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from propray import tracking
from propray.api.inputs import PathLike, as_list
from propray.api.models import opened_model_folder
from propray.deploy.support import check_fits_onnx, check_onnx_is_installed
from propray.errors import ConfigError, suggest
from propray.formats.files.overlap import check_not_an_input
from propray.models.folder import copy_model, find_model, propray_model_at, read_description
from propray.outputs.new import new_output
from propray.paths import AnyPath, copy_tree, to_path
from propray.recipe.values import NGRAMS
from propray.tracking.pyfunc import save_pyfunc

_FORMATS = ("onnx", "transformers", "python", "mlflow", "propray")


def export_model(
    models: PathLike | Sequence[PathLike], output: PathLike, to: str | None = None, *, int8: bool = False
) -> dict[str, Any]:
    """Write a model to the new folder `output`, in a form that runs elsewhere.

    `models` is a run's output or a model folder, or a list of them to run in turn. `to` is one of these:

    - `onnx`, a folder with a `predict.py` that predicts as `tag` does, on onnxruntime and without torch.
      With `int8` it is a quarter of the size, and some predictions change.
    - `transformers`, a plain transformers model. This is the default for one model.
    - `python`, a folder with a `predict.py` that needs only Numba. This is the default for an n-gram model.
    - `mlflow`, an MLflow model with propray's code.
    - `propray`, a model folder for `load` and `tag`. This is the default for several.

    Returns the `output`, its `format`, and `notes` on using it. For `onnx` and `transformers`, `comparison`
    says on how many `rows` it was compared with the model, and how many were the `same_rows`. An int8 or
    transformers export of a run with held-out gold also gets its `score` there, beside the `model_score`.
    """
    models = as_list(models)
    to = to or _usual_format(models)
    if to not in _FORMATS:
        raise ConfigError(f"Cannot export to {to}. {suggest(to, _FORMATS)}")
    if int8 and to != "onnx":
        raise ConfigError(f"int8 is an option of ONNX exports, and this one is to {to}. Add --to onnx.")
    if len(models) == 1:
        find_model(models[0])
    if to == "onnx":
        check_onnx_is_installed()
    originals = list(map(propray_model_at, models))
    check_not_an_input(to_path(output), filter(None, originals))
    with (
        new_output(to_path(output)) as draft,
        tempfile.TemporaryDirectory(prefix="propray-") as scratch,
        opened_model_folder(models, False) as (folder, _),
    ):
        exported, copy = Path(scratch, "model"), Path(scratch, "data", "model")
        if to == "onnx":
            check_fits_onnx(folder)
        copy_model(folder, exported if to == "propray" else copy)
        notes: list[str] = []
        comparison: dict[str, Any] = {}
        if to == "mlflow":
            tracking.set_defaults()
            save_pyfunc(copy, exported)
            notes = [f"Serve it with: mlflow models serve --env-manager local -m {shlex.quote(str(output))}"]
        elif to == "python":
            from propray.deploy.ngram_export import to_python

            notes = to_python(copy, exported)
        elif to != "propray":
            notes, comparison = _convert(copy, exported, to, int8, originals[-1])
        copy_tree(exported, draft)
    return {"output": str(output), "format": to, "notes": notes, "comparison": comparison}


def _usual_format(models: Sequence[PathLike]) -> str:
    if len(models) != 1:
        return "propray"
    return "python" if read_description(find_model(models[0]))["kind"] == NGRAMS else "transformers"


def _convert(
    model: Path, target: Path, to: str, int8: bool, original: AnyPath | None
) -> tuple[list[str], dict[str, Any]]:
    """Write the model as ONNX or for transformers, and compare the two on the gold beside `original`."""
    from propray.deploy.comparison import held_out_gold

    gold = held_out_gold(original) if original else None
    if to == "onnx":
        from propray.deploy.onnx_export import to_onnx

        return to_onnx(model, target, gold, int8)
    from propray.deploy.pipeline import to_scored_transformers

    return to_scored_transformers(model, target, gold)
