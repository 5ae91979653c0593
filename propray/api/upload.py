"""Copies a job's small local inputs to S3, where every node can read them.

A copy is named after its content, so submitting again sends nothing and finds the job's stages unchanged.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from propray import paths, progress
from propray.errors import ConfigError, counted
from propray.formats.annotations import brat
from propray.formats.files import discovery, synonyms
from propray.formats.shared_tasks import nlp4if, ptc
from propray.models.folder import encoder_files, propray_model_at
from propray.paths import S3Path
from propray.recipe.data import Source
from propray.recipe.loading import iteration_recipes, load_recipe, variants_of
from propray.recipe.model import is_word_vector_file
from propray.recipe.schema import Recipe
from propray.store.files import files_digest

MOST_BYTES = 200_000_000
_FILE_LISTERS: dict[str, Any] = {"ptc": ptc.files, "nlp4if": nlp4if.files, "brat": brat.files}
"""The function that lists every file behind one path, for each format that reads several."""


class InputUpload:
    """The local files that a job reads, which are collected first and then sent together."""

    def __init__(self) -> None:
        self._groups: dict[tuple[str, ...], list[Path]] = {}
        """The files behind each list of input names. They keep their places relative to each other."""
        self._checked: set[str] = set()

    def add_recipe(self, recipe: Recipe) -> None:
        for variant in variants_of(recipe).values():
            self.add_recipe(variant)
        data = recipe.data
        for source in filter(None, (*data.gold_sources, data.pool if recipe.method.iterations else None)):
            self.add_source(source)
        if teacher := recipe.method.teacher_keys:
            self.add_model(teacher.nli or "")
            for file in map(Path, filter(None, (teacher.classes, teacher.terms, teacher.rubric))):
                if file.is_absolute():
                    self._add([str(file)], [file])
        for iteration_recipe in iteration_recipes(recipe):
            for name in filter(
                None,
                (
                    iteration_recipe.model.encoder,
                    iteration_recipe.model.tagger,
                    iteration_recipe.method.teacher_name,
                ),
            ):
                self.add_model(name)
            if (path := iteration_recipe.train.augment.synonyms) and "://" not in path:
                self._add([path], (Path(str(file)) for file in synonyms.files(Path(path))))

    def add_source(self, source: Source) -> None:
        for name in {name for name in source.path if name.startswith("s3://")} - self._checked:
            # Only the bucket is checked, since listing a corpus may take long.
            paths.check_bucket(paths.to_path(name))
            self._checked.add(name)
        names = [name for name in source.path if "://" not in name]
        if not names or tuple(names) in self._groups:
            return
        if source.format == "datasets":
            raise ConfigError(f"{source}: a local datasets set cannot be sent. Put it in S3 as Parquet.")
        parts = discovery.parts(source.model_copy(update={"path": names}))
        files = [_FILE_LISTERS.get(part.format, lambda path: [path])(Path(part.path)) for part in parts]
        # This file marks the folders beside it as splits.
        files += [list(Path(name).glob("dataset_dict.json")) for name in names]
        self._add(names, (Path(str(file)) for group in files for file in group))

    def add_model(self, name: str) -> None:
        """Add an encoder, a classifier, or a propray model or its run. Only an absolute path is local."""
        if not Path(name).is_absolute() or (name,) in self._groups:
            return
        if is_word_vector_file(name) and Path(name).is_file():
            self._add([name], [Path(name)])
            return
        if not Path(name).is_dir():
            raise ConfigError(f"There is no model folder {name}.")
        # Trainers leave checkpoints in pickles and subfolders. Skip both.
        saved_model = propray_model_at(name)
        files = (
            Path(str(saved_model)).rglob("*")
            if saved_model
            else map(Path, map(str, encoder_files(Path(name))))
        )
        self._add(
            [name], (file for file in files if file.is_file() and file.suffix not in (".bin", ".pt", ".pth"))
        )

    def send(self, target: S3Path) -> dict[str, str]:
        """Upload the files that `target` lacks, and return the new path of each input."""
        moved, copies = {}, {}
        for names, files in self._groups.items():
            root = Path(os.path.commonpath([path.parent for path in (*map(Path, names), *files)]))
            folder = target / files_digest(root, files)[:12]
            moved.update({name: str(folder / Path(name).relative_to(root).as_posix()) for name in names})
            present = {stored.path for stored in paths.listing(folder)}
            local_files = {folder / file.relative_to(root).as_posix(): file for file in files}
            copies.update({copy: file for copy, file in local_files.items() if copy not in present})
        if copies:
            size = sum(file.stat().st_size for file in copies.values())
            progress.note(f"Copying {counted(len(copies), 'input file')}, {size / 1e6:,.1f} MB, to {target}.")
            with ThreadPoolExecutor(8) as threads:
                list(threads.map(S3Path.upload, copies, copies.values()))
        return moved

    def _add(self, names: Sequence[str], files: Iterable[Path]) -> None:
        self._groups[tuple(names)] = sorted(files)
        sizes = {
            group_names[0]: sum(file.stat().st_size for file in group)
            for group_names, group in self._groups.items()
        }
        if sum(sizes.values()) > MOST_BYTES:
            largest = max(sizes, key=sizes.__getitem__)
            raise ConfigError(
                f"{largest} has {sizes[largest] / 1e6:,.0f} MB, and a job's local inputs may have "
                f"{MOST_BYTES // 10**6} MB in all. Copy it to S3 and give its s3:// path."
            )


def with_uploaded_paths(recipe: Recipe, moved: Mapping[str, str]) -> Recipe:
    """Return the recipe with each uploaded input's new path, in its grid and overrides too."""

    def renamed(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: renamed(value) for key, value in node.items()}
        if isinstance(node, list):
            return list(map(renamed, node))
        return moved.get(node, node) if isinstance(node, str) else node

    return load_recipe(Recipe.model_validate(renamed(recipe.model_dump())))
