"""The model folder: JSON settings, safetensors weights and the tokenizer.

It imports no torch, so that a command can check a folder at once.
"""

import os
import re
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from propray.errors import ConfigError
from propray.outputs.reading import staged_version
from propray.paths import AnyPath, Entry, copy_tree, listing, relative, to_path
from propray.store.files import files_digest, read_json, write_json

FORMAT = 2
FIRST_FORMAT = 1
"""The format of chains and imported classifiers that need nothing newer. `tag` writes those anew on each
call and knows an output's model by its bytes, so a higher number would keep earlier outputs from resuming."""
SETTINGS = "propray.json"
ENCODER = "encoder"
CARD = "README.md"
TRAINING_TEXTS = "training_texts.bin"
HEAD = "head.safetensors"
MEMBERS = "members"
CASCADE = "cascade"
"""The kind of a student with its teacher, and the name of that model's folder in a run's output."""
ANY_LANGUAGE = "*"
"""The key of an ensemble's default weights, for rows of an unlisted language or of none."""


def propray_model_at(path: str | os.PathLike[str] | AnyPath) -> AnyPath | None:
    """Return the model folder at `path`, or the one inside it if `path` is a run's output, or None."""
    folders = (to_path(path), to_path(path) / "model")
    # A run that was killed while it replaced its model has left the new one whole in another place.
    candidates = chain(folders, filter(None, map(staged_version, folders)))
    return next((folder for folder in candidates if (folder / SETTINGS).is_file()), None)


def find_model(path: str | os.PathLike[str] | AnyPath) -> AnyPath:
    """Return the model folder as `propray_model_at` does, but raise a `ConfigError` if there is none."""
    if folder := propray_model_at(path):
        return folder
    if any((folder / HEAD).is_file() for folder in (to_path(path), to_path(path) / "model")):
        raise ConfigError(
            f"{path} is an unfinished model: it has no {SETTINGS}. Run the command that was writing it again."
        )
    raise ConfigError(
        f"{path} is not a propray model: it has no {SETTINGS}. Name the `model` folder of a run."
    )


def is_hf_classifier(name: str) -> bool:
    """Return whether `name` is for transformers to load. A mistyped path must not be sent to the Hub."""
    on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not Path(name).parent.exists()
    return not propray_model_at(name) and bool(on_hub or (to_path(name) / "config.json").is_file())


def model_files(folder: AnyPath) -> list[Entry]:
    """List the files that decide what the model computes: not those about it, nor hidden ones."""
    return [
        file
        for file in listing(folder)
        if file.path.name not in (CARD, TRAINING_TEXTS) and "/." not in f"/{relative(file.path, folder)}"
    ]


def weights_digest(folder: Path) -> str:
    """Return a digest that changes with what the model computes, but not with its location."""
    return files_digest(folder, (Path(str(file.path)) for file in model_files(folder)))


def encoder_files(folder: AnyPath) -> list[AnyPath]:
    """List a transformers folder's own files and those of its pooling, without a trainer's checkpoints."""
    files = (file.path for file in model_files(folder))
    return [file for file in files if re.fullmatch(r"(\d+_\w+/)?[^/]+", str(relative(file, folder)))]


def read_description(folder: AnyPath) -> dict[str, Any]:
    """Read the folder's `propray.json`, and check its format version."""
    try:
        description = read_json(folder / SETTINGS)
        version = description["format"]
    except (KeyError, TypeError, ValueError):
        raise ConfigError(f"{folder / SETTINGS} is damaged. Copy the model again.") from None
    if version not in range(FIRST_FORMAT, FORMAT + 1):
        raise ConfigError(
            f"{folder} is a model of format {version}, and this propray reads up to {FORMAT}. Upgrade it."
        )
    return description


def members_of(folder: AnyPath) -> dict[str, AnyPath]:
    """Return the folders of an ensemble's or a chain's members, by name.

    In a store, members stay where they were trained, so their relative paths may contain `..`.
    """
    members = {}
    for name, path in read_description(folder).get("members", {}).items():
        member = folder
        for step in path.split("/"):
            member = member.parent if step == ".." else member / step
        members[name] = member
    return members


def asks_language_model(folder: AnyPath) -> bool:
    """Return whether the model, or any of its members, sends its texts to a language model."""
    return read_description(folder)["kind"] == "llm" or any(
        map(asks_language_model, members_of(folder).values())
    )


def stored_bytes(folder: AnyPath) -> int:
    """Return the size of the model's files, with those of all its members."""
    members = members_of(folder).values()
    return sum(map(stored_bytes, members)) if members else sum(file.size for file in listing(folder))


def descriptions_in_order(folder: AnyPath) -> list[dict[str, Any]]:
    """Return the descriptions of the models that run one after another, with chains flattened.

    An ensemble counts as one model, and is described like its members.
    """
    description = read_description(folder)
    if description["kind"] != "chain":
        return [description]
    return [nested for member in members_of(folder).values() for nested in descriptions_in_order(member)]


def describe(folder: AnyPath, description: Mapping[str, Any], members: Mapping[str, AnyPath]) -> None:
    """Write the description of an ensemble or chain whose members lie elsewhere in the same store."""
    paths = {name: os.path.relpath(f"/{member}", f"/{folder}") for name, member in members.items()}
    version = description.get("format", FIRST_FORMAT)
    write_json(folder / SETTINGS, {**description, "format": version, "members": paths})


def describe_cascade(folder: AnyPath, student: AnyPath, teacher: AnyPath, threshold: float) -> None:
    """Write the description of a cascade whose members lie elsewhere in the same store."""
    taught = read_description(teacher)
    description = {"format": FORMAT, "kind": CASCADE, "task": taught["task"], "settings": taught["settings"]}
    describe(folder, {**description, "threshold": threshold}, {"student": student, "teacher": teacher})


def assemble(folder: AnyPath, description: Mapping[str, Any], members: Mapping[str, AnyPath]) -> None:
    """Write an ensemble or chain that holds copies of its members, and remove the folder's other files."""
    targets = [folder / MEMBERS / name for name in members]
    for file in listing(folder):
        stays = file.path == folder / SETTINGS or file.path.suffix == ".tmp"
        if not stays and not any(relative(file.path, member_folder) for member_folder in targets):
            file.path.unlink(missing_ok=True)
    for member, target in zip(members.values(), targets, strict=True):
        copy_model(member, target)
    describe(folder, description, dict(zip(members, targets, strict=True)))


def copy_model(source: AnyPath, target: AnyPath) -> None:
    """Copy a model so that the copy holds all its members, even those that lie outside `source`."""
    members = members_of(source)
    if all(relative(member, source) for member in members.values()):
        copy_tree(source, target)
    else:
        assemble(target, read_description(source), members)
