"""The `train`, `predict` and `evaluate` stages of one run. Each does nothing if the store has its result."""

import functools
import gc
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import torch

from propray import metrics, progress
from propray.controller.backend import Backend, spread
from propray.controller.plan import Plan, training_steps
from propray.controller.shards import tag_shards
from propray.controller.silver import Encode, Silver, silver_shards
from propray.errors import DataError
from propray.inference.folder import read_description
from propray.inference.model import Model
from propray.inference.shards import TagJob
from propray.nn.encoders import load_tokenizer
from propray.paths import Place, place
from propray.recipe.schema import Tag, gold_share
from propray.records import Record
from propray.store.events import read_events
from propray.store.files import digest, read_json
from propray.store.runs import RunLog
from propray.store.stages import Stage
from propray.tasks import TASKS
from propray.training.examples import write_examples
from propray.training.job import SUMMARY, TrainJob

# Keys that say where and how safely work runs, and not what comes of it.
PLACEMENT = {"workers", "checkpoint_every"}
# A trainer maps every file of examples, and Linux allows a process 65,530 maps.
_SHARDS_PER_FILE = 16


@dataclass(frozen=True)
class Trained:
    iteration: int
    stage: Stage
    silver: Silver | None

    @property
    def folder(self) -> Place:
        return self.stage.output / "model"


class Stages:
    def __init__(self, plan: Plan, backend: Backend, log: RunLog) -> None:
        self.plan = plan
        self._store = place(plan.recipe.store)
        self._backend = backend
        self._log = log

    def train(
        self, iteration: int, silver: Silver | None = None, warm_start: Trained | None = None
    ) -> Trained:
        entry, gold = self.plan.iterations[iteration], self.plan.gold
        recipe, method = entry.recipe, entry.recipe.method
        mix = silver and {
            "ratio": method.ratio_at(iteration),
            **method.model_dump(include={"labels", "min_confidence"}),
            "length": training_steps(recipe, iteration, self.plan.gold_units, self.plan.silver_rows),
            "student_steps": method.student_steps,
        }
        stage = Stage.at(
            self._store,
            "train",
            1,
            (recipe.task, entry.settings, entry.encoder_digest, recipe.seed),
            recipe.train.model_dump(exclude=PLACEMENT),
            (
                gold.train.digest,
                gold.dev.digest,
                silver and silver.key,
                mix,
                warm_start and warm_start.stage.key,
            ),
        )
        params = recipe.model_dump(include={"model", "train", "seed"}) | {"mix": mix or {}}
        self._log.update_model(iteration, key=stage.key, events=str(stage.events), params=params)
        if stage.done:
            progress.note(f"{_title(iteration)}: already trained.")
        stage.ensure(lambda folder: self._train(iteration, stage, folder, silver, warm_start))
        return Trained(iteration, stage, silver)

    def predict(self, teacher: Trained, iteration: int) -> Silver:
        """Shards are cached one by one, so a larger silver set reuses those of a smaller one."""
        plan, tag = self.plan, self.plan.recipe.tag
        assert plan.pool is not None
        stage = Stage.at(self._store, "predict", 2, teacher.stage.key, tag.precision, tag.token_budget)
        first, last = (iteration - 1) * plan.silver_rows, iteration * plan.silver_rows
        shards = silver_shards(plan.pool, first, last, tag.shard_rows, stage.folder)
        self._log.update(doing=f"tagging silver for iteration {iteration}")
        job = TagJob(teacher.folder, tag.precision, tag.token_budget, silver=True)
        summary = tag_shards(self._backend, job, shards, tag.workers, f"Silver {iteration}")
        key = digest(stage.key, plan.pool.digest(first, last))
        return Silver(key, [shard.output for shard in shards], summary)

    def evaluate(self, trained: Trained) -> dict[str, Any]:
        """The model's entry in `result.json`. Scores come from the saved model, run as `tag` runs it."""
        gold, tag = self.plan.gold, self.plan.recipe.tag
        self._log.update(doing=f"scoring iteration {trained.iteration}")
        splits = {"dev": gold.dev} | ({"test": gold.test} if gold.test else {})
        digests = {name: split.digest for name, split in splits.items()}
        stage = Stage.at(
            self._store, "evaluate", 1, trained.stage.key, digests, tag.precision, tag.token_budget
        )
        records = {name: split.records for name, split in splits.items()}
        stage.ensure(lambda _: self._backend.call(functools.partial(_scores, trained.folder, tag, records)))

        method = self.plan.recipe.method
        entry = {
            "iteration": trained.iteration,
            "dev": stage.summary["dev"],
            "test": stage.summary.get("test"),
            "operating_point": read_description(trained.folder)["settings"]["operating_point"],
            "training": trained.stage.summary,
            "silver": trained.silver
            and {"ratio": method.ratio_at(trained.iteration), **trained.silver.summary},
            "model": str(trained.folder),
        }
        self._log.update_model(trained.iteration, result=entry)
        progress.note(
            f"{_title(trained.iteration)}: dev {entry['dev']['metric']} F1 {entry['dev']['f1']:.4f}."
        )
        return entry

    def _train(
        self, iteration: int, stage: Stage, folder: Place, silver: Silver | None, warm_start: Trained | None
    ) -> dict[str, Any]:
        entry = self.plan.iterations[iteration]
        recipe = entry.recipe
        self._log.update(doing=f"training iteration {iteration}")
        task = TASKS[recipe.task](load_tokenizer(recipe.model.encoder, recipe.model.revision), entry.settings)
        gold_files = [stage.scratch / "gold.arrow"]
        gold_examples = write_examples([task.training_examples(self.plan.gold.train.records)], gold_files[0])
        silver_files, silver_examples = self._encode(iteration, stage.scratch, silver)
        sizes = gold_examples, silver_examples
        if silver and not sizes[1]:
            raise DataError(
                f"No silver row of iteration {iteration} reaches method.min_confidence "
                f"({recipe.method.min_confidence}). Lower it and run again; the teacher is kept."
            )
        job = TrainJob(
            task=recipe.task,
            settings=entry.settings,
            model=recipe.model,
            train=recipe.train,
            seed=recipe.seed,
            steps=training_steps(recipe, iteration, *sizes),
            gold=gold_files,
            silver=silver_files,
            gold_share=gold_share(recipe.method.ratio_at(iteration), *sizes) if silver else Fraction(1),
            dev=self.plan.gold.dev.records,
            warm_start=warm_start.folder if warm_start else None,
            checkpoint=stage.scratch / "checkpoint.pt",
            events=stage.events,
            output=folder,
        )
        self._log.update_model(iteration, steps=job.steps)
        verb = "resuming" if job.checkpoint.is_file() else "training"
        progress.note(
            f"{_title(iteration)}: {verb} {job.steps:,} steps "
            f"on {sizes[0]:,} gold and {sizes[1]:,} silver examples."
        )
        position = read_events(stage.events)[1]
        with progress.bar(_title(iteration), job.steps, "steps") as update:

            def follow() -> None:
                nonlocal position
                events, position = read_events(stage.events, position)
                if events:
                    update(events[-1]["step"])

            with progress.repeating(follow, 1):
                self._backend.train(job)
        return {**read_json(folder / SUMMARY), "examples": {"gold": sizes[0], "silver": sizes[1]}}

    def _encode(self, iteration: int, scratch: Place, silver: Silver | None) -> tuple[list[Place], int]:
        """Encode the selected silver for this iteration's tokenizer. Gives the files and their examples."""
        entry = self.plan.iterations[iteration]
        shards = silver.files if silver else []
        groups = [
            shards[first : first + _SHARDS_PER_FILE] for first in range(0, len(shards), _SHARDS_PER_FILE)
        ]
        items = [(group, scratch / f"{digest([shard.name for shard in group])}.arrow") for group in groups]
        counts = []
        with progress.bar("Encoding silver", len(items), "files") as update:
            update(0)
            for _, count in spread(
                self._backend, Encode(entry.recipe, entry.settings), items, len(items) <= 4
            ):
                counts.append(count)
                update(len(counts))
        return [path for _, path in items], sum(counts)


def _scores(folder: Place, tag: Tag, splits: dict[str, list[Record]]) -> dict[str, Any]:
    metric = read_description(folder)["settings"]["metric"]
    model = Model(folder, tag.precision, token_budget=tag.token_budget)
    scores = {
        name: metrics.score(model.predict(records), records, metric) for name, records in splits.items()
    }
    # This may be the driver, which must not keep GPU memory that the next stage needs.
    del model
    gc.collect()
    torch.cuda.empty_cache()
    return scores


def _title(iteration: int) -> str:
    return f"Student {iteration}" if iteration else "Teacher"
