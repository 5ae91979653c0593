"""Opens a model folder of any kind."""

from collections.abc import Callable

from propray.errors import ConfigError
from propray.models import folder as model_folder
from propray.models import side_by_side
from propray.models.base import Predictor
from propray.models.chain import Chain
from propray.models.ensemble import Ensemble, check_members_compatible
from propray.models.runtime import Runtime
from propray.models.single import Single
from propray.models.teachers.llm import LanguageModel
from propray.models.teachers.nli import Entailment
from propray.models.teachers.terms import TermList
from propray.paths import AnyPath


def open_predictor(folder: AnyPath, runtime: Runtime) -> Predictor:
    kind = model_folder.read_description(folder)["kind"]
    if kind not in KINDS:
        raise ConfigError(f"{folder} is a model of the kind {kind}. Upgrade propray.")
    return KINDS[kind](folder, runtime)


def _member_folders(folder: AnyPath) -> dict[str, AnyPath]:
    return {name: model_folder.find_model(path) for name, path in model_folder.members_of(folder).items()}


def _open_chain(folder: AnyPath, runtime: Runtime) -> Chain:
    return Chain([open_predictor(member, runtime) for member in _member_folders(folder).values()])


def open_ensemble(folder: AnyPath, runtime: Runtime) -> Ensemble:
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


KINDS: dict[str, Callable[[AnyPath, Runtime], Predictor]] = {
    "single": Single,
    "chain": _open_chain,
    "ensemble": open_ensemble,
    side_by_side.KIND: _open_side_by_side,
    "terms": TermList,
    "nli": Entailment,
    "llm": LanguageModel,
}
