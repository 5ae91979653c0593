"""Brings an output up to date with its input.

The marker lists the bundles of input files that have been cut. A bundle stands while all its files are
unchanged, so new files cost only their own tagging, and a changed or removed one that of its bundle.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from propray import gauges, paths, progress
from propray.annotate.columns import Columns
from propray.annotate.dispatch import tag_shards
from propray.annotate.output import MARKER, claim, join, recast, remove_temporary_files, work_folder
from propray.annotate.spool import Bundle, Cut, SpooledRows
from propray.backends.base import Backend, Needs, Resources, map_unless_small
from propray.errors import ConfigError, DataError
from propray.formats import discovery
from propray.formats.corpus import BUNDLE_BYTES, Tally, bundles
from propray.inference.worker import Shard, TagJob
from propray.models.chain import input_columns_of
from propray.models.folder import read_description, weights_digest
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.store.files import digest, write_json

_SECONDS_BETWEEN_MARKERS = 30


@dataclass(frozen=True)
class Request:
    source: Source
    output: AnyPath
    model: AnyPath
    precision: str
    resources: Resources
    max_rejected: float
    trusted: bool = False
    imported: bool = False
    """Whether `model` is a copy that only this machine has, so that workers need one beside the output."""

    @property
    def needs(self) -> Needs:
        inputs = {paths.to_path(name): "The input" for name in self.source.path if "://" not in name}
        reads = inputs if self.imported else {self.model: "The model", **inputs}
        return Needs([self.resources], {work_folder(self.output): "The output"}, reads)


def tag_corpus(request: Request, backend: Backend) -> dict[str, Any]:
    source, output = request.source, request.output
    folder = work_folder(output)
    read_description(request.model)
    parts = discovery.parts(source)
    written = output if folder != output else output / "part-0.parquet"
    if discovery.reaches(source, written) or any(
        paths.relative(paths.to_path(part.path), output) for part in parts if part.format != "datasets"
    ):
        raise ConfigError(f"{output} is the input, holds it or lies inside it. Name another output.")
    present = paths.names(folder)
    with paths.local_copy(request.model) as model:
        marker = claim(output, present, weights_digest(model))
    if folder == output:
        _check_same_input(request, parts, marker, present)
    precision = request.precision
    if precision == "auto":
        precision = marker.get("precision") or backend.call(_best_precision, request.resources)

    settings = digest(marker["model"], precision, source.reading)
    whole = digest(settings, [part.signature for part in parts])
    if folder != output and marker.get("whole") == whole and "summary" in marker and output.is_file():
        progress.note("Already tagged.")
        return marker["summary"]
    # One file is written in input order, which bundles that were added later would break.
    if marker.get("settings") != settings or (folder != output and marker.get("whole") != whole):
        if marker["bundles"]:
            progress.note("The input or the settings have changed, so everything is tagged again.")
        marker["bundles"] = []
    marker.pop("summary", None)
    marker.update(input=source.path, precision=precision, settings=settings, whole=whole)

    def save(cut: Sequence[Bundle]) -> None:
        write_json(folder / MARKER, {**marker, "bundles": list(map(asdict, cut))})

    cut = _cut(request, backend, parts, marker, present, save)
    tally = Tally.of([Tally(**bundle.tally) for bundle in cut])
    gauges.Panel("Input").set(rows_read=tally.accepted + tally.rejected, rows_rejected=tally.rejected)
    tally.check(request.max_rejected)
    if not tally.accepted:
        raise DataError(f"{source} holds no rows to tag.")
    columns = Columns(bundle.columns for bundle in cut).for_parquet()
    shards = [
        Shard(SpooledRows(folder / "_spool" / bundle.piece(index), rows), folder / bundle.shard(index))
        for bundle in cut
        for index, rows in enumerate(bundle.rows)
    ]
    files = [shard.output for shard in shards]
    _drop_stale(folder, present, cut)
    if marker.get("columns") != digest(columns):
        recast([file for file in files if file.name in present], columns)
        marker["columns"] = digest(columns)
    save(cut)

    job = TagJob(request.model, precision, columns=columns, trusted=request.trusted)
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
        join(files, output)
    save(cut)
    remove_temporary_files(folder)
    for file in files if folder != output else ():
        file.unlink(missing_ok=True)
    return marker["summary"]


def _check_same_input(
    request: Request, parts: Sequence[discovery.Part], marker: dict[str, Any], present: set[str]
) -> None:
    """An input may move, or be named anew with more files. Any other would remove tagged rows."""
    paid = [entry for entry in marker["bundles"] if Bundle(**entry).shard(0) in present]
    lost = {file for entry in paid for file in entry["files"]} - {part.signature for part in parts}
    if lost and marker["input"] != list(request.source.path):
        raise ConfigError(
            f"{request.output} holds the tagged rows of {', '.join(marker['input'])}, which would be "
            "removed. Name another output, or remove this one."
        )


def _cut(
    request: Request,
    backend: Backend,
    parts: Sequence[discovery.Part],
    marker: dict[str, Any],
    present: set[str],
    save: Callable[[Sequence[Bundle]], None],
) -> list[Bundle]:
    """Every bundle of the input, with each shard either tagged or spooled."""
    folder = work_folder(request.output)
    spooled = paths.names(folder / "_spool")
    left = {part.signature: part for part in parts}
    done, todo = [], []
    for bundle in (Bundle(**entry) for entry in marker["bundles"]):
        if all(signature in left for signature in bundle.files):
            own = [left.pop(signature) for signature in bundle.files]
            stored = (
                bundle.shard(n) in present or bundle.piece(n) in spooled for n in range(len(bundle.rows))
            )
            if bundle.tally and all(stored):
                done.append(bundle)
            else:
                todo.append((bundle.name, own))
    # Until a bundle has been cut again, the marker must go on naming it, or its shards would count as stale.
    waiting = {entry["name"]: Bundle(**entry) for entry in marker["bundles"] if entry["name"] in dict(todo)}
    first = 1 + max((int(name[:6]) for name in [*waiting, *(bundle.name for bundle in done)]), default=-1)
    for number, group in enumerate(bundles(left.values()), first):
        # Named in the marker from the start, so that it keeps its place if a later one is cut first.
        files = [part.signature for part in group]
        name = f"{number:06}-{digest(marker['settings'], files)[:8]}"
        waiting[name] = Bundle(name, files)
        todo.append((name, group))

    if todo:
        little = sum(part.size for _, group in todo for part in group) <= 2 * BUNDLE_BYTES
        saved = time.monotonic()
        save([*done, *waiting.values()])
        try:
            with progress.bar("Reading", len(todo), "bundles") as update:
                update(0)
                cut = Cut(request.source, request.max_rejected, folder, input_columns_of(request.model))
                for count, (_, bundle) in enumerate(map_unless_small(backend, cut, todo, little), 1):
                    done.append(bundle)
                    waiting.pop(bundle.name, None)
                    update(count)
                    if time.monotonic() - saved > _SECONDS_BETWEEN_MARKERS:
                        save([*done, *waiting.values()])
                        saved = time.monotonic()
        finally:
            save([*done, *waiting.values()])
    return sorted(done, key=lambda bundle: bundle.name)


def _drop_stale(folder: AnyPath, present: set[str], cut: Sequence[Bundle]) -> None:
    """Remove the shards and the rejected rows of input that has changed or gone."""
    shards = {bundle.shard(index) for bundle in cut for index in range(len(bundle.rows))}
    stale = [name for name in present - shards if name.startswith("part-") and name.endswith(".parquet")]
    if stale:
        progress.note(f"Removing {len(stale):,} shards whose input has changed or gone.")
    for name in stale:
        (folder / name).unlink()
    for name in paths.names(folder / "_rejected") - {f"{bundle.name}.jsonl" for bundle in cut}:
        (folder / "_rejected" / name).unlink()


def _best_precision() -> str:
    # Imported here, so that a driver which only hands out shards never loads torch.
    from propray.nn.precision import best_precision

    return best_precision()
