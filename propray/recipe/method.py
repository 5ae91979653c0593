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
    """How models are trained and combined. `self_training` trains a teacher and then students on its silver,
    and suits most uses. `ensemble` averages several variants. `co_training` and `staged` are for text
    classification across languages. `from_examples` learns one class from its examples and the pool.
    """
    iterations: NonNegativeInt = 1
    """The number of students to train after the teacher. 0 trains on gold alone and needs no pool. The
    default is the number of rounds for `co_training`, and 0 for `ensemble` and `staged`. Raise it only if a
    sweep shows that the first student gains.
    """
    teacher: str | Teacher | None = None
    """The first teacher, if none is to be trained. It is a propray model, the Hub name or folder of a Hugging
    Face token classifier, sequence classifier or regression model, or the keys of a teacher that needs no
    gold, which are listed below. Set it to distil a model that you have, or to start without labels.
    """
    teacher_labels: dict[Text, Text | None] = {}
    """A mapping from the labels of `method.teacher` to the gold's labels, for those whose names differ. Map a
    label to null to drop it.
    """
    trust_remote_code: bool = False
    """Whether to run the Python code that comes with `method.teacher`. Turn it on only for a model whose code
    you have read or whose author you trust.
    """
    without_pool: Literal["refuse", "teacher"] = "refuse"
    """What a run does when it has students to train but `data.pool` is unset: `refuse` stops with an error,
    and `teacher` trains only the teacher. Use `teacher` in a recipe that should work with or without a pool.
    """
    select: Annotated[Literal["auto", "all"], UnhashedAt("all")] = "auto"
    """The units of the pool that may become silver. `auto` keeps those that are like the gold, or like the
    class names, and reads as much of the corpus as it takes to find enough. Set it to `all` if the student is
    meant to learn text of another kind than the gold, such as another language.
    """
    silver_size: Size = "4x"
    """The number of pool units to tag in each iteration: a number, a multiple of the number of gold units
    such as `4x`, or `all`. The run's time grows with it, so sweep it to see whether more helps.
    """
    min_silver: Annotated[NonNegativeInt, UnhashedAt(0)] = 0
    """The fewest pool units that a `method.silver_size` such as `4x` may come to, so that little gold still
    gets a useful amount. A smaller pool is used whole. Set it to 0 for the exact multiple.
    """
    search_rounds: Annotated[NonNegativeInt, UnhashedAt(0)] = 0
    """The number of times that an n-gram student scans the pool for more silver. Each time, the teacher
    labels a tenth more: the likeliest units of the rare classes, and the least certain. Raise it for a very
    rare class.
    """
    search_size: Annotated[PositiveInt, UnhashedAt(500_000)] = 500_000
    """The number of pool units that `method.search_rounds` scan. Raise it if they hold fewer than some
    hundred units of the class that you want.
    """
    ratio: Ratio | list[Ratio] = "1:2"
    """The ratio gold:silver among the examples that a student trains on. `natural` draws them in proportion
    to the sizes of the gold and the silver. A list gives one ratio per iteration. Raise the gold's part if
    students score below their teacher.
    """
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
    """The number of times that a student labels its soft silver again while it trains, at even intervals. It
    applies only to students that start from their teachers, and to a tagger that learns from a term list,
    whose matches stay. It helps most when there is little gold. A student of multi-label gold keeps its
    teacher's labels, unless `model.threshold` or `train.class_weights` is set.
    """
    neighbours: Annotated[Auto | Annotated[int, Field(ge=0, le=100)], UnhashedAt(0)] = 0
    """The number of nearest rows to which each row is linked, so that a text classifier's soft labels and its
    gold can spread along the links. Nearness is by the student's own embeddings. `auto` is up to 5 while the
    labels follow the embeddings, and otherwise 0, as it is for multi-label gold. Set it to 0 if texts on the
    same topic often have different labels.
    """
    balance: Annotated[
        Literal["none", "auto", "uniform", "gold"] | dict[Text, PositiveFloat], UnhashedAt("none")
    ] = "none"
    """The class shares to which a text classifier's soft labels are rescaled: `uniform`, those of the `gold`,
    or a mapping such as `{spam: 1, ham: 9}`. Wrong shares do much harm, so name them only if you know those
    of the pool. `auto` moves towards the gold's shares while the pool's clusters fit them.
    """
    min_confidence: Annotated[float, Field(ge=0, le=1)] = 0
    """Students train only on silver for which the teacher's confidence is at least this. A tagger must reach
    it on every word of a row for the row to be kept. Raise it if the teacher is often unsure and wrong, but
    note that rare classes are dropped first.
    """
    student_steps: Literal["auto", "same"] | PositiveInt = "auto"
    """The number of optimiser steps for each student. `same` follows `train.steps` or `train.epochs`, and
    `auto` raises that number if more steps are needed to read the silver once. An override that sets the
    steps or epochs takes precedence. Give a number to limit the cost of a large silver set.
    """
    warm_start: Auto | bool = False
    """Whether each student starts from its teacher's weights instead of the pretrained encoder's. `auto` is
    true in self-training, if the run makes that teacher from the same encoder and with the same head. Turn it
    on for short trainings, in which a student could not catch up with its teacher.
    """
    keep: Literal["best", "last"] = "best"
    """The model that becomes the run's result: `best` is the one with the best dev score, which may be the
    teacher, and `last` is the last student, as distillation needs.
    """
    control: Auto | bool = "auto"
    """Whether to train a control for each student: a model that trains on gold alone for as many steps. In
    `co_training` it continues from the teacher. `auto` is true only in a sweep. Turn it on to tell a gain
    from the silver apart from a gain from longer training.
    """
    overrides: dict[PositiveInt, Override] = {}
    """A mapping from an iteration's number to keys of `model` and `train` that change from that iteration on,
    such as `{2: {train: {dropout: 0}}}`. The first student is iteration 1. Use it to give the students
    another encoder, or more noise.
    """
    variants: dict[Name, dict[str, Any]] = {}
    """The members of an `ensemble`. Each name maps to the dotted keys that differ for that member, which must
    be `seed` or lie under `model`, `train` or `method`.
    """
    rounds: list[Round] = []
    """The rounds of `co_training`, each of which trains one student. The list repeats if `method.iterations`
    is larger than its length.
    """
    translated_rows: PositiveInt | None = None
    """The number of rows of `data.train` that each `co_training` student trains on, sampled anew in each
    round. When unset, students use all the rows. Set it so that much translated gold does not drown the
    silver.
    """
    parts: PositiveInt = 1
    """The number of parts into which `staged` cuts `data.train`. Each part holds one translation of each
    document and goes through all the phases, and the parts' predictions are averaged. Set it to the number of
    translations of each document to use them all.
    """
    phases: list[Phase] = []
    """The phases of `staged` fine-tuning, in the order in which they are trained."""
    nudge: Literal["fit"] | NonNegativeFloat = 0.0
    """How far `co_training` moves each `ranking_score` further in the direction in which the rounds changed
    it. 0 turns this off, and `fit` picks the value on dev. It changes only the ranking, so use it when the
    metric is `auc`.
    """
    multipliers: Literal["fit"] | dict[Language, PositiveFloat] = {}
    """A factor for each language, by which the `ranking_score` of its rows is multiplied. `fit` picks the
    factors on dev. The method `self_training` does not take this key. Use it if the languages' scores are not
    on one scale and all rows are ranked together.
    """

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
        """Return the overrides that hold in this iteration, round or phase, in the order in which
        they apply.
        """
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
