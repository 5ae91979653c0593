"""Fills a run's output folder from the store."""

from propray.controller.model_card import model_card
from propray.controller.plan.plan import Plan
from propray.controller.stages import evaluate as evaluate_stage
from propray.controller.stages.runner import Stages
from propray.models.chain import write_chain
from propray.models.folder import CARD, CASCADE, SETTINGS, copy_model
from propray.models.training_texts import hash_of, read_training_texts, write_training_texts
from propray.outputs.output import Output
from propray.paths import AnyPath, to_path
from propray.results.overwrite_checks import RECIPE, replaced_by_run, resolved_yaml
from propray.results.result import CHAIN, FORMAT, GOLD, MODEL_DETAILS, PREDICTIONS, RESULT, Result
from propray.store.files import atomic_write, write_json


def write_output(output: AnyPath, result: Result, stages: Stages) -> None:
    """Write a run's recipe, model, card, predictions and result to `output`, in place of an earlier run's.

    Nothing there changes until all of it is ready. Then `result.json` and the model's description go first
    and come back last, so that neither ever stands beside the files of another model. Meanwhile the model
    loads from its staged copy.
    """
    plan, written = stages.plan, Output(output)
    with written.replacing(replaced_by_run(written)) as draft:
        _write_text(draft / RECIPE, resolved_yaml(plan.recipe))
        _write_models(draft, to_path(result.iterations[result.best_iteration]["model"]), stages)
        _write_text(draft / "model" / CARD, model_card(plan, result.to_dict()))
        write_training_texts(draft / "model", _training_texts(plan))
        for role in ("dev", "test"):
            if split := plan.gold.splits.get(role):
                evaluate_stage.write_records(split.records, draft / PREDICTIONS / GOLD / f"{role}.parquet")
        for name, stored in stages.predictions.items():
            with atomic_write(draft / PREDICTIONS / name) as file:
                file.write_bytes(stored.read_bytes())
        write_json(draft / MODEL_DETAILS, {"format": FORMAT, "models": stages.details})
        write_json(draft / RESULT, result.to_dict())


def rewrite_result(output: AnyPath, result: Result) -> None:
    with Output(output).rewriting([RESULT]):
        write_json(output / RESULT, result.to_dict())


def _training_texts(plan: Plan) -> set[int]:
    """Return the hashes of the gold that trained or picked the model, or that trained its teacher."""
    gold, teacher = plan.gold, plan.recipe.method.teacher_name
    inherited = read_training_texts(to_path(teacher)) if teacher else None
    records = [*gold.training_records, *gold.picking_records]
    return {hash_of(record.text) for record in records} | (inherited or set())


def _write_text(path: AnyPath, text: str) -> None:
    with atomic_write(path) as draft:
        draft.write_text(text, encoding="utf-8")


def _write_models(output: AnyPath, best: AnyPath, stages: Stages) -> None:
    """Write the best model to `output`, with its cascade or after the recipe's tagger if it has one.

    A text classifier cannot run without its tagger, so only the chain is written. A span classifier can, so
    it is written both alone and in a chain.
    """
    tagger, classifies_spans = stages.tagger, stages.plan.recipe.task_info.tagger_gives == "spans"
    if tagger:
        write_chain(output / (CHAIN if classifies_spans else "model"), [tagger, best])
    if classifies_spans or not tagger:
        copy_model(best, output / "model")
    if (best.parent / CASCADE / SETTINGS).is_file():
        copy_model(best.parent / CASCADE, output / CASCADE)
