"""Exports an n-gram model as a folder of plain Python, with the very loops that `tag` runs."""

import shutil
from pathlib import Path

from propray.errors import ConfigError
from propray.models import folder as model_folder
from propray.models.ngrams import TABLE
from propray.recipe.values import NGRAMS
from propray.store.files import write_json
from propray.text import ngrams

_REQUIREMENTS = "numba>=0.61\nnumpy>=2,<3\npyarrow>=16\nsafetensors>=0.6\n"
_USAGE = """
## Use

```python
from predict import Model  # after `pip install -r requirements.txt`

Model().predict(["One text.", "Another."])
Model().annotate(pyarrow_table, text_column="text")  # much faster for many rows
```

The first call compiles the loops, which takes a few seconds, and Numba keeps them in `__pycache__`.
"""


def to_python(model: Path, target: Path) -> list[str]:
    """Write the export to `target`, and return notes for the user."""
    description = model_folder.read_description(model)
    if description["kind"] != NGRAMS:
        raise ConfigError(
            f"--to python is for n-gram models, and this one is of the kind `{description['kind']}`. "
            "Name a run of cpu/fast or cpu/from_examples, or export this model with --to onnx or --to mlflow."
        )
    write_json(target / "settings.json", description["settings"])
    shutil.copyfile(model / TABLE, target / TABLE)
    shutil.copyfile(ngrams.__file__, target / "ngrams.py")
    shutil.copyfile(Path(__file__).with_name("predict_ngrams.py"), target / "predict.py")
    (target / "requirements.txt").write_text(_REQUIREMENTS)
    card = (model / model_folder.CARD).read_text("utf-8") if (model / model_folder.CARD).is_file() else ""
    (target / model_folder.CARD).write_text(card + _USAGE, "utf-8")
    return ["In that folder, run: pip install -r requirements.txt && python predict.py < texts.txt"]
