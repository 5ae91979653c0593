"""The `train`, `predict` and `evaluate` stages of one run. Each does nothing if the store has its result."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from propray import progress
from propray.annotate.dispatch import tag_shards
from propray.backends.base import Backend, Resources
from propray.controller.plan.external_models import import_tagger, import_teacher
from propray.controller.plan.iteration import Iteration
from propray.controller.plan.plan import Plan
from propray.controller.stages import evaluate as evaluate_stage
from propray.controller.stages import ngrams
from propray.controller.stages.agreement import agreement, labelled_sample
from propray.controller.stages.average import sum_summaries, write_average
from propray.controller.stages.baseline import score_baseline
from propray.controller.stages.keys import StageKeys, Trained
from propray.controller.stages.locks import StageLocks
from propray.controller.stages.predict import Silver, chained_shards, check_silver
from propray.controller.stages.train import TrainSpec, train_model, untrained_summary
from propray.controller.stages.word_vectors import build_encoder, with_encoder
from propray.errors import first_few
from propray.gold.gold import Gold, Split
from propray.inference.blend import Blend
from propray.inference.shards import Shard
from propray.inference.worker import TagJob
from propray.models.base import LlmAccess
from propray.models.folder import read_description
from propray.models.teachers.response_cache import ANSWERS
from propray.paths import AnyPath, writable_folder
from propray.recipe.model import is_word_vector_file
from propray.records import Span
from propray.store.files import read_json, write_json
from propray.store.runs import RunLog
from propray.store.stages import Stage


class Stages(StageKeys):
    """The implementation of `StageKeys` that runs each stage on a backend and records it in the run's log."""

    def __init__(self, plan: Plan, backend: Backend, log: RunLog, locks: StageLocks) -> None:
        super().__init__(plan)
        self._backend, self._log, self._locks = backend, log, locks
        self.details: dict[str, Any] = {}
        """The details of each model, by name, which the output's `evidence.json` holds."""
        self.predictions: dict[str, AnyPath] = {}
        """The stored prediction files, by their names in the output."""
        log.uses(*(stage for leaf in plan.leaves if leaf.pool is not None for stage in leaf.pool.stages))

    @property
    def tagger(self) -> AnyPath | None:
        """The store's copy of `model.tagger`."""
        stage, work = self._tagger_stage, functools.partial(import_tagger, self.plan.recipe)
        return self._ensure(stage, work).output / "model" if stage else None

    def baseline(self) -> dict[str, Any]:
        """Score logistic or ridge regression on the frozen embeddings of the run's first encoder."""
        gold, planned, tag = self.plan.gold, self.plan.iterations[0], self.plan.recipe.tag
        digests = {role: (split.digest, split.documents_digest) for role, split in gold.splits.items()}
        stage = Stage.at(
            self._store,
            "evaluate",
            3,
            ("baseline", planned.encoder_digest, planned.settings),
            (digests, gold.dev_picks),
            (tag.precision, tag.token_budget),
        )
        self._log.update(doing="scoring the baseline")

        splits = {role: split.records for role, split in _scored_splits(gold).items()}
        planned = self._with_built_encoder(planned, gold)
        work = functools.partial(score_baseline, planned, gold.training_records, splits, gold.dev_picks)
        return self._ensure(stage, lambda _: self._backend.call(work, Resources.of(tag))).summary

    def evaluate(self, trained: Trained) -> dict[str, Any]:
        """Score a model, and return its entry in `result.json`.

        Scores come from the saved model, run as `tag` runs it, on the rows of its own languages.
        """
        gold, tag, spec = self._gold(), self.plan.recipe.tag, trained.spec
        splits = _scored_splits(gold)
        digests = {name: (split.digest, split.documents_digest) for name, split in splits.items()}
        stage = Stage.at(
            self._store, "evaluate", 4, trained.stage.key, digests, tag.precision, tag.token_budget
        )
        self._log.update(doing=f"scoring {spec.title.lower()}")

        def score(folder: AnyPath) -> dict[str, Any]:
            records = {
                name: split_records
                for name, split in splits.items()
                if (split_records := spec.subset.in_languages(split.records))
            }
            predicted = self._predictions(trained, records) if records else {}
            return evaluate_stage.score_and_save(predicted, records, settings, folder)

        description = read_description(trained.folder)
        settings = description["settings"]
        silver, scores = spec.silver, self._ensure(stage, score).summary
        self.predictions.update(
            {f"{spec.name}.{split}.parquet": stage.output / f"{split}.parquet" for split in scores}
        )
        self.details[spec.name] = {
            "documents": read_json(stage.output / "documents.json"),
            "task": description["task"],
            "settings": settings,
            "members": list(description.get("members", ())),
            "silver": evaluate_stage.sample_silver(silver.files) if silver else [],
            "silver_folder": silver and str(silver.files[0].parent),
            "silver_shards": silver and [file.name for file in silver.files],
        }
        entry = {
            **{key: getattr(spec, key) for key in ("name", "role", "variant", "iteration")},
            "dev": scores.get("dev"),
            "test": scores.get("test"),
            "operating_point": settings["operating_point"] | (description.get("ranking") or {}),
            "training": trained.stage.summary,
            "silver": silver and {"ratio": self.plan.ratio_at(spec.iteration), **silver.summary},
            "model": str(trained.folder),
            "control": None,
        }
        has_given_labels = self.plan.described_teacher or not gold.train.records
        if silver and has_given_labels and not scores and not spec.planned.recipe.uses_ngrams:
            entry["agreement"] = self._agreement(trained, silver, settings)
        self._log.update_model(spec.name, result=entry)
        if vanished := entry["training"].get("vanished"):
            ratio = " or the gold's part of method.ratio" if gold.train.records else ""
            progress.warn(
                f"{spec.title}: {first_few(vanished)} vanished from its silver. Add labelled rows of such "
                f"a class to data.train, or raise method.temperature{ratio}."
            )
        if dev := entry["dev"]:
            score_text = "none, with one class" if dev["score"] is None else f"{dev['score']:.4f}"
            progress.note(f"{spec.title}: dev {dev['metric']} {score_text}.")
        return entry

    def _ensure_model(self, trained: Trained, warm_start: Trained | None) -> None:
        spec, stage, plan, backend = trained.spec, trained.stage, self.plan, self._backend
        is_external = self._is_external_teacher(spec)
        self._log_model(trained)
        if stage.done:
            progress.note(f"{spec.title}: already {'made' if is_external else 'trained'}.")
            return
        self._log.update(doing=f"training {spec.title.lower()}")
        if is_external:
            work = functools.partial(self._write_teacher, spec.planned)
        elif plan.pool and plan.recipe.method.name == "from_examples":
            sample = plan.pool.rows(0, plan.silver_rows)
            work = functools.partial(ngrams.mine_pool, spec, plan.gold, sample, backend)
        elif spec.planned.recipe.uses_ngrams:
            work = functools.partial(ngrams.train_ngrams, spec, plan.gold, stage, backend)
        else:
            gold, start = self._gold(), warm_start.folder if warm_start else None
            spec = replace(spec, planned=self._with_built_encoder(spec.planned, gold))
            work = functools.partial(train_model, spec, gold, start, stage, backend, self._log)
        self._ensure(stage, work)

    def _ensure_average(
        self, trained: Trained, members: Sequence[Trained], routing: dict[str, Any], newest: Trained | None
    ) -> None:
        dev = self._gold().picking_records

        def work(output: AnyPath) -> dict[str, Any]:
            folders = {member.spec.name: member.folder for member in members}
            write_average(folders, routing, self.plan.recipe, dev, self._backend, output / "model")
            summaries = [member.stage.summary for member in members]
            return newest.stage.summary if newest else sum_summaries(summaries)

        if not newest:
            self._log_model(trained)
        self._ensure(trained.stage, work)

    def _ensure_silver(
        self, key: str, stage: Stage, shards: list[Shard], model: Trained, iteration: int, blend: Blend | None
    ) -> Silver:
        title = f"{self._variant} silver {iteration}".strip().capitalize()
        self._log.update(doing=f"tagging silver for iteration {iteration}")
        if not blend and self._tagger_stage and (tagger := self.tagger):
            # The tagger's output has a stage of its own, since every classifier shares it.
            span_stage = self._predict_stage(self._tagger_stage.key)
            span_shards = [Shard(shard.rows, span_stage.folder / shard.output.name) for shard in shards]
            self._tag(tagger, span_stage, span_shards, f"{title}, spans")
            shards = chained_shards(span_shards, stage.folder)
        llm = self._llm_access(model)
        summary = self._tag(model.folder, stage, shards, title, key, silver=True, blend=blend, llm=llm)
        check_silver(summary, title, asked_llm=bool(llm))
        return Silver(key, shards, summary, model.folder)

    def _ensure_search(self, search: Stage, stage: Stage, spec: TrainSpec, teacher: Trained) -> Silver:
        plan, silver = self.plan, spec.silver
        assert silver is not None and plan.pool is not None
        self._log.update(doing=f"searching the pool for {spec.title.lower()}")
        sampled = np.arange(plan.silver_rows * plan.recipe.method.fresh_passes)
        taken = ngrams.taken_after(silver.last_search) if silver.last_search else sampled
        count = max(1, plan.silver_rows // 10)
        work = functools.partial(ngrams.search_pool, spec, plan.gold, plan.pool, taken, count, self._backend)
        shards = ngrams.searched_shards(self._ensure(search, work), stage.folder)
        if shards:
            self._tag(
                teacher.folder, stage, shards, "Searched silver", silver=True, llm=self._llm_access(teacher)
            )
        searched = [*silver.searched, *shards]
        summary = {**silver.summary, "searched": sum(len(shard.rows) for shard in searched)}
        return replace(silver, key=stage.key, summary=summary, searched=searched, last_search=search)

    def _tag(
        self, model: AnyPath, stage: Stage, shards: list[Shard], title: str, key: str = "", **options: Any
    ) -> dict[str, Any]:
        """Tag the shards that the stage lacks, with these `options` of a `TagJob`, and return a summary.

        `key` names these shards, where the stage has several sets of them.
        """
        tag, trusted = self.plan.recipe.tag, self.plan.recipe.method.trust_remote_code
        job = TagJob(model, tag.precision, tag.token_budget, trusted=trusted, **options)
        self._log.uses(stage.folder)
        with self._locks.take(stage.key, key):
            return tag_shards(self._backend, job, shards, Resources.of(tag), title)

    def _write_teacher(self, planned: Iteration, output: AnyPath) -> dict[str, Any]:
        """Write a first teacher that is not trained, and return the summary of a training with no steps."""
        if teacher := self.plan.described_teacher:
            with writable_folder(output / "model") as folder:
                teacher.write(self._with_built_encoder(planned, self.plan.gold), folder)
            return {**untrained_summary(), "made_from": teacher.keys.kind}
        import_teacher(self.plan.recipe, planned.settings, output)
        return untrained_summary() | ({} if self.plan.gold.train.records else {"made_from": "model"})

    def _llm_access(self, trained: Trained) -> LlmAccess | None:
        """Return the server that this model asks, if it is a language model."""
        keys = self.plan.recipe.method.teacher_keys
        if keys and keys.llm and self._is_external_teacher(trained.spec):
            return LlmAccess(keys.llm.endpoint, self._store / ANSWERS)
        return None

    def _predictions(self, trained: Trained, splits: evaluate_stage.Splits) -> evaluate_stage.Splits:
        recipe, llm = self.plan.recipe, self._llm_access(trained)
        work = functools.partial(evaluate_stage.predict, trained.folder, recipe, splits, llm)
        return work() if llm else self._backend.call(work, Resources.of(recipe.tag))

    def _agreement(self, student: Trained, silver: Silver, settings: dict[str, Any]) -> dict[str, Any] | None:
        """Compare a student with its teacher on the first rows of its silver."""

        def work(_: AnyPath) -> dict[str, Any] | None:
            if not (sample := labelled_sample(silver.files[0])):
                return None
            return agreement(self._predictions(student, {"silver": sample})["silver"], sample, settings)

        tag = self.plan.recipe.tag
        stage = Stage.at(self._store, "evaluate", 1, "agreement", student.stage.key, tag.precision)
        return self._ensure(stage, work).summary

    def _tags_on_gpus(self) -> bool:
        return self._backend.uses_gpus(Resources.of(self.plan.recipe.tag))

    def _ensure(self, stage: Stage, work: Callable[[AnyPath], Any]) -> Stage:
        """Run `work` under the stage's lock unless the stage is done, and log that the run uses it."""
        self._log.uses(stage.folder)
        if not stage.done:
            with self._locks.take(stage.key):
                stage.ensure(work)
        return stage

    def _log_model(self, trained: Trained) -> None:
        """Add a model and its parameters to the run's log."""
        spec = trained.spec
        params = spec.planned.recipe.model_dump(include={"model", "train", "seed"})
        params["mix"] = self._mix_settings(spec.planned, spec.iteration) if spec.silver else {}
        self._log.uses(trained.stage.folder)
        self._log.update_model(
            spec.name, iteration=spec.iteration, events=str(trained.stage.events), params=params
        )

    def _gold(self) -> Gold:
        """Return the gold, with the tagger's spans if the model is a text classifier that reads its tags."""
        gold, recipe = self.plan.gold, self.plan.recipe
        reads_tags = recipe.task_info.tagger_gives == "tags"
        if not reads_tags or not self._tagger_stage or not (tagger := self.tagger):
            return gold
        digests = {role: split.digest for role, split in gold.splits.items()}
        stage = Stage.at(
            self._store, "evaluate", 1, "tags", self._tagger_stage.key, digests, recipe.tag.precision
        )

        def work(folder: AnyPath) -> None:
            splits = {role: split.records for role, split in gold.splits.items()}
            predictions = self._backend.call(
                functools.partial(evaluate_stage.predict, tagger, recipe, splits), Resources.of(recipe.tag)
            )
            spans = {
                role: [[span.to_dict() for span in record.spans or ()] for record in records]
                for role, records in predictions.items()
            }
            write_json(folder / "spans.json", spans)

        spans = read_json(self._ensure(stage, work).output / "spans.json")
        tagged: dict[str, Any] = {}
        for role, split in gold.splits.items():
            tagged_records = [
                replace(record, spans=[Span(**fields) for fields in stored_spans])
                for record, stored_spans in zip(split.records, spans[role], strict=True)
            ]
            tagged[role] = Split(tagged_records, split.digest)
        return replace(gold, **tagged)

    def _with_built_encoder(self, planned: Iteration, gold: Gold) -> Iteration:
        """Replace word vectors with an encoder's folder, which workers then load like any other."""
        if not is_word_vector_file(planned.recipe.model.encoder):
            return planned
        gold_digests = [split.digest for role, split in gold.splits.items() if role not in ("dev", "test")]
        stage = Stage.at(self._store, "train", 1, "vectors", planned.inputs_digest, gold_digests)
        self._ensure(stage, functools.partial(build_encoder, planned.recipe.model, gold.training_records))
        return with_encoder(planned, stage.output)


def _scored_splits(gold: Gold) -> dict[str, Split]:
    return {role: split for role, split in gold.splits.items() if role in ("dev", "test")}
