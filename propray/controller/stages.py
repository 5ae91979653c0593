"""The `train`, `predict` and `evaluate` stages of one run. Each does nothing if the store has its result."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from propray import progress
from propray.controller import evidence
from propray.controller.averaging import summed, write_average
from propray.controller.backend import Backend, Wish
from propray.controller.given import adopt_tagger, adopt_teacher
from propray.controller.gold import Gold, Split
from propray.controller.plan import Plan
from propray.controller.shards import tag_shards
from propray.controller.silver import Silver, following
from propray.controller.stage_keys import StageKeys, Trained
from propray.controller.training import Lesson, train_model
from propray.controller.turns import Turns
from propray.controller.word_vectors import build_encoder, with_encoder
from propray.inference.model_folder import read_description
from propray.inference.shards import Blend, Shard, TagJob
from propray.paths import Place
from propray.recipe.suitability import is_vectors
from propray.records import Span
from propray.store.files import read_json, write_json
from propray.store.runs import RunLog
from propray.store.stages import Stage
from propray.tasks import TASKS


class Stages(StageKeys):
    def __init__(self, plan: Plan, backend: Backend, log: RunLog, turns: Turns) -> None:
        super().__init__(plan)
        self._backend, self._log, self._turns = backend, log, turns
        self.evidence: dict[str, Any] = {}
        """By model, what `evidence.json` holds."""
        self.predictions: dict[str, Place] = {}
        """The stored files, by their names in the output."""
        log.uses(*(stage for own in plan.leaves if own.pool for stage in own.pool.stages))

    @property
    def tagger(self) -> Place | None:
        """The store's copy of `model.tagger`."""
        stage, recipe = self._tagger_stage, self.plan.recipe
        return (
            self._ensure(stage, functools.partial(adopt_tagger, recipe)).output / "model" if stage else None
        )

    def evaluate(self, trained: Trained) -> dict[str, Any]:
        """Scores come from the saved model, run as `tag` runs it, on the rows of its own languages."""
        gold, tag, lesson = self._gold(), self.plan.recipe.tag, trained.lesson
        splits = {role: own for role, own in gold.splits.items() if role in ("dev", "test")}
        digests = {name: (split.digest, split.documents_digest) for name, split in splits.items()}
        stage = Stage.at(
            self._store, "evaluate", 4, trained.stage.key, digests, tag.precision, tag.token_budget
        )
        self._log.update(doing=f"scoring {lesson.title.lower()}")

        def score(folder: Place) -> dict[str, Any]:
            records = {name: own for name, split in splits.items() if (own := lesson.diet.own(split.records))}
            work = functools.partial(evidence.predict, trained.folder, self.plan.recipe, records)
            return evidence.keep(self._backend.call(work, Wish.of(tag)), records, settings, folder)

        description = read_description(trained.folder)
        settings = description["settings"]
        silver, scores = lesson.silver, self._ensure(stage, score).summary
        self.predictions.update(
            {f"{lesson.name}.{split}.parquet": stage.output / f"{split}.parquet" for split in scores}
        )
        self.evidence[lesson.name] = {
            "documents": read_json(stage.output / "documents.json"),
            "task": description["task"],
            "settings": settings,
            "members": list(description.get("members", ())),
            "silver": evidence.sample(silver.files[0]) if silver else [],
            "silver_folder": silver and str(silver.files[0].parent),
            "silver_shards": silver and [file.name for file in silver.files],
        }
        entry = {
            **{key: getattr(lesson, key) for key in ("name", "role", "variant", "iteration")},
            "dev": scores.get("dev"),
            "test": scores.get("test"),
            "operating_point": settings["operating_point"] | (description.get("ranking") or {}),
            "training": trained.stage.summary,
            "silver": silver
            and {"ratio": self.plan.recipe.method.ratio_at(lesson.iteration), **silver.summary},
            "model": str(trained.folder),
            "control": None,
        }
        self._log.update_model(lesson.name, result=entry)
        if dev := entry["dev"]:
            figure = "none, with one class" if dev["score"] is None else f"{dev['score']:.4f}"
            progress.note(f"{lesson.title}: dev {dev['metric']} {figure}.")
        return entry

    def _reach_model(self, trained: Trained, warm_start: Trained | None) -> None:
        lesson, stage = trained.lesson, trained.stage
        self._announce(trained)
        if stage.done:
            progress.note(f"{lesson.title}: already trained.")
            return
        self._log.update(doing=f"training {lesson.title.lower()}")
        if self._is_given(lesson):
            self._ensure(
                stage, functools.partial(adopt_teacher, self.plan.recipe.method, lesson.planned.settings)
            )
            return
        gold, start = self._gold(), warm_start.folder if warm_start else None
        lesson = self._with_built_encoder(lesson, gold)
        self._ensure(
            stage, functools.partial(train_model, lesson, gold, start, stage, self._backend, self._log)
        )

    def _reach_average(
        self, trained: Trained, members: Sequence[Trained], routing: dict[str, Any], newest: Trained | None
    ) -> None:
        dev = self._gold().dev.records

        def work(output: Place) -> dict[str, Any]:
            folders = {member.lesson.name: member.folder for member in members}
            write_average(folders, routing, self.plan.recipe, dev, self._backend, output / "model")
            return newest.stage.summary if newest else summed([member.stage.summary for member in members])

        if not newest:
            self._announce(trained)
        self._ensure(trained.stage, work)

    def _reach_silver(
        self, key: str, stage: Stage, shards: list[Shard], model: Trained, iteration: int, blend: Blend | None
    ) -> Silver:
        recipe, title = self.plan.recipe, f"{self._variant} silver {iteration}".strip().capitalize()
        tag, trusted = recipe.tag, recipe.method.trust_remote_code
        self._log.uses(stage.folder)
        self._log.update(doing=f"tagging silver for iteration {iteration}")
        if not blend and self._tagger_stage and (tagger := self.tagger):
            # Kept apart, since every classifier shares it.
            found = self._predict_stage(self._tagger_stage.key)
            first = [Shard(shard.rows, found.folder / shard.output.name) for shard in shards]
            self._log.uses(found.folder)
            with self._turns.take(found.key):
                job = TagJob(tagger, tag.precision, tag.token_budget, trusted=trusted)
                tag_shards(self._backend, job, first, Wish.of(tag), f"{title}, spans")
            shards = following(first, stage.folder)
        job = TagJob(model.folder, tag.precision, tag.token_budget, silver=True, trusted=trusted, blend=blend)
        with self._turns.take(stage.key, key):
            return Silver(key, shards, tag_shards(self._backend, job, shards, Wish.of(tag), title))

    def _ensure(self, stage: Stage, work: Callable[[Place], Any]) -> Stage:
        self._log.uses(stage.folder)
        if not stage.done:
            with self._turns.take(stage.key):
                stage.ensure(work)
        return stage

    def _announce(self, trained: Trained) -> None:
        lesson = trained.lesson
        params = lesson.planned.recipe.model_dump(include={"model", "train", "seed"})
        params["mix"] = self._mix(lesson.planned, lesson.iteration) if lesson.silver else {}
        self._log.uses(trained.stage.folder)
        self._log.update_model(
            lesson.name, iteration=lesson.iteration, events=str(trained.stage.events), params=params
        )

    def _gold(self) -> Gold:
        """For a text classifier that reads a tagger's tags, with that tagger's spans."""
        gold, recipe = self.plan.gold, self.plan.recipe
        reads_tags = TASKS[recipe.task].tagger_gives == "tags"
        if not reads_tags or not self._tagger_stage or not (tagger := self.tagger):
            return gold
        digests = {role: split.digest for role, split in gold.splits.items()}
        stage = Stage.at(
            self._store, "evaluate", 1, "tags", self._tagger_stage.key, digests, recipe.tag.precision
        )

        def work(folder: Place) -> None:
            splits = {role: split.records for role, split in gold.splits.items()}
            found = self._backend.call(
                functools.partial(evidence.predict, tagger, recipe, splits), Wish.of(recipe.tag)
            )
            spans = {
                role: [[s.to_dict() for s in one.spans or ()] for one in own] for role, own in found.items()
            }
            write_json(folder / "spans.json", spans)

        spans = read_json(self._ensure(stage, work).output / "spans.json")
        tagged: dict[str, Any] = {}
        for role, split in gold.splits.items():
            both = zip(split.records, spans[role], strict=True)
            tagged[role] = Split(
                [replace(one, spans=[Span(**s) for s in own]) for one, own in both], split.digest
            )
        return replace(gold, **tagged)

    def _with_built_encoder(self, lesson: Lesson, gold: Gold) -> Lesson:
        """Word vectors become an encoder's folder, which workers then load like any other."""
        planned = lesson.planned
        if not is_vectors(planned.recipe.model.encoder):
            return lesson
        learned = [split.digest for role, split in gold.splits.items() if role not in ("dev", "test")]
        stage = Stage.at(self._store, "train", 1, "vectors", planned.inputs_digest, learned)
        self._ensure(stage, functools.partial(build_encoder, planned.recipe.model, gold.taught))
        return replace(lesson, planned=with_encoder(planned, stage.output))
