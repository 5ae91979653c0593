"""Measures each student's gain over gold-only training, and draws a conclusion from the best on dev."""

from dataclasses import dataclass

from propray import metrics
from propray.analysis.intervals import CONFIDENCE, Spread, spread, spread_of_documents
from propray.analysis.study import Arm, Study, paired_counts

MIN_SEEDS = 3
MIN_DOCUMENTS = 5


@dataclass(frozen=True)
class Gain:
    """The difference between one arm's mean score and a baseline's, with its uncertainty."""

    subject: Arm
    against: Arm
    """The baseline. A student's is its teacher or its control, whichever did better on dev."""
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
    """Return each student's gain over its teacher or its control, whichever did better on dev."""
    students = [arm for arm in study.arms if arm.role == "student"]
    rivals = {arm: max(arm.rivals, key=lambda rival: rival.mean("dev")) for arm in students}
    return _gains(study, rivals, MIN_SEEDS)


def contrasts_of(study: Study) -> dict[Arm, Gain]:
    """Compare every other teacher and ensemble with the first one.

    If there are too few seeds, the interval covers only the sampling of documents.
    """
    arms = [arm for arm in study.arms if arm.role in ("teacher", "ensemble")]
    same_metric = [arm for arm in arms[1:] if arm.members[0].entry["dev"]["metric"] == study.metric]
    return _gains(study, dict.fromkeys(same_metric, arms[0]), 1) if same_metric else {}


def _gains(study: Study, rivals: dict[Arm, Arm], min_seeds: int) -> dict[Arm, Gain]:
    gains = {}
    for arm, against in rivals.items():
        counts = paired_counts(arm, against, study.split)
        gain_spread = None
        if counts and len(counts[0]) >= min_seeds and counts[0].shape[1] >= MIN_DOCUMENTS:
            gain_spread = spread(*counts) if len(counts[0]) >= MIN_SEEDS else spread_of_documents(*counts)
        mean = arm.mean(study.split) - against.mean(study.split)
        gains[arm] = Gain(
            arm, against, mean, gain_spread, gain_spread.margin(len(rivals)) if gain_spread else 0
        )
    return gains


def verdict_of(study: Study, gains: dict[Arm, Gain]) -> Verdict:
    """Decide whether the silver helps, from the gain of the student that did best on dev.

    A student whose gain has an interval is preferred to any whose gain has none.
    """
    if not gains:
        reason = "no cell has a student" if study.cells else "no cell finished"
        sentences = [f"Cannot tell whether silver helps: {reason}."]
        if len(study.arms) > 1:
            sentences.append(f"The best on dev is {max(study.arms, key=lambda arm: arm.mean('dev')).label}.")
        return Verdict("cannot tell", " ".join([*sentences, *_study_caveats(study)]))
    gain = max(gains.values(), key=lambda gain: (gain.spread is not None, gain.subject.mean("dev")))
    student, seeds = gain.subject, gain.subject.seeds
    who = f"the best student on dev ({student.label})" if len(gains) > 1 else "the student"
    direction = "above" if gain.mean >= 0 else "below"
    finding = f"{who} scores {abs(100 * gain.mean):.2f} {metrics.title(study.metric)} points {direction} the "
    finding += f"gold-only {gain.against.role} on {study.split}"
    if gain.spread is None or gain.low is None or gain.high is None:
        why = (
            f"{'one seed' if seeds == 1 else 'two seeds'} cannot show how much of that is luck. "
            f"Sweep {MIN_SEEDS} or more, with --grid seed=0,1,2"
            if seeds < MIN_SEEDS
            else f"fewer than {MIN_DOCUMENTS} documents cannot show how much of that is luck. Score more"
        )
        answer, sentence = "cannot tell", f"Cannot tell whether the silver helps: {finding}, but {why}."
    else:
        finding += (
            f" ({CONFIDENCE:.0%} interval {100 * gain.low:+.2f} to {100 * gain.high:+.2f}, {seeds} seeds)"
        )
        gold_alone = f"gold alone ({gain.against.label})"
        if gain.low > 0:
            answer, sentence = "helps", f"The silver helps: {finding}. Use {student.label}."
        elif gain.high < 0:
            answer, sentence = "hurts", f"The silver hurts: {finding}. Use {gold_alone}."
        else:
            bottleneck = (
                "seeds" if (gain.spread.seeds or 0) >= gain.spread.documents else f"{study.split} documents"
            )
            answer = "cannot tell"
            sentence = (
                f"Cannot tell whether the silver helps: {finding}. Use {gold_alone}, which costs less; "
                f"more {bottleneck} would narrow the interval most."
            )
    return Verdict(answer, " ".join([sentence, *_gain_caveats(study, gain), *_study_caveats(study)]), gain)


def _gain_caveats(study: Study, gain: Gain) -> list[str]:
    caveats = []
    if len(gain.subject.rivals) < 2:
        caveats.append("No control was trained, so a gain may come from longer training alone.")
    gold_alone = [arm for arm in study.arms if arm.role in ("teacher", "control")]
    best = max(gold_alone, key=lambda arm: arm.mean("dev"))
    if best.mean("dev") > max(gain.subject.mean("dev"), gain.against.mean("dev")):
        caveats.append(f"Gold alone did better than either on dev in another setting ({best.label}).")
    return caveats


def _study_caveats(study: Study) -> list[str]:
    caveats = []
    if any(cell.transductive for cell in study.cells):
        caveats.append("The scores are transductive: test text, without its labels, was allowed in the pool.")
    if study.dev_selected:
        caveats.append("The scores are dev-selected: the same documents picked the models.")
    if study.failures:
        cells = len(study.failures) + len(study.cells)
        caveats.append(f"{len(study.failures)} of {cells} cells failed and are left out.")
    return caveats
