"""Refuses what cannot be exported to ONNX. It imports no torch, so that the answer comes at once."""

from importlib.util import find_spec

from propray.errors import ConfigError
from propray.models.folder import CASCADE, members_of, read_description
from propray.paths import AnyPath
from propray.recipe.tasks import TASK_INFO
from propray.recipe.values import NGRAMS

_KINDS = ("single", "ensemble", "chain")


def check_onnx_is_installed() -> None:
    if missing := [name for name in ("onnx", "onnxruntime") if not find_spec(name)]:
        raise ConfigError(
            f"Exporting to ONNX needs {' and '.join(missing)}. Run: pip install 'propray[onnx]'"
        )


def check_fits_onnx(folder: AnyPath) -> None:
    """Raise a `ConfigError` unless `predict.py` can run the model and all its members."""
    description = read_description(folder)
    if description["kind"] in (NGRAMS, CASCADE):
        raise ConfigError(
            "ONNX cannot hash words as an n-gram model does. Export such a model with --to python, and a "
            "cascade with --to mlflow."
        )
    if description["kind"] not in _KINDS:
        raise ConfigError(
            f"This model is or holds one of the kind `{description['kind']}`, which is no trained network. "
            "Train a student from it and export that, or run it with propray.load."
        )
    for member in members_of(folder).values():
        check_fits_onnx(member)
    if TASK_INFO[description["task"]].reads_spans:
        raise ConfigError(
            "This model is or holds a span classifier, and an ONNX export has no code for its inputs. "
            "Export it with --to mlflow, or train one tagger with typed spans and export that."
        )
