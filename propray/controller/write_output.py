"""Fills a run's output folder from the store."""

from propray import paths
from propray.controller.model_card import model_card
from propray.controller.stages import evaluate as evaluate_stage
from propray.controller.stages.runner import Stages
from propray.models.chain import write_chain
from propray.models.folder import CARD, copy_model
from propray.paths import AnyPath, to_path
from propray.results.overwrite_checks import resolved_yaml
from propray.results.result import CHAIN, FORMAT, GOLD, MODEL_DETAILS, PREDICTIONS, RESULT, Result
from propray.store.files import atomic_write, write_json


def write_output(output: AnyPath, result: Result, stages: Stages) -> None:
    """Write a run's recipe, model, card, predictions and result to `output`.

    `result.json` is removed first and written last, so it never describes a model other than the one here.
    """
    plan = stages.plan
    (output / RESULT).unlink(missing_ok=True)
    with atomic_write(output / "recipe.yaml") as draft:
        draft.write_text(resolved_yaml(plan.recipe), encoding="utf-8")
    _write_models(output, to_path(result.iterations[result.best_iteration]["model"]), stages)
    with atomic_write(output / "model" / CARD) as draft:
        draft.write_text(model_card(plan, result.to_dict()), encoding="utf-8")

    folder = output / PREDICTIONS
    for role in ("dev", "test"):
        if split := plan.gold.splits.get(role):
            evaluate_stage.write_records(split.records, folder / GOLD / f"{role}.parquet")
        else:
            (folder / GOLD / f"{role}.parquet").unlink(missing_ok=True)
    for name, stored in stages.predictions.items():
        with atomic_write(folder / name) as draft:
            draft.write_bytes(stored.read_bytes())
    for name in paths.names(folder) - set(stages.predictions):
        if name.endswith((".dev.parquet", ".test.parquet")):
            (folder / name).unlink(missing_ok=True)
    write_json(output / MODEL_DETAILS, {"format": FORMAT, "models": stages.details})
    write_json(output / RESULT, result.to_dict())


def _write_models(output: AnyPath, best: AnyPath, stages: Stages) -> None:
    """Write the best model to `output`, chained after the recipe's tagger if there is one.

    A text classifier cannot run without its tagger, so only the chain is written. A span classifier can, so
    it is written both alone and in a chain.
    """
    tagger, classifies_spans = stages.tagger, stages.plan.recipe.task_info.tagger_gives == "spans"
    if tagger:
        write_chain(output / (CHAIN if classifies_spans else "model"), [tagger, best])
    if classifies_spans or not tagger:
        copy_model(best, output / "model")
    if not (tagger and classifies_spans):
        paths.remove_tree(output / CHAIN)
