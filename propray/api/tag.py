"""The `tag` command."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from propray.api.inputs import Data, PathLike, source_of, validated
from propray.api.models import Models, endpoint_for, folders_of, loaded_settings, opened_model_folder
from propray.errors import ConfigError
from propray.formats.files.in_memory import is_table
from propray.models.chain import input_columns_of
from propray.paths import to_path
from propray.recipe import data as data_keys
from propray.recipe.tag import Tag


def tag(
    input: Data,
    output: PathLike,
    *,
    model: Models | None = None,
    keep: str | Sequence[str] | None = None,
    keep_top: float | None = None,
    by: str | None = None,
    probs: str = "struct",
    unit: str = "row",
    overwrite: bool = False,
    workers: int | None = None,
    cpus: int | None = None,
    gpus: float | None = None,
    backend: str = "auto",
    precision: str = "auto",
    long_text: str = "auto",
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
    **reading: Any,
) -> dict[str, Any]:
    """Tag every row of `input` into a folder of Parquet shards, or into one file. Calling it again resumes.

    A list of models runs in turn. The models of a dict run side by side, each writing columns that start with
    its name. `llm` and `long_text` are as in `load`. `keep` is a condition such as `"probs.sports>0.9"`, and
    `keep_top` a share of the rows, ranked `by` such a name. Without a `model`, `input` is an earlier output
    whose rows are filtered. `probs="columns"` writes a plain column for each label. With `unit="paragraph"`
    or `"sentence"`, each piece of a text is a row. `overwrite` replaces the output of another model or input.

    Returns the totals: `rows`, of which some were `kept` and the others `dropped`, the `rejected`, the
    `distribution` of the scores, `spans`, the share of text `marked`, the counts of `labels`, the rows that
    were `unrouted` for their language or left `unlabelled`, a language model's `dropped_quotes`, the
    `long_rows` that did not fit one window, the `unfamiliar` ones that are unlike a classifier's gold, those
    that a cascade `passed_on`, the `precision` used, and the `rows_per_second` and `megabytes_per_second` of
    the latest tagging.
    """
    reading |= {"format": format, "text_column": text_column, "id_column": id_column, "config": config}
    source = source_of(input, split=split, sheet=sheet, lang=lang, **reading)
    precision, trust_remote_code, llm = loaded_settings(model, precision, trust_remote_code, llm)
    requested = {"workers": workers, "cpus": cpus, "gpus": gpus}
    settings = validated(
        Tag, precision=precision, **{key: amount for key, amount in requested.items() if amount is not None}
    )
    checked = validated(data_keys.Data, max_rejected=max_rejected, unit=unit)

    from propray.annotate.filtering.tagged_output import TaggedOutput
    from propray.annotate.filtering.view import View
    from propray.annotate.output import filter_output, model_digest, tag_corpus
    from propray.annotate.request import TagRequest, check_unit, work_folder
    from propray.backends import open_backend
    from propray.backends.base import JobRequirements, Resources
    from propray.models.outputs import predictions_of

    target = to_path(output)
    home = work_folder(target)

    def filter_earlier(tagged: TaggedOutput) -> dict[str, Any]:
        view = View.of(tagged.predictions, keep, keep_top, by, probs)
        needs = JobRequirements([], {home: "The output"}, {tagged.path: "The input"})
        with open_backend(backend, home / "_ray.log", needs) as opened_backend:
            return filter_output(tagged, target, home != target, view, overwrite, opened_backend)

    is_path = not is_table(input) and ("://" not in os.fspath(input) or os.fspath(input).startswith("s3://"))
    may_filter = is_path and unit == "row" and source.reading == source_of(output).reading
    wants_view = keep or keep_top or by or probs != "struct"
    earlier = TaggedOutput.at(to_path(input)) if may_filter and (wants_view or model is None) else None
    if earlier and precision not in ("auto", earlier.summary["precision"]):
        earlier = None
    if model is None:
        if long_text != "auto":
            raise ConfigError("--long-text changes how a model reads. Name the model with --model.")
        if not earlier:
            raise ConfigError(
                f"Name the model with --model. Without one, {source} must be a finished output of `tag`, "
                "unedited, and no reading option, unit or precision applies."
            )
        return filter_earlier(earlier)

    with opened_model_folder(model, trust_remote_code, long_text) as (folder, imported):
        view, digest = View.of(predictions_of(folder), keep, keep_top, by, probs), model_digest(folder)
        # This model has already tagged exactly these rows.
        if earlier and earlier.model == digest and view.columns <= earlier.predictions.keys():
            return filter_earlier(earlier)
        check_unit(checked.unit, input_columns_of(folder).reads_spans)
        request = TagRequest(
            source,
            target,
            home,
            folder,
            view,
            settings.precision,
            Resources.of(settings, "--"),
            max_rejected,
            trust_remote_code,
            imported,
            endpoint_for(folder, llm),
            is_table(input),
            folders_of(model),
            checked.unit,
            overwrite,
            _check_int8 if settings.precision == "int8" else None,
        )
        with open_backend(backend, home / "_ray.log", request.needs) as opened_backend:
            return tag_corpus(request, digest, opened_backend)


def _check_int8(request: Any) -> None:
    """Compare int8 with fp32. The import waits until now, since it loads torch."""
    from propray.audit.int8_check import check_int8

    check_int8(request)
