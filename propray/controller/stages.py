"""The `train`, `predict` and `evaluate` stages of one run. Each does nothing if the store has its result."""

import functools
from typing import Any

from propray import progress
from propray.controller import evidence
from propray.controller.backend import Backend, Wish
from propray.controller.plan import Plan
from propray.controller.shards import tag_shards
from propray.controller.silver import Silver
from propray.controller.stage_keys import StageKeys, Trained
from propray.controller.teacher import adopt_teacher
from propray.controller.training import train_model
from propray.controller.turns import Turns
from propray.inference.folder import read_description
from propray.inference.shards import TagJob
from propray.paths import Place
from propray.store.files import read_json, write_json
from propray.store.runs import RunLog
from propray.store.stages import Stage


class Stages(StageKeys):
    def __init__(self, plan: Plan, backend: Backend, log: RunLog, turns: Turns) -> None:
        super().__init__(plan)
        self._backend, self._log, self._turns = backend, log, turns
        self._trusted = plan.recipe.method.trust_remote_code
        self.evidence: dict[str, Any] = {}
        """By model, what `evidence.json` holds."""
        log.uses(*(plan.pool.stages if plan.pool else ()))

    def evaluate(self, trained: Trained) -> dict[str, Any]:
        """Scores come from the saved model, run as `tag` runs it."""
        gold, tag, lesson = self.plan.gold, self.plan.recipe.tag, trained.lesson
        splits = {"dev": gold.dev} | ({"test": gold.test} if gold.test else {})
        digests = {name: (split.digest, split.documents_digest) for name, split in splits.items()}
        stage = Stage.at(
            self._store, "evaluate", 3, trained.stage.key, digests, tag.precision, tag.token_budget
        )

        self._log.uses(stage.folder)
        self._log.update(doing=f"scoring {lesson.title.lower()}")

        def score(folder: Place) -> dict[str, Any]:
            records = {name: split.records for name, split in splits.items()}
            scores, documents = self._backend.call(
                functools.partial(evidence.score, trained.folder, tag, self._trusted, records), Wish.of(tag)
            )
            write_json(folder / "documents.json", documents)
            return scores

        if not stage.done:
            with self._turns.take(stage.key):
                stage.ensure(score)
        silver, scores = lesson.silver, stage.summary
        self.evidence[lesson.name] = {
            "documents": read_json(stage.output / "documents.json"),
            "silver": evidence.sample(silver.files[0]) if silver else [],
            "silver_folder": silver and str(silver.files[0].parent),
        }
        entry = {
            "iteration": lesson.iteration,
            "dev": scores["dev"],
            "test": scores.get("test"),
            "operating_point": read_description(trained.folder)["settings"]["operating_point"],
            "training": trained.stage.summary,
            "silver": silver
            and {"ratio": self.plan.recipe.method.ratio_at(lesson.iteration), **silver.summary},
            "model": str(trained.folder),
        }
        self._log.update_model(lesson.name, result=entry)
        progress.note(f"{lesson.title}: dev {entry['dev']['metric']} F1 {entry['dev']['f1']:.4f}.")
        return entry

    def _reach_model(self, trained: Trained, warm_start: Trained | None) -> None:
        lesson, stage = trained.lesson, trained.stage
        params = lesson.entry.recipe.model_dump(include={"model", "train", "seed"})
        params["mix"] = self._mix(lesson.entry, lesson.iteration) if lesson.silver else {}
        self._log.uses(stage.folder)
        self._log.update_model(
            lesson.name, iteration=lesson.iteration, events=str(stage.events), params=params
        )
        if stage.done:
            progress.note(f"{lesson.title}: already trained.")
            return
        self._log.update(doing=f"training {lesson.title.lower()}")
        if self._is_given(lesson):
            with self._turns.take(stage.key):
                stage.ensure(functools.partial(adopt_teacher, self.plan.recipe.method, lesson.entry.settings))
            return
        start = warm_start.folder if warm_start else None
        with self._turns.take(stage.key):
            stage.ensure(
                functools.partial(train_model, lesson, self.plan.gold, start, stage, self._backend, self._log)
            )

    def _reach_silver(self, stage: Stage, teacher: Trained, iteration: int) -> Silver:
        tag = self.plan.recipe.tag
        self._log.uses(stage.folder)
        self._log.update(doing=f"tagging silver for iteration {iteration}")
        job = TagJob(teacher.folder, tag.precision, tag.token_budget, silver=True, trusted=self._trusted)
        key, shards = self._shards(stage, iteration)
        with self._turns.take(stage.key, key):
            summary = tag_shards(self._backend, job, shards, Wish.of(tag), f"Silver {iteration}")
        return Silver(key, [shard.output for shard in shards], summary)
