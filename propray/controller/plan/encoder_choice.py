"""Resolves `model.encoder: auto` by the text's language, a frozen score on the gold, and the run's cost.

The language of the gold, or without gold that of the pool, picks the list of candidates. A tagger takes the
first, which is the fastest. So does a recipe without gold, unless a language model labels or scores its
texts, which gets the largest that is affordable. Otherwise slower candidates are scored frozen for as long as
they improve, and one is taken only if it wins clearly. A resumed run keeps the choice, and a sweep's cells
share it.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from propray import metrics, progress
from propray.controller.plan.encoder_budget import Workload, affords_graph, lowered_floors, size_of
from propray.errors import ConfigError
from propray.formats import sampling
from propray.formats.files import discovery
from propray.gold.gold import Gold
from propray.paths import AnyPath, to_path
from propray.recipe.loading import load_recipe
from propray.recipe.schema import Recipe
from propray.records import Record
from propray.store.files import digest
from propray.store.stages import Stage
from propray.text.hashing import stable_hash
from propray.text.languages import foreign_language
from propray.text.units import units

AUTO = "auto"
_SAMPLE_UNITS = 200
_MIN_ROWS_SCORED = 16
_MAX_ROWS_SCORED = 1000
_MAX_CHARACTERS_SCORED = 100_000
_TOKENS_SCORED = 128
_CHARACTERS_OF_A_ROW = 4 * _TOKENS_SCORED
_MIN_GAIN = 0.04
"""The R² by which a slower encoder has to win. It is doubled if the run must be shortened for it."""
_MAX_UNKNOWN_SHARE = 0.2
_MIN_CLASSES_FOR_GRAPH = 10


@dataclass(frozen=True)
class EncoderChoice:
    """The encoder that `auto` stands for, and the keys that change with it."""

    encoder: str
    reason: str
    key: str
    """The digest of all that the choice depends on."""
    lr_factor: float
    floors: Mapping[str, int]
    """The highest values that `train.min_steps` and `method.min_silver` may have, by dotted key."""
    graph_encoder: str | None = None

    def applied_to(self, recipe: Recipe) -> Recipe:
        return load_recipe(recipe, {"model.encoder": self.encoder, **self._changes(recipe)})

    def describe(self, recipe: Recipe) -> str:
        changes = " and ".join(
            f"{key} is {value if isinstance(value, str) else format(value, 'g')}"
            for key, value in self._changes(recipe).items()
        )
        return f"Encoder: {self.encoder}. {self.reason}" + (f" To suit it, {changes}." if changes else "")

    def remember(self, store: AnyPath) -> None:
        """Store the choice, so that the run keeps it when it resumes, on any hardware."""
        _stage(store, self.key).ensure(lambda _: asdict(self))

    def _changes(self, recipe: Recipe) -> dict[str, Any]:
        changes: dict[str, Any] = {
            key: value for key, value in self.floors.items() if value < attrgetter(key)(recipe)
        }
        if self.lr_factor != 1:
            changes["train.lr"] = self.lr_factor * recipe.train.lr
        if self.graph_encoder and recipe.method.neighbours and not recipe.method.graph_encoder:
            changes["method.graph_encoder"] = self.graph_encoder
        return changes


class EncoderChoices:
    """Makes one choice for all recipes that learn from the same files, so a sweep's cells are comparable."""

    def __init__(self) -> None:
        self._choices: dict[str, EncoderChoice] = {}

    def resolve(
        self, recipe: Recipe, gold: Gold, teachers_rows: Sequence[Record] = ()
    ) -> tuple[Recipe, EncoderChoice | None]:
        """Return the recipe with an encoder in place of `auto`, and the choice if there was one to make."""
        if recipe.model.encoder != AUTO:
            return recipe, None
        teacher = recipe.method.model_dump(include={"teacher"})
        key = digest(recipe.data.model_dump(include={"train"}), teacher, recipe.model.candidates.model_dump())
        if key not in self._choices:
            stage = _stage(to_path(recipe.store), _key(recipe, gold))
            classes = {record.label for record in (*gold.training_records, *teachers_rows)}
            choice = EncoderChoice(**stage.summary) if stage.done else _choose(recipe, gold, len(classes))
            self._choices[key] = choice
            progress.note(self._choices[key].describe(recipe))
        return self._choices[key].applied_to(recipe), self._choices[key]


def unreadable_text_warning(recipe: Recipe, gold: Gold) -> str | None:
    """Return a warning if the encoder that the recipe names was not made for the gold's language."""
    from propray.nn.encoders import load_tokenizer

    model, texts = recipe.model, _some_units(gold.training_records or gold.scored_records, recipe)
    has_tokenizer = bool(model.revision) or Path(model.encoder).is_dir()
    if model.encoder in model.candidates.multilingual or not has_tokenizer:
        return None
    if not (language := foreign_language(texts)):
        return None
    tokenizer = load_tokenizer(model.encoder, model.revision)
    starts = [text[:_CHARACTERS_OF_A_ROW] for text in texts]
    ids = [
        token for row in tokenizer(starts, add_special_tokens=False, verbose=False).input_ids for token in row
    ]
    if (unknown := ids.count(tokenizer.unk_token_id) / max(1, len(ids))) > _MAX_UNKNOWN_SHARE:
        cause = f"{unknown:.0%} of its tokens are unknown to it"
    elif len(ids) > sum(map(len, starts)):
        cause = "it spells the text out byte by byte"
    elif model.encoder in model.candidates.english:
        cause = "it knows only English"
    else:
        return None
    return (
        f"{model.encoder} cannot read the gold well, which is in the language `{language}`: {cause}. "
        "Set model.encoder=auto, or name a multilingual encoder."
    )


def frozen_score(vectors: np.ndarray, targets: np.ndarray) -> float:
    """Return the share of the targets' variance that ridge regression explains when one row is left out.

    The `targets` are (rows, columns). With little gold this varies far less by luck than accuracy does.
    """
    from sklearn.linear_model import RidgeCV

    # Some encoders put all texts close together, so the penalties follow the vectors' spread.
    penalties = np.logspace(-2, 2, 9) * max(float(vectors.var(0).sum()), 1e-9)
    ridge = RidgeCV(penalties).fit(vectors.astype(float), targets)
    return 1 + ridge.best_score_ / targets.var(0).mean()


def _stage(store: AnyPath, key: str) -> Stage:
    return Stage.at(store, "encoder", 1, key)


def _key(recipe: Recipe, gold: Gold) -> str:
    keys: dict[str, Any] = {
        "task": True,
        "data": {"pool", "unit"},
        "model": {"candidates", "max_tokens", "long_text"},
    }
    keys |= {"train": {"steps", "epochs", "min_steps", "batch_size"}}
    keys |= {"method": {"iterations", "silver_size", "min_silver", "student_steps"}}
    teacher = recipe.method.teacher_keys.kind if recipe.method.teacher_keys else recipe.method.teacher
    gold_digests = [split.digest for split in (gold.train, gold.in_language) if split]
    return digest(recipe.model_dump(include=keys), teacher, gold_digests)


def _choose(recipe: Recipe, gold: Gold, classes: int) -> EncoderChoice:
    """Start from the fastest encoder for the language, and try slower ones for as long as they may win."""
    texts, workload = _texts_and_workload(recipe, gold)
    candidates, language = recipe.model.candidates, foreign_language(texts)
    first, *others = candidates.multilingual if language else candidates.english
    reasons = [f"Much of the text is in the language `{language}`." if language else "The text is English."]
    rows, targets = _rows_to_score(recipe, gold.training_records)
    teacher = recipe.method.teacher_keys if recipe.method.iterations else None
    # Labels that are paid for are worth the best encoder. Class names are no better under a larger one.
    takes_largest = bool(not rows and teacher and teacher.llm and not recipe.task_info.finds_spans)
    if not rows and not takes_largest:
        others = []

    @functools.cache
    def score_of(name: str) -> float:
        scores[name] = frozen_score(_embed(name, rows), targets)
        return scores[name]

    scores: dict[str, float] = {}
    first_width, operations = size_of(first)
    best, width, floors = first, first_width, lowered_floors(recipe, workload, operations)[0]
    for name in others:
        try:
            own_width, operations = size_of(name)
            own_floors, fits = lowered_floors(recipe, workload, operations)
            if not fits or (takes_largest and own_floors):
                reasons.append(f"{name} would cost more than model.candidates.max_teraflops.")
                break
            to_beat = score_of(best) + _MIN_GAIN * (1 if own_floors == floors else 2) if rows else 0
            if to_beat >= 1 or (rows and score_of(name) < score_of(best)):
                break
        except ConfigError as error:
            _pass_over(name, error)
            break
        if takes_largest or score_of(name) >= to_beat:
            best, width, floors = name, own_width, own_floors
    if len(scores) > 1:
        listed = ", ".join(f"{name.rpartition('/')[2]} {100 * score:.0f}%" for name, score in scores.items())
        reasons.insert(
            1, f"Frozen and cross-validated, the share of the gold's variance explained is: {listed}."
        )
        if best != max(scores, key=scores.__getitem__):
            reasons.insert(2, "A slower encoder has to win by more.")
    elif takes_largest and best != first:
        reasons.insert(1, "With no gold to compare them on, the largest affordable encoder is taken.")
    choice = EncoderChoice(best, " ".join(reasons), _key(recipe, gold), first_width / width, floors)
    if language or classes < _MIN_CLASSES_FOR_GRAPH or not recipe.task_info.labels_texts:
        return choice
    return replace(choice, graph_encoder=_graph_encoder(choice.applied_to(recipe), workload))


def _graph_encoder(recipe: Recipe, workload: Workload) -> str | None:
    """Return the candidate for the graph of neighbours, if the recipe has students and can afford it."""
    if not (name := recipe.model.candidates.graph) or not (recipe.data.pool and recipe.method.iterations):
        return None
    try:
        return name if affords_graph(recipe, workload, name) else None
    except ConfigError as error:
        _pass_over(name, error)
        return None


def _pass_over(name: str, error: ConfigError) -> None:
    progress.warn(f"{name} is passed over. {str(error).splitlines()[0]}")


def _texts_and_workload(recipe: Recipe, gold: Gold) -> tuple[list[str], Workload]:
    """Return some units of the gold, or else of the pool, and the size of the run."""
    data, records, pool_units = recipe.data, gold.training_records, 0
    if data.pool and (not records or (recipe.method.iterations and recipe.model.candidates.max_teraflops)):
        sample, _, scale = sampling.sample(discovery.parts(data.pool), data.pool)
        records, pool_units = records or sample, round(scale * len(sample))
    texts = _some_units(records or gold.scored_records, recipe)
    return texts, Workload.of(recipe, texts, len(gold.training_records), pool_units)


def _some_units(records: Sequence[Record], recipe: Recipe) -> list[str]:
    spread = records[:: max(1, len(records) // _SAMPLE_UNITS)]
    return [
        record.text[start:end]
        for record in spread
        for start, end in islice(units(record.text, recipe.data.unit, record.lang), 2)
    ]


def _rows_to_score(recipe: Recipe, gold: Sequence[Record]) -> tuple[list[str], np.ndarray]:
    """Return distinct texts and their targets (rows, columns), or no texts if the gold cannot tell."""
    task = recipe.task_info
    # A copy of a row would give its label away.
    distinct = {record.text[:_CHARACTERS_OF_A_ROW]: record for record in gold} if task.has_baseline else {}
    texts = sorted(distinct, key=lambda text: stable_hash(text, 0, "encoder"))[:_MAX_ROWS_SCORED]
    texts = texts[: np.searchsorted(np.cumsum([len(text) for text in texts]), _MAX_CHARACTERS_SCORED)]
    records = [distinct[text] for text in texts]
    labels = sorted({label for record in records for label in record.classes})
    targets = np.array([[label in record.classes for label in labels] for record in records], float)
    if task.scores_texts:
        targets = metrics.scores_of(records)[:, None]
    can_tell = len(texts) >= _MIN_ROWS_SCORED and targets.var(0).any()
    return texts if can_tell else [], targets


def _embed(name: str, texts: Sequence[str]) -> np.ndarray:
    from propray.models.embedder import Embedder
    from propray.nn.encoders import hub_commit
    from propray.nn.precision import release_device_memory

    vectors = Embedder(name, hub_commit(name, None), max_tokens=_TOKENS_SCORED).embed(pa.array(texts))
    release_device_memory()
    return vectors
