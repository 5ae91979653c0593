"""The model folder: JSON settings, safetensors weights and the tokenizer.

It imports no torch, so that a command can check a folder at once.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from propray.errors import ConfigError
from propray.paths import AnyPath, copy_tree, listing, relative, to_path
from propray.store.files import files_digest, read_json, write_json

FORMAT = 1
SETTINGS = "propray.json"
ENCODER = "encoder"
CARD = "README.md"
HEAD = "head.safetensors"
MEMBERS = "members"
ANY_LANGUAGE = "*"
"""In the weights of an ensemble, the default for rows of any other language, or of none."""


def propray_model_at(path: str | os.PathLike[str] | AnyPath) -> AnyPath | None:
    """The model folder at `path`, or the one inside it if `path` is a run's output."""
    return next((own for own in (to_path(path), to_path(path) / "model") if (own / SETTINGS).is_file()), None)


def find_model(path: str | os.PathLike[str] | AnyPath) -> AnyPath:
    if folder := propray_model_at(path):
        return folder
    raise ConfigError(
        f"{path} is not a propray model: it has no {SETTINGS}. Name the `model` folder of a run."
    )


def is_hf_classifier(name: str) -> bool:
    """Whether `name` is for transformers to load. A mistyped path must not be asked of the hub."""
    on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not Path(name).parent.exists()
    return not propray_model_at(name) and bool(on_hub or (to_path(name) / "config.json").is_file())


def weights_digest(folder: Path) -> str:
    """Changes with what the model computes, wherever it lies and whatever its card says."""
    return files_digest(folder, (file for file in folder.rglob("*") if file.is_file() and file.name != CARD))


def read_description(folder: AnyPath) -> dict[str, Any]:
    try:
        description = read_json(folder / SETTINGS)
        version = description["format"]
    except (KeyError, TypeError, ValueError):
        raise ConfigError(f"{folder / SETTINGS} is damaged. Copy the model again.") from None
    if version != FORMAT:
        raise ConfigError(
            f"{folder} is a model of format {version}, and this propray reads {FORMAT}. Upgrade it."
        )
    return description


def members_of(folder: AnyPath) -> dict[str, AnyPath]:
    """Of an ensemble or a chain. In a store they stay where they were trained, so paths may climb."""
    found = {}
    for name, path in read_description(folder).get("members", {}).items():
        member = folder
        for step in path.split("/"):
            member = member.parent if step == ".." else member / step
        found[name] = member
    return found


def descriptions_in_order(folder: AnyPath) -> list[dict[str, Any]]:
    """The descriptions of the models that run in turn. An ensemble is described like its members."""
    description = read_description(folder)
    if description["kind"] != "chain":
        return [description]
    return [own for member in members_of(folder).values() for own in descriptions_in_order(member)]


def describe(folder: AnyPath, description: Mapping[str, Any], members: Mapping[str, AnyPath]) -> None:
    """Write the description of a composite whose members lie elsewhere in the same store."""
    paths = {name: os.path.relpath(f"/{member}", f"/{folder}") for name, member in members.items()}
    write_json(folder / SETTINGS, {**description, "format": FORMAT, "members": paths})


def assemble(folder: AnyPath, description: Mapping[str, Any], members: Mapping[str, AnyPath]) -> None:
    """Write a composite that holds its members."""
    kept = [folder / MEMBERS / name for name in members]
    for item in listing(folder):
        stays = item.path == folder / SETTINGS or item.path.suffix == ".tmp"
        if not stays and not any(relative(item.path, own) for own in kept):
            item.path.unlink(missing_ok=True)
    for member, target in zip(members.values(), kept, strict=True):
        copy_model(member, target)
    describe(folder, description, dict(zip(members, kept, strict=True)))


def copy_model(source: AnyPath, target: AnyPath) -> None:
    members = members_of(source)
    if all(relative(member, source) for member in members.values()):
        copy_tree(source, target)
    else:
        assemble(target, read_description(source), members)
