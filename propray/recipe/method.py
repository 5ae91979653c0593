"""Defines the recipe keys under `method`."""

from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from propray.recipe.cascade import CascadeKeys
from propray.recipe.hashing import UnhashedAt
from propray.recipe.teacher import Teacher
from propray.recipe.values import Auto, Language, Listed, Name, Ratio, Section, Size, Text


class Override(Section):
    """Changes to the keys of `model` and `train` for some iterations, a round or a phase."""

    model: dict[str, Any] = {}
    """The keys of `model` that take other values here, such as `{encoder: NAME}`."""
    train: dict[str, Any] = {}
    """The keys of `train` that take other values here, such as `{lr: 1e-5}`."""


class Round(Override):
    """One round of `co_training`, which trains one student."""

    languages: Annotated[list[Language], Listed] = []
    """The languages that this round's student trains on and predicts. An empty list means all languages."""
    weight: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The weight of this round's student in the running prediction, which becomes `(1 - weight) * running +
    weight * student`.
    """


class Phase(Override):
    """One phase of `staged`. It continues the model of the latest earlier phase without `each_language`."""

    gold: Literal["train", "in_language"] = "in_language"
    """The gold that this phase trains on: `data.train` or `data.in_language`."""
    languages: Annotated[list[Language], Listed] = []
    """The languages that this phase's model predicts in the final, combined model."""
    each_language: bool = False
    """Whether to train a separate model for each of the phase's `languages`, on that language alone."""
    default: bool = False
    """Whether this phase's model predicts the rows that have no language, or one that no phase lists. If no
    phase sets this, the last phase without `each_language` predicts them.
    """


class Method(Section):
    """The training method and its settings."""

    name: Literal["self_training", "ensemble", "co_training", "staged", "from_examples"] = "self_training"
    """`self_training` trains a teacher and then its students, and `ensemble` averages variants. `co_training`
    and `staged` classify texts across languages. `from_examples` learns one class from its examples."""
    iterations: NonNegativeInt = 1
    """The number of students. 0 trains on gold alone, and is the default of `ensemble` and `staged`. That of
    `co_training` is its number of rounds. Raise it only if the first student gains."""
    teacher: str | Teacher | None = None
    """The first teacher, if none is to be trained: a propray model, a transformers classifier's Hub name or
    folder, or the keys that are listed below."""
    teacher_labels: dict[Text, Text | None] = {}
    """A mapping from the labels of `method.teacher` to the gold's labels, for those whose names differ. Map a
    label to null to drop it.
    """
    trust_remote_code: bool = False
    """Whether to run the Python code that comes with `method.teacher`. Turn it on only for a model whose code
    you have read or whose author you trust.
    """
    without_pool: Literal["refuse", "teacher"] = "refuse"
    """Whether a run with students but no `data.pool` should `refuse` to start, or train only the
    `teacher`."""
    select: Annotated[Literal["auto", "all"], UnhashedAt("all")] = "auto"
    """`auto` takes silver only from units that are like the gold or the class names. Set `all` if the student
    is to learn other text, such as another language."""
    silver_size: Size = "4x"
    """The number of pool units that each iteration labels: a number, a multiple of the gold such as `4x`, or
    `all`."""
    min_silver: Annotated[NonNegativeInt, UnhashedAt(0)] = 0
    """The fewest units that a `method.silver_size` such as `4x` may come to. Set 0 for the exact multiple."""
    search_rounds: Annotated[NonNegativeInt, UnhashedAt(0)] = 0
    """The number of times that an n-gram student searches the pool for a tenth more silver. Raise it for a
    very rare class."""
    search_size: Annotated[PositiveInt, UnhashedAt(500_000)] = 500_000
    """The number of pool units that `method.search_rounds` scan. Raise it if they hold fewer than some
    hundred units of the class that you want.
    """
    ratio: Ratio | list[Ratio] = "1:2"
    """The ratio gold:silver among a student's examples, or a list with one for each iteration. `natural`
    follows their sizes. Raise the gold's part if students score below their teacher."""
    upsample: PositiveInt = 1
    """The number of times that each silver example is counted when working out the `natural` ratio and a
    student's number of steps. Raise it if the silver is small beside the gold.
    """
    labels: Literal["soft", "hard"] = "soft"
    """Whether students learn the teacher's probabilities (`soft`) or its predicted labels (`hard`). Use
    `hard` if the teacher's probabilities mean little.
    """
    temperature: Annotated[PositiveFloat, UnhashedAt(1.0)] = 1.0
    """The temperature of the soft labels. Below 1 it sharpens them, which lets a student become surer than
    its teacher. Move it back towards 1 if rare classes vanish from the silver.
    """
    relabel: Annotated[NonNegativeInt, UnhashedAt(0)] = 0
    """The number of times that a student labels its soft silver again while it trains, which helps most with
    little gold. The student must start from its teacher or learn from terms. Multi-label gold is relabelled
    only if `model.threshold` or `train.class_weights` is set."""
    neighbours: Annotated[Auto | Annotated[int, Field(ge=0, le=100)], UnhashedAt(0)] = 0
    """The number of nearest rows among which a text classifier's soft labels spread. `auto` is up to 5, or 0
    for multi-label gold and where labels do not follow the embeddings."""
    graph_encoder: Annotated[str | None, UnhashedAt(None)] = None
    """A larger encoder that helps to find those neighbours, of which `auto` then takes up to 10. It stays
    frozen and embeds the silver once, so the student tags as fast as without it."""
    balance: Annotated[
        Literal["none", "auto", "uniform", "gold"] | dict[Text, PositiveFloat], UnhashedAt("none")
    ] = "none"
    """The class shares to which a text classifier's soft labels are rescaled: `none`, `uniform`, the
    `gold`'s, or a mapping such as `{spam: 1, ham: 9}`. Wrong shares do much harm. `auto` moves towards the
    gold's if the pool fits them."""
    min_confidence: Annotated[float, Field(ge=0, le=1)] = 0
    """The confidence that the teacher must reach for a row to be learned, and a tagger on each of its words.
    Rare classes are dropped first."""
    student_steps: Literal["auto", "same"] | PositiveInt = "auto"
    """Each student's number of steps. `same` follows `train.steps` or `train.epochs`, and `auto` adds enough
    to read the silver once. An override of the steps or epochs takes precedence."""
    warm_start: Auto | bool = False
    """Whether a student starts from its teacher's weights, which suits short trainings. `auto` is true in
    self-training, if the run makes that teacher with the same encoder and head."""
    keep: Literal["best", "last"] = "best"
    """The run's result: the `best` model on dev, which may be the teacher, or the `last` student, as
    distillation needs."""
    control: Auto | bool = "auto"
    """Whether each student gets a control, which trains as long on gold alone. In `co_training` it continues
    from the teacher. `auto` is true only in a sweep."""
    overrides: dict[PositiveInt, Override] = {}
    """The keys of `model` and `train` that change from an iteration on, such as `{2: {train: {dropout: 0}}}`.
    The first student is iteration 1."""
    variants: dict[Name, dict[str, Any]] = {}
    """The members of an `ensemble`. Each name maps to the dotted keys that differ for that member, which must
    be `seed` or lie under `model`, `train` or `method`.
    """
    rounds: list[Round] = []
    """The rounds of `co_training`, each of which trains one student. The list repeats if `method.iterations`
    is larger than its length.
    """
    translated_rows: PositiveInt | None = None
    """The number of rows of `data.train` that each round of `co_training` samples, so that translated gold
    does not drown the silver. When unset, all are used."""
    parts: PositiveInt = 1
    """The number of parts into which `staged` cuts `data.train`, each with one translation of each document.
    Every part goes through all the phases, and their predictions are averaged."""
    phases: list[Phase] = []
    """The phases of `staged` fine-tuning, in the order in which they are trained."""
    nudge: Literal["fit"] | NonNegativeFloat = 0.0
    """How much further `co_training` moves each `ranking_score` in the direction that the rounds moved it,
    which changes only `auc`. `fit` picks it on dev."""
    multipliers: Literal["fit"] | dict[Language, PositiveFloat] = {}
    """A factor for each language's `ranking_score`, to bring them to one scale. `fit` picks them on dev.
    `self_training` does not take this key."""

    cascade: Annotated[CascadeKeys, UnhashedAt(CascadeKeys())] = CascadeKeys()

    @field_validator("teacher", mode="before")
    @classmethod
    def _validate_teacher_keys(cls, value: Any) -> Any:
        """Validate a section by itself, so that a mistake in it is not also reported as a bad string."""
        return Teacher.model_validate(value) if isinstance(value, dict) else value

    @property
    def teacher_keys(self) -> Teacher | None:
        """The keys of a teacher that is made from class names or terms, if it is one."""
        return self.teacher if isinstance(self.teacher, Teacher) else None

    @property
    def teacher_name(self) -> str | None:
        """The name or folder of an existing model, if that is the teacher."""
        return self.teacher if isinstance(self.teacher, str) else None

    @model_validator(mode="before")
    @classmethod
    def _default_iterations(cls, value: Any) -> Any:
        name = value.get("name") if isinstance(value, dict) else None
        if name == "co_training" and isinstance(value.get("rounds"), list):
            return {"iterations": len(value["rounds"]), **value}
        return {"iterations": 0, **value} if name in ("ensemble", "staged") else value

    @model_validator(mode="after")
    def _check_keys_suit_method(self) -> Self:
        required_keys = {"ensemble": "variants", "co_training": "rounds", "staged": "phases"}
        for name, key in required_keys.items():
            if bool(getattr(self, key)) != (self.name == name):
                raise ValueError(f"name {name} and method.{key} go together, so set both or neither")
        if self.nudge and self.name != "co_training":
            raise ValueError("nudge follows the rounds of co_training, so remove it")
        if self.multipliers and self.name == "self_training":
            raise ValueError("multipliers are for the methods that combine models, so remove them")
        if self.name in ("co_training", "staged") and (self.warm_start is True or self.overrides):
            raise ValueError(
                f"{self.name} takes changes in its {required_keys[self.name]}, and no warm_start"
            )
        if self.name == "from_examples" and (self.iterations != 1 or self.teacher or self.overrides):
            raise ValueError("from_examples trains one model, so remove teacher, iterations and overrides")
        if self.name == "staged" and (self.iterations or self.teacher):
            raise ValueError("staged has no teacher or iterations, so remove them")
        return self

    @model_validator(mode="after")
    def _check_language_routing(self) -> Self:
        routed = [language for phase in self.phases for language in phase.languages]
        if repeated := [language for language in routed if routed.count(language) > 1]:
            raise ValueError(
                f"{repeated[0]} is under the languages of two phases, and only one can predict it"
            )
        if sum(phase.default for phase in self.phases) > 1:
            raise ValueError("only one of the phases can be the default")
        for number, phase in enumerate(self.phases):
            if phase.each_language and (phase.default or not phase.languages or not number):
                raise ValueError("a phase with each_language lists languages, and is not first or default")
        return self

    @property
    def fresh_passes(self) -> int:
        """The number of iterations that tag pool rows which no earlier iteration tagged."""
        return min(1, self.iterations) if self.name == "co_training" else self.iterations

    def round_at(self, iteration: int) -> Round:
        """Return the round of this iteration, counted from 1. The rounds repeat when they run out."""
        return self.rounds[(iteration - 1) % len(self.rounds)]

    @model_validator(mode="after")
    def _check_ratio_count(self) -> Self:
        if isinstance(self.ratio, list) and len(self.ratio) < self.iterations:
            raise ValueError(f"ratio lists {len(self.ratio)} values for {self.iterations} iterations")
        return self

    def ratio_at(self, iteration: int) -> str:
        return self.ratio[iteration - 1] if isinstance(self.ratio, list) else self.ratio

    def gold_share(self, iteration: int, gold: int, silver: int) -> Fraction:
        """Return the share of gold among the examples drawn, from the numbers of gold and silver examples."""
        ratio = self.ratio_at(iteration)
        if not gold or ratio == "natural":
            return Fraction(gold, max(1, gold + silver * self.upsample))
        gold_part, silver_part = map(Fraction, ratio.split(":"))
        return gold_part / (gold_part + silver_part)

    def changes_at(self, iteration: int) -> list[Override]:
        """Return the overrides of this iteration, round or phase, in the order in which they apply."""
        changes = [override for first, override in sorted(self.overrides.items()) if first <= iteration]
        if self.rounds and iteration:
            changes.append(self.round_at(iteration))
        return [*changes, *self.phases[iteration : iteration + 1]]

    def silver_rows(self, gold_units: int) -> int | None:
        """Return the number of pool units that one iteration tags, or None for all of them."""
        size = self.silver_size
        if isinstance(size, str):
            return None if size == "all" else max(1, self.min_silver, round(float(size[:-1]) * gold_units))
        return size
