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
from propray.formats.in_memory import is_saved_table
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
    _check_apart(output, [request.source, *request.model_sources, *links])
    files = InputFiles(parts)
    job_key = digest(model, request.source.path, request.source.reading, view.key([], None))
    with sole_writer(work_folder(output), job_key, output):
        target = open_target(output)
        rows = target.all_rows(view)
        # Each server is another model. An output whose digest covers no server goes on with any.
        if request.llm and (rows.marker or target.state).get("model") != model:
            model = digest(model, request.llm.server)
        job = TaggingJob(request, files, model, rows)
        if target.holds_rows or (job.folder.shards and job.folder.path != books_beside(output)):
            _check_same_job(
                request, model, job, job.folder.marker or target.state, target.state.get("source")
            )
        if not job.is_current:
            target.check_replaceable()
        elif target.holds_rows and view.is_plain and not (target.state or job.folder.shards):
            # Release 700684b removed the shards once it had written a file.
            progress.note("Already tagged.")
            totals = job.folder.marker["summary"]
            return totals | {"kept": totals["rows"], "dropped": 0, "threshold": None, "distribution": None}
        # Rows that are tagged in the output itself, and have yet to be cut, must not pass for the result.
        job.run(backend, is_last_step=view.is_plain or job.folder.path != output)
        return target.write(Tagged.of(job.folder), view, backend)


def filter_tagged(
    input: AnyPath, tagged: Tagged, output: AnyPath, view: View, backend: Backend
) -> dict[str, Any]:
    """Write a view of the rows behind `input`, which `tag` has finished, to another output."""
    _check_apart(output, [input])
    with sole_writer(work_folder(output), view.key(tagged.shards, None), output):
        target = open_target(output)
        if (target.holds_rows or "bundles" in target.state) and target.state.get("source") != str(input):
            raise ConfigError(f"{output} was not filtered from {input}. Name another output, or remove it.")
        progress.note(f"Cutting all {tagged.marker['summary']['rows']:,} rows that were tagged for {input}.")
        return target.write(tagged, view, backend, str(input))


def _check_same_job(
    request: TagRequest, model: str, job: TaggingJob, earlier: dict[str, Any], source: str | None
) -> None:
    """Refuse to replace rows that the `earlier` books ascribe to another model, input or `source` output."""
    if source:
        problem = f"was cut from {source}"
    elif earlier.get("model") != model:
        problem = "was tagged by another model"
    elif not job.keeps_tagged_rows and earlier["input"] != list(request.source.path):
        names = ("another table" if is_saved_table(name) else name for name in earlier["input"])
        problem = f"holds the tagged rows of {', '.join(names)}, which would be removed"
    else:
        return
    raise ConfigError(f"{request.output} {problem}. Name another output, or remove this one.")


def _check_apart(output: AnyPath, inputs: list[Input]) -> None:
    is_folder = work_folder(output) == output
    check_not_an_input([output, output / "part-0.parquet"] if is_folder else [output], inputs, output)
