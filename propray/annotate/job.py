"""Brings the output of `tag` up to date with its input.

The output's marker file lists the bundles of input files that have been cut into shards. A bundle stays valid
while all its files are unchanged. So a new file costs only its own tagging, and a changed or removed file
costs the tagging of its bundle.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from propray import gauges, paths, progress
from propray.annotate.columns import Columns
from propray.annotate.dispatch import tag_shards
from propray.annotate.output import (
    MARKER,
    claim_output,
    join_shards,
    remove_temporary_files,
    rewrite_with_columns,
    work_folder,
)
from propray.annotate.spool import Bundle, BundleCutter, SpooledRows
from propray.backends.base import Backend, JobRequirements, Resources, map_unless_small
from propray.errors import ConfigError, DataError
from propray.formats import discovery
from propray.formats.corpus import BUNDLE_BYTES, Tally, bundles
from propray.inference.shards import Shard
from propray.inference.worker import TagJob
from propray.models.base import LlmAccess
from propray.models.chain import input_columns_of
from propray.models.folder import read_description, weights_digest
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.recipe.teacher import Endpoint
from propray.records import GPU_CHUNK_SCALE
from propray.store.files import digest, write_json

_SECONDS_BETWEEN_MARKERS = 30
_LARGE_INPUT_BYTES = 32_000_000
"""The size from which an input has enough large shards for several GPUs."""


@dataclass(frozen=True)
class TagRequest:
    """The input, output, model and settings of one `tag` command."""

    source: Source
    output: AnyPath
    model: AnyPath
    precision: str
    resources: Resources
    max_rejected: float
    trusted: bool = False
    imported: bool = False
    """Whether `model` is a copy that only this machine has, so that workers need one beside the output."""
    llm: Endpoint | None = None

    @property
    def needs(self) -> JobRequirements:
        inputs = {paths.to_path(name): "The input" for name in self.source.path if "://" not in name}
        reads = inputs if self.imported else {self.model: "The model", **inputs}
        return JobRequirements([self.resources], {work_folder(self.output): "The output"}, reads)


def tag_corpus(request: TagRequest, backend: Backend) -> dict[str, Any]:
    """Tag whatever the output still lacks of the input, and return a summary of the whole output."""
    source, output = request.source, request.output
    folder = work_folder(output)
    read_description(request.model)
    parts = discovery.parts(source)
    sample_output = output if folder != output else output / "part-0.parquet"
    if discovery.reaches(source, sample_output) or any(
        paths.relative(paths.to_path(part.path), output) for part in parts if part.format != "datasets"
    ):
        raise ConfigError(f"{output} is the input, holds it or lies inside it. Name another output.")
    present = paths.names(folder)
    with paths.local_copy(request.model) as model:
        marker = claim_output(output, present, weights_digest(model))
    if folder == output:
        _check_same_input(request, parts, marker, present)
    precision = request.precision
    if precision == "auto":
        precision = marker.get("precision") or backend.call(_best_precision, request.resources)

    settings_key = digest(marker["model"], precision, source.reading)
    input_key = digest(settings_key, [part.signature for part in parts])
    if folder != output and marker.get("whole") == input_key and "summary" in marker and output.is_file():
        progress.note("Already tagged.")
        return marker["summary"]
    # One file is written in input order, which bundles that were added later would break.
    if marker.get("settings") != settings_key or (folder != output and marker.get("whole") != input_key):
        if marker["bundles"]:
            progress.note("The input or the settings have changed, so everything is tagged again.")
        marker["bundles"] = []
    marker.pop("summary", None)
    if "shard_scale" not in marker:
        is_large = sum(part.size for part in parts) >= _LARGE_INPUT_BYTES
        marker["shard_scale"] = GPU_CHUNK_SCALE if is_large and backend.uses_gpus(request.resources) else 1
    marker.update(input=source.path, precision=precision, settings=settings_key, whole=input_key)

    def save_marker(cut_bundles: Sequence[Bundle]) -> None:
        write_json(folder / MARKER, {**marker, "bundles": list(map(asdict, cut_bundles))})

    cut_bundles = _cut_bundles(request, backend, parts, marker, present, save_marker)
    tally = Tally.of([Tally(**bundle.tally) for bundle in cut_bundles])
    gauges.Panel("Input").set(rows_read=tally.accepted + tally.rejected, rows_rejected=tally.rejected)
    tally.check(request.max_rejected)
    if not tally.accepted:
        raise DataError(f"{source} holds no rows to tag.")
    columns = Columns(bundle.columns for bundle in cut_bundles).for_parquet()
    shards = [
        Shard(SpooledRows(folder / "_spool" / bundle.spool_file(index), rows), folder / bundle.shard(index))
        for bundle in cut_bundles
        for index, rows in enumerate(bundle.rows)
    ]
    files = [shard.output for shard in shards]
    _drop_stale(folder, present, cut_bundles)
    if marker.get("columns") != digest(columns):
        rewrite_with_columns([file for file in files if file.name in present], columns)
        marker["columns"] = digest(columns)
    save_marker(cut_bundles)

    llm = LlmAccess(request.llm, folder / "_answers") if request.llm else None
    job = TagJob(request.model, precision, columns=columns, trusted=request.trusted, llm=llm)
    if request.imported and any(file.name not in present for file in files):
        job = replace(job, model=folder / "_spool" / "model")
        paths.copy_tree(request.model, job.model)
    marker["summary"] = {
        "output": str(output),
        **tag_shards(backend, job, shards, request.resources, "Tagging"),
        "precision": precision,
        "rejected": tally.rejected,
        "rejected_folder": str(folder / "_rejected") if tally.rejected else None,
    }
    if folder != output:
        join_shards(files, output)
    save_marker(cut_bundles)
    remove_temporary_files(folder)
    if folder != output:
        for file in files:
            file.unlink(missing_ok=True)
    return marker["summary"]


def _check_same_input(
    request: TagRequest, parts: Sequence[discovery.Part], marker: dict[str, Any], present: set[str]
) -> None:
    """Raise `ConfigError` if a different input would remove rows that are already tagged.

    The same input may move, or be named anew with more files.
    """
    tagged_bundles = [bundle for bundle in marker["bundles"] if Bundle(**bundle).shard(0) in present]
    tagged_files = {file for bundle in tagged_bundles for file in bundle["files"]}
    lost_files = tagged_files - {part.signature for part in parts}
    if lost_files and marker["input"] != list(request.source.path):
        raise ConfigError(
            f"{request.output} holds the tagged rows of {', '.join(marker['input'])}, which would be "
            "removed. Name another output, or remove this one."
        )


def _cut_bundles(
    request: TagRequest,
    backend: Backend,
    parts: Sequence[discovery.Part],
    marker: dict[str, Any],
    present: set[str],
    save_marker: Callable[[Sequence[Bundle]], None],
) -> list[Bundle]:
    """Cut what is left to cut, and return every bundle of the input, in order.

    Afterwards each shard is either tagged or spooled.
    """
    folder = work_folder(request.output)
    spooled = paths.names(folder / "_spool")
    unassigned_parts = {part.signature: part for part in parts}
    done, todo = [], []
    for bundle in (Bundle(**fields) for fields in marker["bundles"]):
        if all(signature in unassigned_parts for signature in bundle.files):
            bundle_parts = [unassigned_parts.pop(signature) for signature in bundle.files]
            stored = (
                bundle.shard(index) in present or bundle.spool_file(index) in spooled
                for index in range(len(bundle.rows))
            )
            if bundle.tally and all(stored):
                done.append(bundle)
            else:
                todo.append((bundle, bundle_parts))
    # Until a bundle has been cut again, the marker must go on naming it, or its shards would count as stale.
    waiting = {bundle.name: bundle for bundle, _ in todo}
    first_number = 1 + max(
        (int(name[:6]) for name in [*waiting, *(bundle.name for bundle in done)]), default=-1
    )
    for number, group in enumerate(bundles(unassigned_parts.values()), first_number):
        # The marker names the bundle from the start, so it keeps its place if a later one is cut first.
        files = [part.signature for part in group]
        name = f"{number:06}-{digest(marker['settings'], files, marker['shard_scale'])[:8]}"
        waiting[name] = Bundle(name, files)
        todo.append((waiting[name], group))

    if todo:
        small = sum(part.size for _, group in todo for part in group) <= 2 * BUNDLE_BYTES
        last_saved = time.monotonic()
        save_marker([*done, *waiting.values()])
        try:
            with progress.bar("Reading", len(todo), "bundles") as update:
                update(0)
                cutter = BundleCutter(
                    request.source,
                    request.max_rejected,
                    folder,
                    input_columns_of(request.model),
                    marker["shard_scale"],
                )
                for count, (_, bundle) in enumerate(map_unless_small(backend, cutter, todo, small), 1):
                    done.append(bundle)
                    waiting.pop(bundle.name, None)
                    update(count)
                    if time.monotonic() - last_saved > _SECONDS_BETWEEN_MARKERS:
                        save_marker([*done, *waiting.values()])
                        last_saved = time.monotonic()
        finally:
            save_marker([*done, *waiting.values()])
    return sorted(done, key=lambda bundle: bundle.name)


def _drop_stale(folder: AnyPath, present: set[str], cut_bundles: Sequence[Bundle]) -> None:
    """Remove the shards and the rejected rows of input that has changed or gone."""
    shards = {bundle.shard(index) for bundle in cut_bundles for index in range(len(bundle.rows))}
    stale = [name for name in present - shards if name.startswith("part-") and name.endswith(".parquet")]
    if stale:
        progress.note(f"Removing {len(stale):,} shards whose input has changed or gone.")
    for name in stale:
        (folder / name).unlink()
    for name in paths.names(folder / "_rejected") - {f"{bundle.name}.jsonl" for bundle in cut_bundles}:
        (folder / "_rejected" / name).unlink()


def _best_precision() -> str:
    # Imported here, so that a driver which only hands out shards never loads torch.
    from propray.nn.precision import best_precision

    return best_precision()
