"""Opens a model folder of any kind. A kind's module is imported only for a model of that kind."""

import pkgutil
from typing import TYPE_CHECKING

from propray.errors import ConfigError
from propray.models import folder as model_folder
from propray.models import side_by_side
from propray.models.base import Predictor
from propray.models.chain import Chain
from propray.models.runtime import Runtime
from propray.paths import AnyPath
from propray.recipe.values import NGRAMS

if TYPE_CHECKING:
    from propray.models.ensemble import Ensemble

KINDS = {
    "single": "single:Single",
    "chain": "loading:_open_chain",
    "ensemble": "loading:open_ensemble",
    side_by_side.KIND: "loading:_open_side_by_side",
    NGRAMS: "ngrams:NgramModel",
    model_folder.CASCADE: "loading:_open_cascade",
    "terms": "teachers.terms:TermList",
    "nli": "teachers.nli:Entailment",
    "llm": "teachers.llm:LanguageModel",
}
"""The callable that opens each kind, given the folder and a `Runtime`, by its place in this package."""
_WITHOUT_TORCH = (NGRAMS, model_folder.CASCADE, "terms", "llm", "chain", side_by_side.KIND)
SHARD_SCALES = {NGRAMS: 64, model_folder.CASCADE: 4}
"""How many times the usual rows and characters a shard holds, for the kinds that are much faster."""


def shard_scale(folder: AnyPath) -> int:
    """Return the size of the model's shards on a CPU, as a multiple. Its slowest member decides."""
    members = map(shard_scale, model_folder.members_of(folder).values())
    return SHARD_SCALES.get(model_folder.read_description(folder)["kind"]) or min(members, default=1)


def needs_torch(folder: AnyPath) -> bool:
    """Return whether the model, or any of its members, runs a torch network."""
    kind = model_folder.read_description(folder)["kind"]
    return kind not in _WITHOUT_TORCH or any(map(needs_torch, model_folder.members_of(folder).values()))


def open_predictor(folder: AnyPath, runtime: Runtime) -> Predictor:
    kind = model_folder.read_description(folder)["kind"]
    if kind not in KINDS:
        raise ConfigError(f"{folder} is a model of the kind {kind}. Upgrade propray.")
    return pkgutil.resolve_name(f"propray.models.{KINDS[kind]}")(folder, runtime)


def _member_folders(folder: AnyPath) -> dict[str, AnyPath]:
    return {name: model_folder.find_model(path) for name, path in model_folder.members_of(folder).items()}


def _open_chain(folder: AnyPath, runtime: Runtime) -> Chain:
    return Chain([open_predictor(member, runtime) for member in _member_folders(folder).values()])


def _open_cascade(folder: AnyPath, runtime: Runtime) -> Predictor:
    from propray.models.cascade import Cascade
    from propray.models.ngrams import NgramModel

    members, threshold = _member_folders(folder), model_folder.read_description(folder)["threshold"]
    return Cascade(NgramModel(members["student"]), open_predictor(members["teacher"], runtime), threshold)


def open_ensemble(folder: AnyPath, runtime: Runtime) -> "Ensemble":
    from propray.models.ensemble import Ensemble, check_members_compatible

    folders = _member_folders(folder)
    check_members_compatible(
        {name: model_folder.descriptions_in_order(member)[-1] for name, member in folders.items()}
    )
    members = [open_predictor(member, runtime) for member in folders.values()]
    return Ensemble(members, model_folder.read_description(folder))


def _open_side_by_side(folder: AnyPath, runtime: Runtime) -> side_by_side.SideBySide:
    folders = _member_folders(folder)
    return side_by_side.SideBySide(
        {name: open_predictor(member, runtime) for name, member in folders.items()},
        {name: side_by_side.predicted_columns(member) for name, member in folders.items()},
    )
