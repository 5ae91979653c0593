"""Fills the folder or file that `tag` was asked for, after checking that nothing is lost by that."""

from pathlib import Path
from typing import Any

from propray import paths, progress
from propray.annotate.bundles import InputFiles
from propray.annotate.filtering.view import View
from propray.annotate.job import TaggingJob
from propray.annotate.request import TagRequest, work_folder
from propray.annotate.targets import Tagged, open_target
from propray.backends.base import Backend
from propray.errors import ConfigError
from propray.formats import discovery
from propray.models.folder import weights_digest
from propray.paths import AnyPath
from propray.results.output_rules import Input, books_beside, check_not_an_input
from propray.store.files import digest
from propray.store.writers import sole_writer


def model_digest(model: AnyPath) -> str:
    with paths.local_copy(model) as folder:
        return weights_digest(folder)


def tag_corpus(request: TagRequest, model: str, view: View, backend: Backend) -> dict[str, Any]:
    """Tag whatever the output still lacks of the input, and return a summary of the whole output.

    `model` is the digest of the request's model.
    """
    output, parts = request.output, discovery.parts(request.source)
    links = [part.path for part in parts if "://" not in part.path and Path(part.path).is_symlink()]
    _check_apart(output, [request.source, request.model, *links])
    files = InputFiles(parts)
    job_key = digest(model, request.source.path, request.source.reading, view.key([], None))
    with sole_writer(work_folder(output), job_key, output):
        target = open_target(output)
        job = TaggingJob(request, files, model, target.all_rows(view))
        if target.holds_rows or (job.folder.shards and job.folder.path != books_beside(output)):
            if (job.folder.marker or target.state).get("model") != model or target.state.get("source"):
                raise ConfigError(
                    f"{output} was tagged by another model, or filtered from another output. "
                    "Name another output, or remove this one."
                )
            job.check_same_input()
        if not job.is_current:
            target.check_replaceable()
        elif target.holds_rows and view.is_plain and not (target.state or job.folder.shards):
            # Release 700684b removed the shards once it had written a file.
            progress.note("Already tagged.")
            totals = job.folder.marker["summary"]
            return totals | {"kept": totals["rows"], "dropped": 0, "threshold": None, "distribution": None}
        job.run(backend)
        return target.write(Tagged.of(target.keep_all_rows(job.folder, view)), view, backend)


def filter_tagged(
    input: AnyPath, tagged: Tagged, output: AnyPath, view: View, backend: Backend
) -> dict[str, Any]:
    """Write a view of the rows behind `input`, which `tag` has finished, to another output."""
    _check_apart(output, [input])
    with sole_writer(work_folder(output), view.key(tagged.shards, None), output):
        target = open_target(output)
        if target.holds_rows and target.state.get("source") != str(input):
            raise ConfigError(f"{output} was not filtered from {input}. Name another output, or remove it.")
        progress.note(f"Cutting all {tagged.marker['summary']['rows']:,} rows that were tagged for {input}.")
        return target.write(tagged, view, backend, str(input))


def _check_apart(output: AnyPath, inputs: list[Input]) -> None:
    is_folder = work_folder(output) == output
    check_not_an_input([output, output / "part-0.parquet"] if is_folder else [output], inputs, output)
