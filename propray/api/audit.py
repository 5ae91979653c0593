"""The `audit` commands. Each imports its modules when it runs, because scipy and matplotlib load slowly."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from propray import formats, progress, tracking
from propray.api.inputs import PathLike, as_list, check_at_least
from propray.api.models import endpoint_for, loaded_settings, opened_model_folder
from propray.audit.sheet import Sheet, check_sheet_name, read_sheet, write_sheet
from propray.errors import ConfigError, ProprayError, counted
from propray.formats.files.overlap import check_not_an_input
from propray.models.base import LlmAccess
from propray.models.outputs import predictions_of
from propray.models.teachers.response_cache import ANSWERS
from propray.models.training_texts import hash_of, read_training_texts
from propray.paths import AnyPath, to_path
from propray.recipe.schema import Recipe
from propray.results.stored_recipe import recipe_of_run
from propray.text.hashing import text_hash

if TYPE_CHECKING:
    from propray.audit.audited import AuditedOutput

_MAX_ROWS = 100_000


def audit_draw(
    output: PathLike,
    sheet: PathLike,
    rows: int = 300,
    *,
    keep: str | None = None,
    seed: int | None = None,
    answer_with: PathLike | None = None,
    llm: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Draw `rows` rows from both sides of the cut in an `output` of `tag`, for someone to answer in `sheet`.

    The sheet is a .csv, .tsv or .xlsx file. If it exists, the rows are added to it. The cut is the condition
    `keep`, or else the sheet's or the output's own. Without a `seed`, the sheet's name decides the draw. The
    model `answer_with` fills in the empty cells, and `llm` is as in `load`.

    Returns the `sheet`, its `answer_column` and `question`, the condition `keep`, the numbers of rows
    `added`, of all its `rows` and of those `unanswered`, and how many were left out as `trained_on`.
    """
    from propray.audit.audited import AuditedOutput
    from propray.audit.drawing import with_more_rows

    check_at_least("rows", rows, 0 if answer_with else 1)
    check_at_least("seed", seed or 0, 0)
    if rows > _MAX_ROWS:
        raise ConfigError(f"--rows is {rows:,}, and the limit is {_MAX_ROWS:,}. A few hundred usually do.")
    check_sheet_name(path := to_path(sheet))
    check_not_an_input(path, [to_path(output)])
    earlier = read_sheet(path) if path.exists() else None
    audited = AuditedOutput(to_path(output), keep or (earlier.cut if earlier else None))
    if earlier and keep and not any(audited.has_key(row.key) for row in earlier.rows) and keep != earlier.cut:
        cut = earlier.cut or "the output's own filter"
        raise ConfigError(f"{sheet} is an audit of {cut}. Leave out --keep, or name a new sheet.")
    seed = text_hash(path.name) if seed is None else seed
    drawn = with_more_rows(audited, earlier, rows, seed, _training_texts(audited.models))
    if answer_with:
        drawn = _answered(drawn, audited, answer_with, llm)
    if (read_sheet(path) if path.exists() else None) != earlier:
        raise ProprayError(f"{sheet} was changed while rows were drawn, and is left as it is. Draw again.")
    write_sheet(drawn, path)
    added = len(drawn.rows) - len(earlier.rows if earlier else ())
    if added < rows:
        progress.note(f"Only {counted(added, 'row was', 'rows were')} left to draw.")
    return {
        "sheet": str(path),
        "answer_column": drawn.answer_column,
        "question": drawn.question,
        "choices": list(drawn.choices),
        "keep": audited.question.condition,
        "added": added,
        "rows": len(drawn.rows),
        "unanswered": sum(not row.answer for row in drawn.rows),
        "trained_on": len(drawn.left_out),
    }


def audit_score(
    output: PathLike,
    sheet: PathLike | Sequence[PathLike],
    *,
    min_precision: float | None = None,
    page: PathLike | None = None,
    track: bool = True,
) -> dict[str, Any]:
    """Measure an `output` of `tag` from the answers in a `sheet` that `audit_draw` wrote, or in several.

    Returns the cut's `precision` and `recall`, and the wanted rows' `share` of the corpus, each as
    `estimate`, `low` and `high` of a 95% interval. A cut by `confidence` has an `accuracy` in place of the
    last two. `kept` and `coverage` say how many of the `rows` the condition `keep` keeps. `answered`,
    `unanswered` and `answered_by` count the answers, and `other_cuts` and `strata` hold the tables of the
    `page`, which is written beside the sheet unless it is named.

    With `min_precision`, `cut` is the widest condition that meets it with 95% confidence, and `at_cut` has
    its figures. If there is none, `cut` is None, `more_rows` would settle that, and `expects_cut` says which
    way. With `track`, the audit is logged to MLflow as the model's run was.
    """
    from propray.analysis.audit_page import write_audit_page
    from propray.analysis.pages import check_page
    from propray.audit.audited import AuditedOutput
    from propray.audit.scoring import figures_of, judged_rows

    if min_precision is not None and not 0 < min_precision < 1:
        raise ConfigError(f"--min-precision is {min_precision}. Give a share between 0 and 1, such as 0.9.")
    files = list(map(to_path, as_list(sheet)))
    if not (sheets := list(map(read_sheet, files))):
        raise ConfigError("The list of sheets is empty. Name one.")
    check_page(page_path := to_path(page) if page else files[0].with_suffix(".html"))
    check_not_an_input(page_path, [to_path(output)])
    audited = AuditedOutput(to_path(output), sheets[0].cut)
    judged, left_out, unanswered = judged_rows(audited, sheets)
    result = figures_of(audited, judged, left_out, min_precision) | {"unanswered": unanswered}
    write_audit_page(page_path, audited.path.name, result, judged)
    result["page"], models = str(page_path), audited.models
    state = {
        "id": f"audit-{audited.identity[:16]}",
        "name": f"audit of {audited.path.name}",
        "params": {"output": str(audited.path), "keep": result["keep"], "model": ", ".join(map(str, models))},
        "audit": result,
    }
    return result | {"mlflow": tracking.log_audit(_recipe_behind(models), state) if track else None}


def _answered(
    sheet: Sheet, audited: "AuditedOutput", judge: PathLike, llm: Mapping[str, Any] | None
) -> Sheet:
    from propray.annotate.output import model_digest
    from propray.audit.answers import answered_by_model, check_can_answer
    from propray.inference.model import Model

    precision, trusted, llm = loaded_settings(judge, "auto", False, llm)
    name = progress.short_path(os.fspath(judge))
    with opened_model_folder(judge, trusted) as (folder, _):
        if model_digest(folder) == audited.output.model:
            raise ConfigError(f"{name} tagged this output, and would agree with itself. Name a better model.")
        check_can_answer(name, predictions := predictions_of(folder), audited.question)
        endpoint = endpoint_for(folder, llm)
        access = LlmAccess(endpoint, to_path(_recipe_behind([folder]).store) / ANSWERS) if endpoint else None
        model = Model(folder, precision, trusted=trusted, llm=access)
        return answered_by_model(sheet, audited.question, model, predictions, name)


def _training_texts(models: Sequence[AnyPath]) -> set[int]:
    """Return the hashes of the gold that the models learned from, and warn where that is not known."""
    hashes, unknown = set[int](), [] if models else ["the output's model"]
    for model in models:
        if (known := read_training_texts(model)) is None:
            try:
                train = _recipe_behind([model]).data.train
                known = {hash_of(one.text) for one in formats.read_labelled(train)} if train else None
            except ProprayError:
                known = None
        hashes |= known or set()
        unknown += [str(model)] if known is None else []
    if unknown:
        progress.warn(
            f"Cannot tell which texts {' and '.join(unknown)} was trained on. If any are in the corpus, they "
            "flatter the audit."
        )
    return hashes


def _recipe_behind(models: Sequence[AnyPath]) -> Recipe:
    """Return the recipe of the run that holds the first of these models, or else the default one."""
    for folder in (folder for model in models[:1] for folder in (model, model.parent)):
        try:
            return recipe_of_run(folder)
        except ConfigError:
            continue
    return Recipe()
