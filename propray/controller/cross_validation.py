"""Predicts every gold row of a run with a model that did not learn from it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from propray.backends.base import Backend
from propray.controller.plan.plan import Plan, make_plan
from propray.controller.run import identity, with_precision
from propray.controller.stages.locks import StageLocks
from propray.controller.stages.runner import Stages
from propray.controller.stages.train import TrainSpec
from propray.errors import ConfigError, DataError
from propray.formats.files import parquet
from propray.formats.gold import read_with_locations
from propray.formats.notes import Notes
from propray.gold.gold import Gold, GoldCache, Split, read_gold
from propray.gold.splits import classes_in
from propray.inference.shards import InMemoryRows, Shard
from propray.paths import AnyPath, to_path
from propray.recipe.method import Method
from propray.recipe.schema import Recipe
from propray.recipe.tasks import SCORE
from propray.records import FIELDS, Record, in_shards
from propray.store.files import digest
from propray.store.runs import RunLog
from propray.text.hashing import stable_hash
from propray.text.near_copies import copy_key

_NO_SPLITTING = {
    "dev_share": 0.0,
    "test_share": 0.0,
    "train_share": 1.0,
    "folds": None,
    "fold": 0,
    "pick_on_test": False,
}


class CrossValidation(NamedTuple):
    plan: Plan
    """The plan of a teacher whose training split is all of the gold."""
    places: list[str]
    """The file and line of each row of that split."""
    folds: list[list[int]]
    """The indices of the rows in each fold."""


def plan_cross_validation(recipe: Recipe, folds: int) -> CrossValidation:
    """Plan models with the recipe's `model` and `train` keys, which learn from its train, dev and test."""
    if not recipe.data.train:
        raise ConfigError(
            f"The run {recipe.name} has no data.train, so there is nothing to cross-validate. "
            "`propray analyze errors` shows where its model and its test set disagree."
        )
    data = recipe.data.model_copy(update=_NO_SPLITTING)
    recipe = recipe.model_copy(update={"data": data, "method": Method(iterations=0)})
    places, records = _gold_with_places(recipe)
    gold = Gold(_split_of(records, recipe), None, None, None, False, False)
    return CrossValidation(make_plan(recipe, _GivenGold(gold)), places, _deal(records, folds, recipe))


def predict_out_of_fold(validation: CrossValidation, backend: Backend, output: AnyPath) -> list[Record]:
    """Train the folds' models that the store lacks, and return a prediction for each gold row, in order.

    A tagger's predictions have the `marginals` of their words.
    """
    plan, folds = with_precision(validation.plan, backend), validation.folds
    recipe, records = plan.recipe, plan.gold.train.records
    name = f"{recipe.name}-labels"
    run_id = f"{name}-{digest(identity(plan), len(folds))[:8]}"
    log = RunLog(to_path(recipe.store), run_id, name=name, output=str(output), total=len(folds))

    predicted: dict[int, Record] = {}
    with log.running():
        for number, held_out in enumerate(folds, 1):
            others = sorted(set(range(len(records))) - set(held_out))
            train, test = ([records[index] for index in indices] for indices in (others, held_out))
            gold = replace(plan.gold, train=_split_of(train, recipe), test=_split_of(test, recipe))
            stages = _FoldStages(replace(plan, gold=gold), backend, log, StageLocks())
            predicted.update(zip(held_out, stages.predict_test(f"fold-{number}"), strict=True))
    return [predicted[index] for index in range(len(records))]


class _GivenGold(GoldCache):
    def __init__(self, gold: Gold) -> None:
        self._gold = gold

    def of(self, recipe: Recipe) -> Gold:
        return self._gold


class _FoldStages(Stages):
    """The stages of one fold, whose rows are the plan's test split."""

    def predict_test(self, name: str) -> list[Record]:
        from propray.tasks.from_records import as_table

        recipe, test = self.plan.recipe, self._gold().splits["test"]
        trained = self._train_from_spec(TrainSpec("member", 0, self.plan.iterations[0], variant=name), None)
        stage = self._predict_stage(trained.stage.key, "held out", test.digest)
        self._log.update(doing=f"tagging {trained.spec.title.lower()}")
        tables = [as_table(shard, recipe.model.tag_columns) for shard in in_shards(test.records)]
        shards = [
            Shard(InMemoryRows(table), stage.folder / f"{number:06}.parquet")
            for number, table in enumerate(tables)
        ]
        columns = [column for column in tables[0].schema if column.name not in FIELDS]
        self._tag(trained.folder, stage, shards, trained.spec.title, silver=True, columns=columns)
        self._log.update_model(name, result={"role": "member", "dev": None})
        return [record for shard in shards for record in parquet.records(shard.output)]


def _split_of(records: list[Record], recipe: Recipe) -> Split:
    return Split.of(records, [SCORE] if recipe.task_info.scores_texts else recipe.model.tag_columns)


def _gold_with_places(recipe: Recipe) -> tuple[list[str], list[Record]]:
    """Return the file and line of each gold row, and the rows. A file that has two roles counts once."""
    by_place = {}
    for role, split in read_gold(recipe).splits.items():
        located = read_with_locations(getattr(recipe.data, role), Notes())
        place_of = {row.record.id: row.place for row in located}
        by_place.update({(place_of[record.id], record.id): record for record in split.records})
    return [place for place, _ in by_place], list(by_place.values())


def _deal(records: Sequence[Record], folds: int, recipe: Recipe) -> list[list[int]]:
    """Deal the rows into folds that each have their share of every class.

    A document stays in one fold, unless there are too few documents. So do copies of a row, since a model
    that learned a wrong label from one copy would confirm it in the other.
    """
    rows_per_document = Counter(record.doc_id for record in records)
    by_document = recipe.data.split_by == "document" and len(rows_per_document) >= folds
    groups: dict[str, list[int]] = {}
    originals: dict[str, str] = {}
    for index, record in enumerate(records):
        original = originals.setdefault(copy_key(record.text), record.text)
        has_siblings = by_document and rows_per_document[record.doc_id] > 1
        groups.setdefault(record.doc_id if has_siblings else original, []).append(index)
    if len(groups) < folds:
        raise DataError(
            f"{recipe.data.train} has {len(groups)} distinct rows, which is too few for {folds} folds. "
            "Add gold, or lower --folds."
        )
    sizes = Counter(name for record in records for name in classes_in(record))

    def rarest_class_then_hash(group: str) -> tuple[tuple[int, str], int]:
        classes = [(sizes[name], name) for index in groups[group] for name in classes_in(records[index])]
        return min(classes, default=(0, "")), stable_hash(group, recipe.data.seed, "fold")

    order = sorted(groups, key=rarest_class_then_hash)
    return [sorted(index for group in order[fold::folds] for index in groups[group]) for fold in range(folds)]
