"""The keys under `method`."""

from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from propray.recipe.values import Auto, Language, Listed, Name, Ratio, Section, Size, Text


class Override(Section):
    """Keys of `model` and `train` that change."""

    model: dict[str, Any] = {}
    """Keys of `model` that differ here."""
    train: dict[str, Any] = {}
    """The same for `train`."""


class Round(Override):
    """One student of `co_training`."""

    languages: Annotated[list[Language], Listed] = []
    """What it learns from and predicts. Empty means all."""
    weight: Annotated[float, Field(gt=0, le=1)] = 0.5
    """Its share of the new running prediction."""


class Phase(Override):
    """One phase of `staged`, which continues the model of the last phase without `each_language`."""

    gold: Literal["train", "in_language"] = "in_language"
    """What it learns from."""
    languages: Annotated[list[Language], Listed] = []
    """Those that it predicts."""
    each_language: bool = False
    """Train a model for each of them, on that language alone."""
    default: bool = False
    """It predicts rows of any other language, or of none. Unset, the last shared phase does."""


class Method(Section):
    name: Literal["self_training", "ensemble", "co_training", "staged"] = "self_training"
    """How models are trained and combined."""
    iterations: NonNegativeInt = 1
    """Students to train. 0 trains on gold alone and needs no pool. In `co_training`, one per round."""
    teacher: str | None = None
    """A classifier's hub name or folder, or a propray model, to use as the first teacher."""
    teacher_labels: dict[Text, Text | None] = {}
    """The gold's name for each of that teacher's labels that has another, or null to drop one."""
    trust_remote_code: bool = False
    """Run the Python code that comes with that teacher."""
    without_pool: Literal["refuse", "teacher"] = "refuse"
    """What a run does when `data.pool` is unset: stop, or train the teacher alone."""
    silver_size: Size = "4x"
    """Pool units tagged per iteration: a number, a multiple of the gold's units, or `all`."""
    ratio: Ratio | list[Ratio] = "1:2"
    """gold:silver among the examples drawn, `natural` for the sources' own sizes, or one per iteration."""
    upsample: PositiveInt = 1
    """How many times each silver example counts, towards `natural` and towards a student's length."""
    labels: Literal["soft", "hard"] = "soft"
    """Students learn the teacher's probabilities, or its decisions."""
    min_confidence: Annotated[float, Field(ge=0, le=1)] = 0
    """Keep only the silver of which the teacher is this sure; for a tagger, of every word in the row."""
    student_steps: Literal["auto", "same"] | PositiveInt = "auto"
    """`auto` reads the silver once and is never shorter than `train` says; `same` is what `train` says."""
    warm_start: bool = False
    """Start each student from its teacher, not from pretrained weights."""
    keep: Literal["best", "last"] = "best"
    """The result: the model that did best on dev, or the last student, as in distillation."""
    control: Auto | bool = "auto"
    """Beside each student, train on gold alone for as many steps. `auto` is on in a sweep only."""
    overrides: dict[PositiveInt, Override] = {}
    """Changes that hold from the given iteration on."""
    variants: dict[Name, dict[str, Any]] = {}
    """The members of an `ensemble`: for each name, dotted keys under `model`, `train`, `method` or `seed`."""
    rounds: list[Round] = []
    """The students of `co_training`. The list repeats if `iterations` is larger."""
    translated_rows: PositiveInt | None = None
    """Each of those students learns from a new sample of this many rows of `data.train`."""
    parts: PositiveInt = 1
    """`staged` cuts `data.train` into this many parts with one version of each document, and averages."""
    phases: list[Phase] = []
    """Of `staged`."""
    nudge: Literal["fit"] | NonNegativeFloat = 0.0
    """How far `co_training` moves a score along its trend over the rounds. `fit` picks on dev."""
    multipliers: Literal["fit"] | dict[Language, PositiveFloat] = {}
    """Each language's scores are multiplied by its factor. `fit` picks them on dev."""

    @model_validator(mode="before")
    @classmethod
    def _count_students(cls, value: Any) -> Any:
        name = value.get("name") if isinstance(value, dict) else None
        if name == "co_training" and isinstance(value.get("rounds"), list):
            return {"iterations": len(value["rounds"]), **value}
        return {"iterations": 0, **value} if name in ("ensemble", "staged") else value

    @model_validator(mode="after")
    def _has_its_parts(self) -> Self:
        needs = {"ensemble": "variants", "co_training": "rounds", "staged": "phases"}
        for name, key in needs.items():
            if bool(getattr(self, key)) != (self.name == name):
                raise ValueError(f"name {name} and method.{key} go together, so set both or neither")
        if self.nudge and self.name != "co_training":
            raise ValueError("nudge follows the rounds of co_training, so remove it")
        if self.multipliers and self.name == "self_training":
            raise ValueError("multipliers are for the methods that combine models, so remove them")
        if self.name in ("co_training", "staged") and (self.warm_start or self.overrides):
            raise ValueError(f"{self.name} takes changes in its {needs[self.name]}, and no warm_start")
        if self.name == "staged" and (self.iterations or self.teacher):
            raise ValueError("staged has no teacher or iterations, so remove them")
        return self

    @model_validator(mode="after")
    def _routes_once(self) -> Self:
        routed = [language for phase in self.phases for language in phase.languages]
        if twice := [language for language in routed if routed.count(language) > 1]:
            raise ValueError(f"{twice[0]} is under the languages of two phases, and only one can predict it")
        if sum(phase.default for phase in self.phases) > 1:
            raise ValueError("only one of the phases can be the default")
        for number, phase in enumerate(self.phases):
            if phase.each_language and (phase.default or not phase.languages or not number):
                raise ValueError("a phase with each_language lists languages, and is not first or default")
        return self

    @property
    def fresh_passes(self) -> int:
        """How many iterations tag rows of the pool that no earlier one did."""
        return min(1, self.iterations) if self.name == "co_training" else self.iterations

    def round_at(self, iteration: int) -> Round:
        return self.rounds[(iteration - 1) % len(self.rounds)]

    @model_validator(mode="after")
    def _one_ratio_each(self) -> Self:
        if isinstance(self.ratio, list) and len(self.ratio) < self.iterations:
            raise ValueError(f"ratio lists {len(self.ratio)} values for {self.iterations} iterations")
        return self

    def ratio_at(self, iteration: int) -> str:
        return self.ratio[iteration - 1] if isinstance(self.ratio, list) else self.ratio

    def gold_share(self, iteration: int, gold: int, silver: int) -> Fraction:
        """The share of gold among the examples drawn, given the sizes of the two sources."""
        ratio = self.ratio_at(iteration)
        if not gold or ratio == "natural":
            return Fraction(gold, max(1, gold + silver * self.upsample))
        left, right = map(Fraction, ratio.split(":"))
        return left / (left + right)

    def changes_at(self, iteration: int) -> list[Override]:
        """Those that hold in this iteration, round or phase, in the order in which they apply."""
        changes = [override for first, override in sorted(self.overrides.items()) if first <= iteration]
        changes += [self.round_at(iteration)] if self.rounds and iteration else []
        return [*changes, *self.phases[iteration : iteration + 1]]

    def silver_rows(self, gold_units: int) -> int | None:
        """What an iteration asks of the pool. None is all of it."""
        size = self.silver_size
        if isinstance(size, str):
            return None if size == "all" else max(1, round(float(size[:-1]) * gold_units))
        return size
