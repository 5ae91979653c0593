"""The work of a `train` stage, which encodes gold and silver and has the backend train on them."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from propray import gauges, progress
from propray.backends.base import Backend, map_unless_small
from propray.controller.plan.iteration import Iteration, class_shares, training_steps
from propray.controller.stages.predict import Silver, encode_silver
from propray.errors import DataError
from propray.formats.files.teacher_files import Term
from propray.gold.gold import Gold
from propray.gold.subset import GoldSubset
from propray.models.term_overlay import add_overlay
from propray.paths import AnyPath
from propray.recipe.teacher import Teacher
from propray.records import in_shards
from propray.store.events import read_events
from propray.store.files import digest, read_json
from propray.store.runs import RunLog
from propray.store.stages import Stage
from propray.tasks import build_task
from propray.tasks.from_records import encode_records
from propray.training.examples import write_examples
from propray.training.job import SUMMARY, MaskingConfig, RelabellingConfig, Source, TrainJob, TransformConfig

# A trainer maps every file of examples, and Linux allows a process 65,530 maps.
_SHARDS_PER_FILE = 16
_USUAL_MASKING = 0.15
_GAUGES = {
    "train/loss": "loss",
    "curve/dev_score": "dev_score",
    "drawn/gold": "gold_drawn",
    "drawn/silver": "silver_drawn",
}


@dataclass(frozen=True)
class TrainSpec:
    """The role of one model in a run, and the data and settings that it is trained with."""

    role: str
    """The model's role: `teacher`, `student`, `control`, a `member` of a staged model, or `ensemble`."""
    iteration: int
    planned: Iteration
    silver: Silver | None = None
    subset: GoldSubset = GoldSubset()  # noqa: RUF009  (It is frozen.)
    variant: str = ""
    """The name that sets this model apart from the run's other models of that role."""
    terms: Sequence[Term] = ()
    """The terms of the run's first teacher, if it is a list."""

    @property
    def overlay(self) -> Teacher | None:
        """The keys of the term list that this model keeps and lays over its spans, if it does."""
        recipe = self.planned.recipe
        keys, has_terms = recipe.method.teacher_keys, self.silver and self.terms
        return keys if keys and keys.overlay and has_terms and recipe.task_info.finds_spans else None

    @property
    def name(self) -> str:
        numbered_role = f"{self.role}-{self.iteration}" if self.iteration else self.role
        return (
            self.variant if self.role == "member" else ".".join(filter(None, [self.variant, numbered_role]))
        )

    @property
    def title(self) -> str:
        return self.name.replace("-", " ").replace(".", ", ").capitalize()

    def steps(self, gold: int, silver: int) -> int:
        """Return the number of training steps for these numbers of gold and silver examples."""
        return training_steps(self.planned.recipe, self.iteration if self.silver else 0, gold, silver)

    def relabelling(self, warm_start: bool) -> RelabellingConfig | None:
        """Return how this model's soft silver is renewed and adjusted, or None if it is learned as it is.

        A student that does not start from its teacher keeps the teacher's labels, as its own would be worse.
        A term list is the exception: its matches are kept, and the student labels the words between them.
        A student with margins keeps them too, since each round would add the margins again.
        """
        recipe = self.planned.recipe
        method = recipe.method
        shares = class_shares(method, self.planned.settings)
        from_terms = self.iteration == 1 and method.teacher_keys and method.teacher_keys.terms
        completes_terms = bool(from_terms and recipe.task_info.finds_spans)
        has_margins = "margins" in self.planned.settings
        uses_neighbours = recipe.task_info.labels_texts and not (has_margins and method.neighbours == "auto")
        config = RelabellingConfig(
            source="silver",
            rounds=1 + (method.relabel if (warm_start and not has_margins) or completes_terms else 0),
            temperature=method.temperature,
            neighbours=method.neighbours if uses_neighbours else 0,
            class_shares=shares,
            balance_needs_support=bool(shares) and method.balance == "auto",
            keeps_spans=completes_terms,
            graph_encoder=method.graph_encoder if uses_neighbours and method.neighbours else None,
        )
        has_effect = config.rounds > 1 or config.temperature != 1 or config.neighbours or config.class_shares
        return config if self.silver and method.labels == "soft" and has_effect else None

    def transforms(self, warm_start: bool) -> list[TransformConfig]:
        """Return the changes to each batch. Labels come from the clean text, so noise is added last."""
        if (masking := self.planned.recipe.train.masking) == "auto":
            masking = 0 if self.planned.settings.get("independent") else _USUAL_MASKING
        configs = (self.relabelling(warm_start), MaskingConfig(masking) if masking else None)
        return [config for config in configs if config]


def train_model(
    spec: TrainSpec,
    gold: Gold,
    warm_start: AnyPath | None,
    stage: Stage,
    backend: Backend,
    log: RunLog,
    output: AnyPath,
) -> dict[str, Any]:
    """Train the model that `spec` describes into `output`, and return the training's summary."""
    recipe, settings = spec.planned.recipe, spec.planned.settings
    task = build_task(recipe.task, recipe.model, settings)
    gold_file = stage.scratch / "gold.arrow"
    groups = (
        encode_records(task, records, task.gold_targets).examples
        for records in in_shards(spec.subset.training_records(gold, recipe))
    )
    gold_examples = write_examples(groups, gold_file)
    silver_files, silver_examples = _encode_silver(spec, stage.scratch, backend)
    share = Fraction(1)
    if spec.silver:
        share = recipe.method.gold_share(spec.iteration, gold_examples, silver_examples)
    steps = spec.steps(gold_examples, silver_examples)
    train = recipe.train
    dev = spec.subset.in_languages(gold.picking_records)
    if gold.dev_picks and spec.subset.languages and len({frozenset(record.classes) for record in dev}) < 2:
        progress.warn(f"{spec.title}: dev lacks two classes in its languages, so its last weights are kept.")
        train, dev = train.model_copy(update={"eval_every": steps}), gold.picking_records
    job = TrainJob(
        task=recipe.task,
        settings=settings,
        model=recipe.model,
        train=train,
        seed=recipe.seed,
        steps=steps,
        sources=[Source("gold", [gold_file], share), Source("silver", silver_files, 1 - share)],
        transforms=spec.transforms(warm_start is not None),
        dev=dev,
        warm_start=warm_start,
        checkpoint=stage.scratch / "checkpoint.pt",
        events=stage.events,
        output=output,
    )
    log.update_model(spec.name, steps=job.steps)
    progress.note(
        f"{spec.title}: {'resuming' if job.checkpoint.is_file() else 'training'} {job.steps:,} steps "
        f"on {gold_examples:,} gold and {silver_examples:,} silver examples."
    )
    if (relabelling := spec.relabelling(warm_start is not None)) and relabelling.graph_encoder:
        progress.note(f"{spec.title}: {relabelling.graph_encoder} first embeds the rows, to find neighbours.")
    with _showing_progress(job, spec.title):
        backend.train(job)
    if spec.overlay:
        add_overlay(output / "model", spec.terms, spec.overlay.case_sensitive)
    examples = {"gold": gold_examples, "silver": silver_examples}
    return {**read_json(output / SUMMARY), "planned_steps": job.steps, "examples": examples}


def untrained_summary() -> dict[str, Any]:
    """Return the summary of a training with no steps."""
    totals = ("steps", "best_step", "planned_steps", "seconds", "examples_per_second", "workers")
    examples = {"gold": 0, "silver": 0}
    counts = {"drawn": {**examples, "checksum": 0}, "examples": examples}
    return {**dict.fromkeys(totals, 0), "precision": None, **counts}


@contextmanager
def _showing_progress(job: TrainJob, title: str) -> Iterator[None]:
    """Show the job's events on a progress bar and in the gauges."""
    position = read_events(job.events)[1]

    def follow() -> None:
        nonlocal position
        events, position = read_events(job.events, position)
        for event in events:
            figures = {_GAUGES[key]: value for key, value in event["metrics"].items() if key in _GAUGES}
            panel.set(steps_left=job.steps - event["step"], **figures)
        if events:
            update(events[-1]["step"])

    with (
        gauges.working(progress.with_label(title), "steps_left", job.steps) as panel,
        progress.bar(title, job.steps, "steps") as update,
    ):
        with progress.repeating(follow, 1):
            yield
        follow()


def _encode_silver(spec: TrainSpec, scratch: AnyPath, backend: Backend) -> tuple[list[AnyPath], int]:
    """Encode the selected silver for this model's tokenizer. Return the files and the number of examples."""
    if not spec.silver:
        return [], 0
    shards, recipe = spec.silver.files, spec.planned.recipe
    groups = [shards[first : first + _SHARDS_PER_FILE] for first in range(0, len(shards), _SHARDS_PER_FILE)]
    items = [(group, scratch / f"{digest([shard.name for shard in group])}.arrow") for group in groups]
    encode, counts = functools.partial(encode_silver, recipe, spec.planned.settings, spec.subset), []
    with progress.bar("Encoding silver", len(items), "files") as update:
        update(0)
        for _, count in map_unless_small(backend, encode, items, len(items) <= 4):
            counts.append(count)
            update(len(counts))
    if not sum(counts) and not recipe.method.min_confidence:
        cause = "model.tagger found no span in it"
        if spec.subset.languages:
            cause = f"no row has the language {' or '.join(spec.subset.languages)}; set lang beside the path"
        raise DataError(f"{recipe.data.pool} gives {spec.title.lower()} no silver: {cause}.")
    if not sum(counts):
        raise DataError(
            f"No silver row of iteration {spec.iteration} reaches method.min_confidence "
            f"({recipe.method.min_confidence}). Lower it and run again; the teacher is kept."
        )
    return [path for _, path in items], sum(counts)
