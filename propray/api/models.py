"""Loads saved models."""

import os
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from propray.api.inputs import PathLike, as_list, validated
from propray.errors import ConfigError
from propray.models.base import LlmAccess, missing_url_error
from propray.models.chain import write_chain
from propray.models.folder import asks_language_model, find_model, is_hf_classifier, propray_model_at
from propray.models.long_text import reading_long_text
from propray.models.side_by_side import NAME, write_side_by_side
from propray.paths import AnyPath, to_path
from propray.recipe.teacher import Endpoint

if TYPE_CHECKING:
    from propray.inference.model import Model

Models = PathLike | Sequence[PathLike] | Mapping[str, PathLike | Sequence[PathLike]]
"""One model, a list to run in turn, or models by name to run side by side. A `Model` counts as a path."""


def load(
    folder: Models,
    *,
    precision: str = "auto",
    device: str | None = None,
    long_text: str = "auto",
    trust_remote_code: bool = False,
    llm: Mapping[str, Any] | None = None,
) -> "Model":
    """Load a saved model, the one in a run's output, or a transformers classifier. A list is chained.

    The models of a dict run side by side, and write to `Record.columns`. It needs no Ray or store. A
    language model needs `llm`, with a `url` and optionally `max_requests`, `concurrency` and `timeout`.
    `long_text` is `max`, `windows`, `start` or `ends`, or `auto` for the way that is stored with the model.
    """
    with ExitStack() as stack:
        model_folder, _ = stack.enter_context(opened_model_folder(folder, trust_remote_code, long_text))
        endpoint = endpoint_for(model_folder, llm)
        from propray.inference.model import Model

        access = LlmAccess(endpoint, None) if endpoint else None
        model = Model(model_folder, precision, device, trusted=trust_remote_code, llm=access)
        # A temporary folder must last as long as the model, which may yet be pickled or given to `tag`.
        weakref.finalize(model, stack.pop_all().close)
    return model


def loaded_settings(
    model: Any, precision: str, trusted: bool, llm: Mapping[str, Any] | None
) -> tuple[str, bool, Mapping[str, Any] | None]:
    """Return the settings, with those that a `Model` was loaded with in place of any that are not given."""
    if not _is_loaded(model):
        return precision, trusted, llm
    own = model._arguments
    own_llm = own["llm"] and own["llm"].endpoint.model_dump()
    return own["precision"] if precision == "auto" else precision, trusted or own["trusted"], llm or own_llm


def _is_loaded(model: Any) -> bool:
    """Return whether this is a `Model`, without importing torch to find out."""
    return hasattr(model, "annotate")


def endpoint_for(folder: AnyPath, llm: Mapping[str, Any] | None) -> Endpoint | None:
    """Return the server that the user has named for this model, or None if the model asks none."""
    endpoint = validated(Endpoint, **{key: value for key, value in (llm or {}).items() if value is not None})
    if not asks_language_model(folder):
        return None
    if not endpoint.url:
        raise missing_url_error()
    return endpoint


def folders_of(models: Models) -> list[AnyPath]:
    """Return the folders from which these models are read."""
    if isinstance(models, str | os.PathLike):
        return [propray_model_at(models) or to_path(models)]
    members = models.values() if isinstance(models, Mapping) else models
    return [folder for member in members for folder in folders_of(member)]


def parse_models(arguments: Sequence[str]) -> Sequence[str] | Mapping[str, Sequence[str]]:
    """Read the values of `--model`. Those of the form NAME=MODEL are grouped by name."""
    named: dict[str, list[str]] = {}
    for argument in arguments:
        name, _, model = argument.partition("=")
        if model and NAME.fullmatch(name) and not Path(argument).exists():
            named.setdefault(name, []).append(model)
    if named and sum(map(len, named.values())) < len(arguments):
        raise ConfigError(
            "Some models have a name and some do not. Write each as --model NAME=MODEL, or none."
        )
    return named or arguments


@contextmanager
def opened_model_folder(
    models: Models, trusted: bool, long_text: str = "auto"
) -> Iterator[tuple[AnyPath, bool]]:
    """Yield a propray model folder for `models`, and whether only this machine may have it.

    A transformers classifier, several models, or a model that is to read long texts in another way than its
    own, are written to a folder that lasts only for the block.
    """
    with (
        _in_one_folder(models, trusted) as (stored, is_local),
        reading_long_text(stored, long_text) as folder,
    ):
        yield folder, is_local or folder != stored


@contextmanager
def _in_one_folder(models: Models, trusted: bool) -> Iterator[tuple[AnyPath, bool]]:
    if isinstance(models, Mapping) and models:
        with ExitStack() as stack, tempfile.TemporaryDirectory(prefix="propray-") as scratch:
            named = {
                name: stack.enter_context(opened_model_folder(model, trusted))[0]
                for name, model in models.items()
            }
            write_side_by_side(Path(scratch), named)
            yield Path(scratch), True
        return
    if _is_loaded(models):
        yield find_model(os.fspath(models)), True  # type: ignore[arg-type]
        return
    names = list(map(os.fspath, as_list(models)))
    if not names:
        raise ConfigError("The list of models is empty. Name one.")
    with tempfile.TemporaryDirectory(prefix="propray-") as scratch:
        folders = [
            Path(scratch, str(index)) if is_hf_classifier(name) else find_model(name)
            for index, name in enumerate(names)
        ]
        for name, folder in zip(names, folders, strict=True):
            if is_hf_classifier(name):
                from propray.models.hf_import import import_classifier

                import_classifier(name, Path(str(folder)), trusted)
        if len(names) > 1:
            write_chain(Path(scratch, "chain"), folders)
        yield (Path(scratch, "chain"), True) if len(names) > 1 else (folders[0], is_hf_classifier(names[0]))
