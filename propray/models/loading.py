"""Opens a model folder of any kind."""

from propray.errors import ConfigError
from propray.models import folder as model_folder
from propray.models.base import Predictor
from propray.models.chain import Chain
from propray.models.ensemble import Ensemble, check_members_compatible
from propray.models.runtime import Runtime
from propray.models.single import Single
from propray.paths import AnyPath


def open_predictor(folder: AnyPath, runtime: Runtime) -> Predictor:
    description = model_folder.read_description(folder)
    if description["kind"] == "single":
        return Single(folder, runtime)
    folders = model_folder.members_of(folder)
    if description["kind"] == "ensemble":
        check_members_compatible(
            {
                name: model_folder.descriptions_in_order(model_folder.find_model(member))[-1]
                for name, member in folders.items()
            }
        )
    elif description["kind"] != "chain":
        raise ConfigError(f"{folder} is a model of the kind {description['kind']}. Upgrade propray.")
    members = [open_predictor(model_folder.find_model(member), runtime) for member in folders.values()]
    return Chain(members) if description["kind"] == "chain" else Ensemble(members, description)
