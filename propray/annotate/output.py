"""Fills the folder or file that `tag` was asked for, after checking that nothing is lost by that.

A plain folder holds the tagged shards themselves. A filtered folder, or a file, is made from the input and
from the predictions for all its rows, which lie in a hidden folder beside it. So another cut needs no model.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from propray import paths, progress
from propray.annotate.filtering.kept import Filtered, write_kept
from propray.annotate.filtering.stored_rows import StoredRows
from propray.annotate.filtering.tagged_output import TaggedOutput, scores_folder
from propray.annotate.filtering.view import View
from propray.annotate.forms import Form, KeptWriter
from propray.annotate.job import REJECTED, TaggingJob
from propray.annotate.plan import InputFiles, Plan, range_of
from propray.annotate.request import TagRequest
from propray.backends.base import Backend
from propray.errors import ConfigError, counted
from propray.formats.files import discovery
from propray.formats.files.in_memory import is_saved_table
from propray.formats.files.overlap import Input, check_not_an_input
from propray.inference.shards import StoredShard
from propray.models.folder import weights_digest
from propray.outputs import upgrade
from propray.outputs.manifest import Kind, hidden_folder
from propray.outputs.output import Output
from propray.outputs.shards import Place, ShardWriter
from propray.paths import AnyPath
from propray.store.files import digest, for_each

_ANSWERS = "_answers"
_REMEDY = "Name another output, or replace this one with --overwrite."


def model_digest(model: AnyPath) -> str:
    with paths.local_copy(model) as folder:
        return weights_digest(folder)


def tag_corpus(request: TagRequest, model: str, backend: Backend) -> dict[str, Any]:
    """Tag whatever the output still lacks of the input, and return a summary of the whole output.

    `model` is the digest of the request's model.
    """
    path, view, parts = request.output, request.view, discovery.parts(request.source)
    links = [part.path for part in parts if "://" not in part.path and Path(part.path).is_symlink()]
    _check_apart(path, request.is_file, [request.source, *request.model_sources, *links])
    files, key = InputFiles(parts), digest(model, request.source.path, request.source.reading, view.key)
    with Output.open(path, key, is_file=request.is_file) as output:
        manifest = output.manifest
        is_filtered = output.is_file or view.drops_rows or (manifest and manifest.kind == Kind.KEPT)
        folder = ShardWriter(output, Kind.KEPT if is_filtered else Kind.TAGGED, request.source.path)
        # Each server is another model. An output whose digest covers no server goes on with any.
        if request.llm and (manifest and manifest.job.get("model")) != model:
            model = digest(model, request.llm.server)
        if not request.overwrite:
            _check_same_job(request, model, files, folder)
        if is_filtered:
            return _tag_and_filter(request, model, files, folder, key, backend)
        job = TaggingJob(
            request, files, model, folder, Form(view.predictions, view.probs_as_columns), backend
        )
        was_filtered = request.llm and (hidden_folder(path) / _ANSWERS).is_dir()
        job.run(_answers_beside(output) if was_filtered else path / _ANSWERS)
        view = replace(view, predictions=job.plan.predictions)
        shards = [StoredShard(name, path / name, view.predictions) for name in job.plan.shards]
        return _summary(output, job.plan.summary, None, view.distribution(shards))


def filter_output(
    source: TaggedOutput, path: AnyPath, is_file: bool, view: View, overwrite: bool, backend: Backend
) -> dict[str, Any]:
    """Write those rows of an earlier output that the view keeps to another."""
    _check_apart(path, is_file, [source.path])
    with Output.open(path, digest(source.fingerprint, view.key), is_file=is_file) as output:
        folder = ShardWriter(output, Kind.KEPT, source.inputs)
        earlier_source = output.manifest and output.manifest.job.get("source")
        if folder.holds_rows and not overwrite and earlier_source != str(source.path):
            raise ConfigError(f"{path} was not filtered from {source.path}. {_REMEDY}")
        rows = source.shown()
        shown = counted(source.summary["rows"], "row")
        progress.note(f"Filtering the {shown} of {progress.short_path(str(source.path))}.")
        summary = source.summary | {"rejected": 0, "rows_per_second": None, "megabytes_per_second": None}
        job = Filtered(source.model, source.predictions, source.models, summary, str(source.path))
        _answers_beside(output)
        job = write_kept(rows, view, folder, job, backend)
        # Any predictions there are those of an earlier job.
        paths.remove_tree(scores_folder(path))
        return _summary(output, summary, job, view.distribution(rows.shards))


def _tag_and_filter(
    request: TagRequest, model: str, files: InputFiles, kept: ShardWriter, key: str, backend: Backend
) -> dict[str, Any]:
    def plan_for(scores: Output) -> TaggingJob:
        folder = ShardWriter(scores, Kind.SCORES, request.source.path)
        return TaggingJob(
            request, files, model, folder, Form(request.view.predictions, has_rows=False), backend
        )

    if old := upgrade.all_rows_folder(kept.path, request.is_file):
        # Planning writes nothing, so an input that it refuses leaves the old output as it is.
        plan_for(Output(old))
        upgrade.move_all_rows(kept.path, request.is_file, scores_folder(kept.path))
    with Output.open(scores_folder(kept.path), key) as scores:
        job = plan_for(scores)
        plan, view = job.plan, replace(request.view, predictions=job.plan.predictions)
        filtered = Filtered(model, plan.predictions, plan.models)
        if job.todo:
            kept.check_replaceable()
            kept.begin(filtered.stored())
        job.run(_answers_beside(kept.output), None if view.top_share else KeptWriter(view, kept.place))
        rows = StoredRows.of_scores(plan, scores.path, files, request.in_memory)
        filtered = write_kept(rows, view, kept, replace(filtered, summary=plan.summary), backend)
        return _summary(kept.output, plan.summary, filtered, view.distribution(rows.shards))


def _answers_beside(output: Output) -> AnyPath:
    """Move a language model's replies out of the output, as they may quote dropped rows, and say where to."""
    inside, beside = output.path / _ANSWERS, hidden_folder(output.path) / _ANSWERS
    files = [entry.path for entry in paths.listing(inside)]
    for_each(lambda file: paths.move(file, beside / str(paths.relative(file, inside))), files)
    paths.remove_tree(inside)
    return beside


def _check_same_job(request: TagRequest, model: str, files: InputFiles, folder: ShardWriter) -> None:
    """Refuse to replace the rows of another model or input, or all rows with some of them."""
    output, manifest = folder.output, folder.output.manifest
    if not manifest:
        return
    tagged, shards = output, folder.in_place
    if manifest.kind == Kind.KEPT:
        tagged = Output(upgrade.all_rows_folder(output.path, output.is_file) or scores_folder(output.path))
        shards = Place(tagged.path).shards()
    if not (folder.holds_rows or (shards and not output.is_file)):
        return
    if source := manifest.job.get("source"):
        problem = f"was filtered from {source}"
    elif manifest.job["model"] != model:
        problem = "was tagged by another model"
    elif manifest.inputs != list(request.source.path) and not _keeps_tagged_rows(tagged, shards, files):
        names = ("another table" if is_saved_table(name) else name for name in manifest.inputs)
        problem = f"holds the tagged rows of {', '.join(names)}, which would be removed"
    elif manifest.kind == Kind.TAGGED and request.view.drops_rows:
        problem = f"holds all the tagged rows, and `propray tag {output.path} NEW --keep ...` filters them"
    else:
        return
    raise ConfigError(f"{output.path} {problem}. {_REMEDY}")


def _keeps_tagged_rows(tagged: Output, shards: set[str], files: InputFiles) -> bool:
    """Return whether the input still has all the files whose rows are tagged, though they may have moved."""
    ranges, begun = Plan.of(tagged.manifest.job).ranges if tagged.manifest else [], set(map(range_of, shards))
    return bool(ranges) and all(files.hold(one) for one in ranges if tagged.is_finished or one.name in begun)


def _check_apart(output: AnyPath, is_file: bool, inputs: list[Input]) -> None:
    check_not_an_input(output, inputs, [output] if is_file else [output, output / "part-0.parquet"])


def _summary(
    output: Output, totals: dict[str, Any], filtered: Filtered | None, distribution: Any
) -> dict[str, Any]:
    kept = filtered.summary["rows"] if filtered else totals["rows"]
    return totals | {
        "output": str(output.path),
        "rejected_folder": str(output.home / REJECTED) if totals["rejected"] else None,
        "kept": kept,
        "dropped": totals["rows"] - kept,
        "threshold": filtered and filtered.threshold,
        "distribution": distribution,
    }
