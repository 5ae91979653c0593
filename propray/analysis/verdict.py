"""Each student's gain over gold alone, and what to conclude from the one that dev picks."""

from dataclasses import dataclass

from propray.analysis.intervals import CONFIDENCE, Spread, spread
from propray.analysis.study import Arm, Study

FEWEST_SEEDS = 3
FEWEST_DOCUMENTS = 5


@dataclass(frozen=True)
class Gain:
    student: Arm
    against: Arm
    """Of its teacher and its control, the better on dev."""
    mean: float
    spread: Spread | None
    """None where there are too few seeds or documents."""
    margin: float = 0

    @property
    def low(self) -> float | None:
        return self.mean - self.margin if self.spread else None

    @property
    def high(self) -> float | None:
        return self.mean + self.margin if self.spread else None


@dataclass(frozen=True)
class Verdict:
    answer: str
    """`helps`, `hurts` or `cannot tell`."""
    sentence: str
    gain: Gain | None = None


def gains_of(study: Study) -> dict[Arm, Gain]:
    students = [arm for arm in study.arms if arm.role == "student"]
    gains = {}
    for student in students:
        against = max(student.rivals, key=lambda arm: arm.mean("dev"))
        ours, theirs = student.counts(study.split), against.counts(study.split)
        enough = len(ours) >= FEWEST_SEEDS and ours.shape[1] >= FEWEST_DOCUMENTS
        own = spread(ours, theirs) if enough else None
        mean = student.mean(study.split) - against.mean(study.split)
        gains[student] = Gain(student, against, mean, own, own.margin(len(students)) if own else 0)
    return gains


def verdict_of(study: Study, gains: dict[Arm, Gain]) -> Verdict:
    if not gains:
        reason = "no cell has a student" if study.cells else "no cell finished"
        return Verdict("cannot tell", f"Cannot tell whether silver helps: {reason}.")
    gain = max(gains.values(), key=lambda gain: (gain.spread is not None, gain.student.mean("dev")))
    student, seeds = gain.student, len(gain.student.members)
    who = f"the best student on dev ({student.label})" if len(gains) > 1 else "the student"
    side = "above" if gain.mean >= 0 else "below"
    found = f"{who} scores {abs(100 * gain.mean):.2f} F1 points {side} the gold-only {gain.against.role}"
    found += f" on {study.split}"
    if gain.spread is None or gain.low is None or gain.high is None:
        why = (
            f"{'one seed' if seeds == 1 else 'two seeds'} cannot show how much of that is luck. "
            f"Sweep {FEWEST_SEEDS} or more, with --grid seed=0,1,2"
            if seeds < FEWEST_SEEDS
            else f"fewer than {FEWEST_DOCUMENTS} documents cannot show how much of that is luck. Score more"
        )
        answer, sentence = "cannot tell", f"Cannot tell whether the silver helps: {found}, but {why}."
    else:
        found += (
            f" ({CONFIDENCE:.0%} interval {100 * gain.low:+.2f} to {100 * gain.high:+.2f}, {seeds} seeds)"
        )
        gold_alone = f"gold alone ({gain.against.label})"
        if gain.low > 0:
            answer, sentence = "helps", f"The silver helps: {found}. Use {student.label}."
        elif gain.high < 0:
            answer, sentence = "hurts", f"The silver hurts: {found}. Use {gold_alone}."
        else:
            more = "seeds" if gain.spread.seeds >= gain.spread.documents else f"{study.split} documents"
            answer = "cannot tell"
            sentence = (
                f"Cannot tell whether the silver helps: {found}. Use {gold_alone}, which costs less; "
                f"more {more} would narrow the interval most."
            )
    return Verdict(answer, " ".join([sentence, *_caveats(study, gain)]), gain)


def _caveats(study: Study, gain: Gain) -> list[str]:
    caveats = []
    if len(gain.student.rivals) < 2:
        caveats.append("No control was trained, so a gain may come from longer training alone.")
    best = max((arm for arm in study.arms if arm.role != "student"), key=lambda arm: arm.mean("dev"))
    if best.mean("dev") > max(gain.student.mean("dev"), gain.against.mean("dev")):
        caveats.append(f"Gold alone did better than either on dev in another setting ({best.label}).")
    if study.dev_selected:
        caveats.append("The scores are dev-selected: the same documents picked the models.")
    if study.failures:
        cells = len(study.failures) + len(study.cells)
        caveats.append(f"{len(study.failures)} of {cells} cells failed and are left out.")
    return caveats
