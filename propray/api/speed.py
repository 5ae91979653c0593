"""The form of `check` that says how long some models would take to tag a corpus."""

import os
import random
from collections.abc import Iterator, Sequence
from typing import Any

from propray.api.inputs import Data, PathLike, as_list, source_of
from propray.api.models import opened_model_folder
from propray.errors import ConfigError, DataError
from propray.models import folder as model_folder
from propray.models.chain import input_columns_of
from propray.paths import to_path


def is_model(target: str) -> bool:
    """Tell whether an argument of `check` names a model or a run."""
    is_path = "://" not in target or target.startswith("s3://")
    return is_path and model_folder.propray_model_at(target) is not None


def check_speed(models: PathLike | Sequence[PathLike], corpus: Data, **reading: Any) -> dict[str, Any]:
    """Time each model on a sample of the corpus, and estimate how long one worker would take for all of it.

    A run with a cascade stands for its student, the cascade and its teacher. Returns the corpus's `rows` and
    `megabytes` of text, and for each of the `models` its `megabytes_per_second` and `seconds`. Those are None
    for a language model, which is not asked, and for a model that needs spans in its input.
    """
    from propray.annotate.forecast import reading_seconds_per_byte, tagging_seconds_per_byte
    from propray.formats import sampling
    from propray.formats.files import discovery
    from propray.inference.worker import TagJob

    if not (names := [name for model in as_list(models) for name in _with_its_cascade(os.fspath(model))]):
        raise ConfigError("The list of models is empty. Name one.")
    parts = discovery.parts(source := source_of(corpus, **reading))
    sample, _, scale = sampling.sample(parts, source)
    if not (megabytes := scale * sum(len(record.text.encode()) for record in sample) / 1e6):
        raise DataError(f"{source} holds no text to time the models on.")
    random.Random(0).shuffle(sample)
    for_reading, figures = reading_seconds_per_byte(parts, source), []
    for name in names:
        with opened_model_folder(name, False) as (folder, _):
            rate = None
            if not (model_folder.asks_language_model(folder) or input_columns_of(folder).reads_spans):
                rate = 1e-6 / (for_reading + tagging_seconds_per_byte(TagJob(folder, "auto"), sample))
        figures.append({"model": name, "megabytes_per_second": rate, "seconds": rate and megabytes / rate})
    return {"rows": round(scale * len(sample)), "megabytes": megabytes, "models": figures}


def _with_its_cascade(name: str) -> Iterator[str]:
    cascade = to_path(name) / model_folder.CASCADE
    if not (cascade / model_folder.SETTINGS).is_file():
        yield name
        return
    # Before a tagger, the model is the cascade.
    if model_folder.read_description(model := model_folder.find_model(name))["kind"] != model_folder.CASCADE:
        yield str(model)
    yield from (str(cascade), str(model_folder.members_of(cascade)["teacher"]))
