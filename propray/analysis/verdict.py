"""Measures each student's gain over gold-only training, and draws a conclusion from the best student.

Every student of every setting is a candidate. It is paired with its teacher or its control by seed and by
document. A jackknife over documents and a two-way analysis of variance give the variance that comes from
seeds, from documents and from both. The interval is Student's t with Satterthwaite's degrees of freedom.
Šidák's correction widens it until the chance of a false gain in any candidate is at most 5%, which allows for
picking the best, even on test if there is no dev set. `intervals` has the arithmetic, and
tests/analysis/test_verdict.py counts the false and the missed gains in simulated sweeps.
"""

from dataclasses import dataclass

from propray import metrics
from propray.analysis.baselines import baselines_of
from propray.analysis.intervals import CONFIDENCE, MIN_DOCUMENTS, MIN_SEEDS, Spread, contributions, spread
from propray.analysis.study import Arm, Study, paired_counts
from propray.results.result import has_collapsed

_WITHOUT_SCORES = (
    "Cannot tell how good the models are, or whether silver helps: no gold was held out. "
    "Name other labelled rows as data.test, or audit a model's output with `propray audit draw`."
)


@dataclass(frozen=True)
class Gain:
    """How much better one arm's mean score is than a baseline's, with its uncertainty."""

    subject: Arm
    against: Arm
    """The baseline. A student's is its teacher or its control, whichever did better."""
    mean: float
    spread: Spread | None
    """The variances of the gain, or None if there are too few seeds or documents."""
    margin: float = 0

    @property
    def rival(self) -> str:
        return self.against.role if self.subject.role == "student" else "first"

    @property
    def low(self) -> float | None:
        return self.mean - self.margin if self.spread else None

    @property
    def high(self) -> float | None:
        return self.mean + self.margin if self.spread else None


@dataclass(frozen=True)
class Verdict:
    answer: str
    """The conclusion about the silver: `helps`, `hurts` or `cannot tell`."""
    sentence: str
    gain: Gain | None = None


def gains_of(study: Study) -> dict[Arm, Gain]:
    """Return each student's gain over its teacher or its control, whichever did better on that split."""
    students = [arm for arm in study.arms if arm.role == "student" and study.is_scored]
    rivals = {arm: max(arm.rivals, key=lambda rival: rival.merit(study.split)) for arm in students}
    return _gains(study, rivals, MIN_SEEDS)


def contrasts_of(study: Study) -> dict[Arm, Gain]:
    """Compare every other teacher and ensemble with the first one.

    If there are too few seeds, the interval covers only the sampling of documents.
    """
    arms = [arm for arm in study.arms if arm.role in ("teacher", "ensemble") and study.is_scored]
    same_metric = [arm for arm in arms[1:] if arm.metric == study.metric]
    return _gains(study, dict.fromkeys(same_metric, arms[0]), 1) if same_metric else {}


def _gains(study: Study, rivals: dict[Arm, Arm], min_seeds: int) -> dict[Arm, Gain]:
    gains = {}
    for arm, against in rivals.items():
        terms = list(map(contributions, paired_counts([arm, against], study.split)))
        has_enough = terms and len(terms[0]) >= min_seeds and terms[0].shape[1] >= MIN_DOCUMENTS
        gain_spread = spread(terms[0] - terms[1]) if has_enough else None
        mean = arm.merit(study.split) - against.merit(study.split)
        gains[arm] = Gain(
            arm, against, mean, gain_spread, gain_spread.margin(len(rivals)) if gain_spread else 0
        )
    return gains


def verdict_of(study: Study, gains: dict[Arm, Gain]) -> Verdict:
    """Decide whether the silver helps, from the gain of the student that did best on the picking split.

    A student whose gain has an interval is preferred to any whose gain has none.
    """
    if not study.is_scored:
        return Verdict("cannot tell", " ".join([_WITHOUT_SCORES, *study_caveats(study)]))
    picking = study.picking_split
    if not gains:
        reason = "no cell has a student" if study.cells else "no cell finished"
        if any(not cell.pool["selection"]["units"] for cell in study.cells if cell.pool.get("selection")):
            reason = "nothing in the pool is on-task, so no student was trained"
        sentences = [f"Cannot tell whether silver helps: {reason}."]
        if len(study.arms) > 1:
            best = max(study.arms, key=lambda arm: arm.merit(picking))
            sentences.append(f"The best on {picking} is {best.label}.")
        return Verdict("cannot tell", " ".join([*sentences, *study_caveats(study)]))
    gain = max(gains.values(), key=lambda gain: (gain.spread is not None, gain.subject.merit(picking)))
    student, seeds = gain.subject, gain.subject.seeds
    who = f"the best student on {picking} ({student.label})" if len(gains) > 1 else "the student"
    better, worse = ("above", "below") if metrics.sign(study.metric) > 0 else ("better than", "worse than")
    direction = better if gain.mean >= 0 else worse
    finding = f"{who} scores {_amount(study.metric, abs(gain.mean))} {direction} the "
    is_described = gain.against.needs_no_gold
    finding += f"{'' if is_described else 'gold-only '}{gain.against.role} on {study.split}"
    if gain.spread is None or gain.low is None or gain.high is None:
        why = (
            f"{'one seed' if seeds == 1 else 'two seeds'} cannot show how much of that is luck. "
            f"Sweep {MIN_SEEDS} or more, with --grid seed=0,1,2"
            if seeds < MIN_SEEDS
            else f"fewer than {MIN_DOCUMENTS} documents cannot show how much of that is luck. Score more"
        )
        answer, sentence = "cannot tell", f"Cannot tell whether the silver helps: {finding}, but {why}."
    else:
        low, high = (metrics.shown(study.metric, bound, "+") for bound in (gain.low, gain.high))
        finding += f" ({CONFIDENCE:.0%} interval {low} to {high}, {seeds} seeds)"
        gold_alone = "the teacher" if is_described else f"gold alone ({gain.against.label})"
        if gain.low > 0:
            answer, sentence = "helps", f"The silver helps: {finding}. Use {student.label}."
        elif gain.high < 0:
            answer, sentence = "hurts", f"The silver hurts: {finding}. Use {gold_alone}."
        else:
            bottleneck = (
                "seeds" if (gain.spread.seeds or 0) >= gain.spread.documents else f"{study.split} documents"
            )
            answer = "cannot tell"
            advice = "More" if is_described else f"Use {gold_alone}, which costs less; more"
            sentence = (
                f"Cannot tell whether the silver helps: {finding}. "
                f"{advice} {bottleneck} would narrow the interval most."
            )
    return Verdict(answer, " ".join([sentence, *_gain_caveats(study, gain), *study_caveats(study)]), gain)


def _amount(metric: str, value: float) -> str:
    unit = " points" if metrics.in_points(metric) else ""
    return f"{metrics.shown(metric, value)} {metrics.title(metric)}{unit}"


def _gain_caveats(study: Study, gain: Gain) -> list[str]:
    caveats = []
    has_gold = gain.subject.members[0].entry["training"]["drawn"]["gold"]
    if len(gain.subject.rivals) < 2 and has_gold:
        caveats.append("No control was trained, so a gain may come from longer training alone.")
    gold_alone = [arm for arm in study.arms if arm.role in ("teacher", "control")]
    picking = study.picking_split
    best = max(gold_alone, key=lambda arm: arm.merit(picking))
    if best.merit(picking) > max(arm.merit(picking) for arm in (gain.subject, *gain.subject.rivals)):
        who = "A teacher" if best.needs_no_gold else "Gold alone"
        caveats.append(f"{who} did better than either on {picking} in another setting ({best.label}).")
    return caveats


def study_caveats(study: Study) -> list[str]:
    caveats = []
    if study.arms and study.is_scored:
        sign, split = metrics.sign(study.metric), study.split
        baselines = [
            sign * baseline[split] for baseline in baselines_of(study) if baseline[split] is not None
        ]
        if baselines and max(baselines) > max(arm.merit(split) for arm in study.arms):
            score = metrics.shown(study.metric, sign * max(baselines))
            caveats.append(f"No model reaches the frozen baseline's {score} on {split}.")
    if collapsed := [arm for arm in study.arms if any(has_collapsed(one.entry) for one in arm.members)]:
        caveats.append(f"Classes vanished from the silver of {collapsed[0].label}.")
    if any(cell.transductive for cell in study.cells):
        caveats.append("The scores are transductive: test text, without its labels, was allowed in the pool.")
    if study.dev_selected:
        caveats.append("The scores are dev-selected: the same documents picked the models.")
    if study.failures:
        cells = len(study.failures) + len(study.cells)
        caveats.append(f"{len(study.failures)} of {cells} cells failed and are left out.")
    return caveats
