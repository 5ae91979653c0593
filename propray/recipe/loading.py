"""Builds a `Recipe` from YAML files, `extends` and `--set` overrides, and writes recipes back to YAML."""

import filecmp
import io
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError

from propray.errors import ConfigError, suggest
from propray.recipe.data import Source
from propray.recipe.messages import Origins, explain
from propray.recipe.model import PLAIN_VITERBI, is_word_vector_file
from propray.recipe.schema import Recipe
from propray.recipe.tasks import TASK_INFO
from propray.recipe.values import NGRAMS

_PACKAGE = Path(__file__).resolve().parent.parent
# The wheel holds the recipes inside the package; a checkout holds them beside it.
JOBS = _PACKAGE / "jobs" if (_PACKAGE / "jobs").is_dir() else _PACKAGE.parent / "jobs"

_SOURCE_KEYS = ("train", "in_language", "dev", "test", "pool")
_MODEL_KEYS = ("encoder", "teacher", "tagger", "nli", "english", "multilingual", "graph", "graph_encoder")
_FILE_KEYS = ("synonyms", "classes", "terms", "rubric")
_PER_VARIANT_KEYS = ("model", "train", "method", "seed")
_FLOORS = {"train.epochs": "train.min_steps", "method.silver_size": "method.min_silver"}
# Setting a key on the left drops the inherited values of those on the right.
_REPLACES = {
    "steps": ("epochs",),
    "epochs": ("steps",),
    "encoder": ("revision",),
    "rounds": ("overrides",),
    "phases": ("overrides",),
}


def built_in_recipes() -> dict[str, Path]:
    """Return the file of each built-in recipe, keyed by the recipe's name."""
    return {path.relative_to(JOBS).with_suffix("").as_posix(): path for path in sorted(JOBS.rglob("*.yaml"))}


def locate(name: str | Path, folder: Path = Path()) -> Path:
    """Return the path of the file `name` in `folder`, or else of the built-in recipe of that name."""
    if (folder / name).is_file():
        return (folder / name).resolve()
    recipes = built_in_recipes()
    if str(name) not in recipes:
        raise ConfigError(f"{name} is neither a file nor a built-in recipe. {suggest(str(name), recipes)}")
    return recipes[str(name)]


def parse_overrides(assignments: list[str]) -> dict[str, Any]:
    """Parse `--set` assignments, so that `["train.lr=5e-4"]` becomes `{"train.lr": 0.0005}`."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise ConfigError(f"--set {assignment}: write KEY=VALUE, such as --set train.steps=500.")
        overrides[key.strip()] = parse_value(text)
    return overrides


def parse_value(text: str) -> Any:
    """Parse a command-line value as YAML, or return it unchanged if it is ordinary text."""
    try:
        value = YAML(typ="safe").load(text)
    except YAMLError:
        return text
    # Only brackets, braces or quotes ask for YAML's reading. "a: b" and "notes #2" may be paths.
    is_text = isinstance(value, str | dict | list) and not text.lstrip().startswith(("[", "{", '"', "'"))
    return text if is_text else value


def load_recipe(
    recipe: str | Path | Recipe, overrides: Mapping[str, Any] | None = None, flag: str = "--set"
) -> Recipe:
    """Resolve `extends`, apply dotted-key overrides, make paths absolute and validate.

    `flag` says in messages where the overrides came from.
    """
    origins: Origins = {}
    if isinstance(recipe, Recipe):
        tree = _normalise(recipe.model_dump(), Path.cwd())
    else:
        path = locate(recipe)
        tree = _read_with_parents(path, origins)
        tree.setdefault("name", _default_name(path))
    for key, value in (overrides or {}).items():
        parts = tuple(key.split("."))
        for part in reversed(parts):
            value = {part: value}
        for replaced_key in [earlier for earlier in origins if earlier[: len(parts)] == parts]:
            del origins[replaced_key]
        origins.update({parts[:n]: f"{flag} {key}" for n in range(1, len(parts)) if parts[:n] not in origins})
        origins[parts] = f"{flag} {key}"
        tree = _merge(tree, _normalise(value, Path.cwd()))
    tree.setdefault("store", str(Path(".propray").resolve()))

    loaded = _without_unrelated_sample_test(_validate(tree, origins))
    if "://" in loaded.store and not loaded.store.startswith("s3://"):
        raise ConfigError(f"store: {loaded.store} is neither a folder nor s3://BUCKET/PREFIX.")
    method = loaded.method
    numbered = {
        "overrides": sorted(method.overrides),
        "rounds": range(1, len(method.rounds) + 1),
        "phases": range(len(method.phases)),
    }
    for key, numbers in numbered.items():
        for number in numbers:
            # Phases are indexed from 0, but messages count them from 1.
            shown_number = number + 1 if key == "phases" else number
            _validate(_tree_at(loaded, number), origins, ("method", key, str(shown_number)))
    # Building the variants validates them.
    variants_of(loaded)
    return loaded


def at_iteration(recipe: Recipe, iteration: int) -> Recipe:
    """Return the recipe with the overrides of this iteration, round or phase applied."""
    return Recipe.model_validate(_tree_at(recipe, iteration))


def iteration_recipes(recipe: Recipe) -> list[Recipe]:
    """Return the recipes of the teacher and of each student, or the recipe of each phase."""
    method = recipe.method
    return [at_iteration(recipe, number) for number in range(len(method.phases) or method.iterations + 1)]


def variants_of(recipe: Recipe) -> dict[str, Recipe]:
    """Return the self-training recipe of each member of an ensemble, keyed by the variant's name."""
    variants = {}
    for name, changes in recipe.method.variants.items():
        for key in changes:
            if key.partition(".")[0] not in _PER_VARIANT_KEYS or key in ("method.name", "model.tagger"):
                raise ConfigError(f"method.variants.{name}: {key} is the same for a whole ensemble. Move it.")
        single_model = {"name": "self_training", "variants": {}, "multipliers": {}}
        base = recipe.model_copy(update={"method": recipe.method.model_copy(update=single_model)})
        variants[name] = load_recipe(base, with_dropped_floors(recipe, changes), f"variant {name}:")
    return variants


def with_dropped_floors(recipe: Recipe, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the dotted keys of a variant or a cell. In format 1, setting a size also drops its floor."""
    floors = [floor for size, floor in _FLOORS.items() if changes.get(size) and recipe.format == 1]
    return {**dict.fromkeys(floors, 0), **changes}


def to_yaml(tree: Mapping[str, Any]) -> str:
    yaml = YAML()
    yaml.width = 4096
    stream = io.StringIO()
    yaml.dump(tree, stream)
    return stream.getvalue()


def without_password(text: str) -> str:
    """Remove the user name and password from every URL in `text`."""
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)


def _tree_at(recipe: Recipe, iteration: int) -> dict[str, Any]:
    tree = recipe.model_dump()
    for override in recipe.method.changes_at(iteration):
        if recipe.format == 1 and override.train.get("epochs"):
            tree["train"]["min_steps"] = 0
        tree = _merge(tree, override.model_dump(include={"model", "train"}))
    return tree


def _validate(tree: dict[str, Any], origins: Origins, prefix: tuple[str, ...] = ()) -> Recipe:
    try:
        return Recipe.model_validate(tree)
    except ValidationError as error:
        raise ConfigError(explain(error, origins, prefix)) from None


def _default_name(path: Path) -> str:
    name = path.relative_to(JOBS).with_suffix("").as_posix() if path.is_relative_to(JOBS) else path.stem
    return "".join(c if c.isalnum() or c in "_." else "-" for c in name).strip("-.") or "run"


def _read_with_parents(path: Path, origins: Origins) -> dict[str, Any]:
    """Read a recipe file, merge it over the recipes it extends, and add its keys' lines to `origins`."""
    tree: dict[str, Any] = {}
    for file, document in _documents(path, ()).items():
        tree.pop("name", None)
        origins.update({key: f"{file} line {line}" for key, line in _key_lines(document)})
        tree = _merge(tree, _normalise(document, file.parent))
        tree.pop("extends", None)
    return tree


def _documents(path: Path, visited: tuple[Path, ...]) -> dict[Path, Any]:
    """Return the content of a recipe file after that of all the files that it extends, each of them once.

    `visited` holds the files that led here through `extends`, so that a cycle can be refused.
    """
    if path in visited:
        raise ConfigError(f"{path} extends itself. Remove the `extends` line that closes the circle.")
    try:
        document = YAML().load(path.read_text(encoding="utf-8-sig"))
    except (YAMLError, UnicodeDecodeError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path} line {mark.line + 1}" if mark else path
        raise ConfigError(f"{place}: not valid YAML: {getattr(error, 'problem', error)}.") from None
    if not isinstance(document, dict):
        raise ConfigError(f"{path} holds no recipe keys. `propray init quickstart` writes an example.")
    parents, documents = document.get("extends"), dict[Path, Any]()
    for parent in parents if isinstance(parents, list) else filter(None, [parents]):
        documents |= _documents(locate(str(parent), path.parent), (*visited, path))
    return {**documents, path: document}


def _key_lines(node: Any, prefix: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], int]]:
    """Yield each key of a YAML mapping, nested keys included, with its line number."""
    for key, position in (node.lc.data or {}).items():
        yield (*prefix, str(key)), position[0] + 1
        if isinstance(node[key], dict):
            yield from _key_lines(node[key], (*prefix, str(key)))


def _normalise(node: Any, folder: Path, key: tuple[str, ...] = ()) -> Any:
    """Return `node` as built-in types with string keys, and with paths made absolute from `folder`.

    Shorthands are written out in full so that they can be merged. `key` is the node's place in the recipe.
    """
    if isinstance(node, os.PathLike):
        node = os.fspath(node)
    if key == ("sweep", "grid") or (len(key) == 3 and key[1] == "variants"):
        return _flatten_to_dotted_keys(node, folder, is_grid=key[1] == "grid")
    is_source = len(key) >= 2 and key[0] == "data" and key[1] in _SOURCE_KEYS
    if is_source and len(key) == 2 and isinstance(node, str | list | tuple):
        node = {"path": node}
    if key[-1:] == ("operating_point",) and node in (False, "off"):
        return dict(PLAIN_VITERBI)
    if isinstance(node, Mapping):
        return {str(name): _normalise(value, folder, (*key, str(name))) for name, value in node.items()}
    if isinstance(node, list | tuple):
        return [_normalise(item, folder, key) for item in node]
    if isinstance(node, str) and "://" not in node:
        path = folder / Path(node).expanduser()
        is_local = os.path.isdir(path) or node.startswith(".") or is_word_vector_file(node)  # noqa: PTH112
        is_local &= key[-1:] != ("encoder",) or node != NGRAMS
        is_model = bool(key) and key[-1] in _MODEL_KEYS and is_local
        is_file = key[-2:-1] in (("augment",), ("teacher",)) and key[-1] in _FILE_KEYS
        if key == ("store",) or is_file or (is_source and key[2:] == ("path",)) or is_model:
            return os.path.normpath(path)
    # ruamel's scalars are subclasses of the built-in types.
    return next((kind(node) for kind in (bool, str, int, float) if isinstance(node, kind)), node)


def _flatten_to_dotted_keys(node: Any, folder: Path, *, is_grid: bool, prefix: tuple[str, ...] = ()) -> Any:
    """Return a grid or variant with dotted keys throughout, and with its paths made absolute."""
    if not isinstance(node, Mapping):
        return node
    flat = {}
    for name, value in node.items():
        key = (*prefix, *str(name).split("."))
        if isinstance(value, Mapping) and value:
            flat.update(_flatten_to_dotted_keys(value, folder, is_grid=is_grid, prefix=key))
        elif is_grid and isinstance(value, list | tuple):
            flat[".".join(key)] = [_shorten_source(_normalise(item, folder, key)) for item in value]
        else:
            flat[".".join(key)] = _shorten_source(_normalise(value, folder, key))
    return flat


def _shorten_source(value: Any) -> Any:
    return value["path"] if isinstance(value, dict) and list(value) == ["path"] else value


def _merge(base: dict[str, Any], update: dict[str, Any], name: str = "") -> dict[str, Any]:
    """Return `base` updated recursively with `update`. `name` is the key under which both stand.

    Under `variants` and `overrides`, a null removes the inherited entry.
    """
    dropped = {old for new, olds in _REPLACES.items() if update.get(new) is not None for old in olds}
    # A number of units has no floor, and a recipe that gives one may pay a language model for each.
    if name == "method" and isinstance(update.get("silver_size"), int):
        dropped.add("min_silver")
    merged = {key: value for key, value in base.items() if key not in dropped}
    if not name and "task" in base and update.get("task", base["task"]) != base["task"]:
        merged = _without_unsuitable_head(merged, str(update["task"]))
    for key, value in update.items():
        are_sections = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merge(merged[key], value, key) if are_sections else value
        if name in ("variants", "overrides") and value is None and key in base:
            del merged[key]
    return merged


def _without_unsuitable_head(tree: dict[str, Any], task: str) -> dict[str, Any]:
    """Drop an inherited `model.head` that the new task lacks, so that the task's default applies."""
    model = tree.get("model")
    if task not in TASK_INFO or not isinstance(model, dict) or model.get("head") in TASK_INFO[task].heads:
        return tree
    return {**tree, "model": {key: value for key, value in model.items() if key != "head"}}


def _without_unrelated_sample_test(recipe: Recipe) -> Recipe:
    """Drop the quick start's test set beside other gold, whose labels mean something else."""

    def is_sample(source: Source | None, name: str) -> bool:
        if not source or len(source.path) > 1:
            return False
        # The code that a submitted job runs has no built-in recipes, and so no sample.
        files = source.path[0], str(JOBS / "sample" / name)
        return all(map(os.path.isfile, files)) and filecmp.cmp(*files, shallow=False)

    data = recipe.data
    if not is_sample(data.test, "test.jsonl") or is_sample(data.train, "gold.jsonl"):
        return recipe
    # A copy of the sample's gold may have been edited.
    if len({Path(source.path[0]).parent for source in (data.train, data.test) if source}) == 1:
        return recipe
    return recipe.model_copy(update={"data": data.model_copy(update={"test": None})})
