"""The `tag` command."""

from collections.abc import Mapping
from typing import Any

from propray.annotate.output import work_folder
from propray.api.inputs import PathLike, source_of, validated
from propray.api.models import Models, endpoint_for, opened_model_folder
from propray.backends.base import Resources
from propray.paths import check_bucket, to_path
from propray.recipe.data import Data
from propray.recipe.tag import Tag


def tag(
    input: PathLike,
    output: PathLike,
    *,
    model: Models,
    workers: int | None = None,
    cpus: int | None = None,
    gpus: float | None = None,
    backend: str = "auto",
    precision: str = "auto",
    format: str | None = None,
    text_column: str = "text",
    id_column: str = "id",
    config: str | None = None,
    split: str = "train",
    sheet: str | None = None,
    lang: str | None = None,
    max_rejected: float = 0.05,
    trust_remote_code: bool = False,
    llm: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Tag every row of `input` into a folder of Parquet shards, or into one file. Calling it again resumes.

    A list of models runs in turn. The models of a dict run side by side, each writing columns that start with
    its name. `llm` is as in `load`. Returns the totals: `rows`, `rejected`, `spans`, the share of text
    `marked`, the counts of `labels`, the rows that were `unrouted` for their language or left `unlabelled`,
    a language model's `dropped_quotes`, and the `precision` used.
    """
    source = source_of(
        input,
        format=format,
        text_column=text_column,
        id_column=id_column,
        config=config,
        split=split,
        sheet=sheet,
        lang=lang,
    )
    requested = {"workers": workers, "cpus": cpus, "gpus": gpus}
    settings = validated(
        Tag, precision=precision, **{key: amount for key, amount in requested.items() if amount is not None}
    )
    validated(Data, max_rejected=max_rejected)
    work_dir = work_folder(to_path(output))
    check_bucket(work_dir)

    from propray.annotate.job import TagRequest, tag_corpus
    from propray.backends import open_backend

    with opened_model_folder(model, trust_remote_code) as (folder, imported):
        resources = Resources.of(settings, "--")
        request = TagRequest(
            source,
            to_path(output),
            folder,
            settings.precision,
            resources,
            max_rejected,
            trust_remote_code,
            imported,
            endpoint_for(folder, llm),
        )
        with open_backend(backend, work_dir / "_ray.log", request.needs) as opened_backend:
            return tag_corpus(request, opened_backend)
