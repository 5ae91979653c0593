"""The `export model` command."""

import os
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from propray import tracking
from propray.api.inputs import PathLike
from propray.api.models import opened_model_folder
from propray.errors import ConfigError, suggest
from propray.models.folder import copy_model, find_model
from propray.paths import copy_tree
from propray.results.overwrite_checks import check_output_is_new
from propray.tracking.pyfunc import save_pyfunc


def export_model(models: Sequence[PathLike], output: Path, to: str) -> dict[str, Any]:
    """Write a model, or a chain of several, to a new folder in the format `to`."""
    kinds = ("transformers", "mlflow", "propray")
    if to not in kinds:
        raise ConfigError(f"Cannot export to {to}. {suggest(to, kinds)}")
    if len(models) == 1:
        find_model(os.fspath(models[0]))
    check_output_is_new(output)
    with (
        tempfile.TemporaryDirectory(prefix="propray-") as scratch,
        opened_model_folder(models, False) as (folder, _),
    ):
        draft, copy = Path(scratch, "model"), Path(scratch, "data", "model")
        copy_model(folder, draft if to == "propray" else copy)
        notes = []
        if to == "mlflow":
            tracking.set_defaults()
            save_pyfunc(copy, draft)
            notes = [f"Serve it with: mlflow models serve --env-manager local -m {shlex.quote(str(output))}"]
        elif to == "transformers":
            from propray.models.hf_export import to_transformers

            notes = to_transformers(copy, draft)
        copy_tree(draft, output)
    return {"output": str(output), "format": to, "notes": notes}
