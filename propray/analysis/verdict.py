"""Each student's gain over gold alone, and what to conclude from the one that dev picks."""

from dataclasses import dataclass

from propray import metrics
from propray.analysis.intervals import CONFIDENCE, Spread, spread, spread_of_documents
from propray.analysis.study import Arm, Study, paired_counts

FEWEST_SEEDS = 3
FEWEST_DOCUMENTS = 5


@dataclass(frozen=True)
class Gain:
    subject: Arm
    against: Arm
    """For a student, the better on dev of its teacher and its control."""
    mean: float
    spread: Spread | None
    """None where there are too few seeds or documents."""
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
    """`helps`, `hurts` or `cannot tell`."""
    sentence: str
    gain: Gain | None = None


def gains_of(study: Study) -> dict[Arm, Gain]:
    students = [arm for arm in study.arms if arm.role == "student"]
    rivals = {arm: max(arm.rivals, key=lambda rival: rival.mean("dev")) for arm in students}
    return _gains(study, rivals, FEWEST_SEEDS)


def contrasts_of(study: Study) -> dict[Arm, Gain]:
    """Each other teacher and each ensemble against the first. With few seeds, over the documents alone."""
    arms = [arm for arm in study.arms if arm.role in ("teacher", "ensemble")]
    alike = [arm for arm in arms[1:] if arm.members[0].entry["dev"]["metric"] == study.metric]
    return _gains(study, dict.fromkeys(alike, arms[0]), 1) if alike else {}


def _gains(study: Study, rivals: dict[Arm, Arm], fewest_seeds: int) -> dict[Arm, Gain]:
    gains = {}
    for arm, against in rivals.items():
        counts, own = paired_counts(arm, against, study.split), None
        if counts and len(counts[0]) >= fewest_seeds and counts[0].shape[1] >= FEWEST_DOCUMENTS:
            own = (spread if len(counts[0]) >= FEWEST_SEEDS else spread_of_documents)(*counts)
        mean = arm.mean(study.split) - against.mean(study.split)
        gains[arm] = Gain(arm, against, mean, own, own.margin(len(rivals)) if own else 0)
    return gains


def verdict_of(study: Study, gains: dict[Arm, Gain]) -> Verdict:
    if not gains:
        reason = "no cell has a student" if study.cells else "no cell finished"
        sentences = [f"Cannot tell whether silver helps: {reason}."]
        if len(study.arms) > 1:
            sentences.append(f"The best on dev is {max(study.arms, key=lambda arm: arm.mean('dev')).label}.")
        return Verdict("cannot tell", " ".join([*sentences, *_caveats(study)]))
    gain = max(gains.values(), key=lambda gain: (gain.spread is not None, gain.subject.mean("dev")))
    student, seeds = gain.subject, gain.subject.seeds
    who = f"the best student on dev ({student.label})" if len(gains) > 1 else "the student"
    side = "above" if gain.mean >= 0 else "below"
    found = f"{who} scores {abs(100 * gain.mean):.2f} {metrics.title(study.metric)} points {side} the "
    found += f"gold-only {gain.against.role} on {study.split}"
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
            more = (
                "seeds" if (gain.spread.seeds or 0) >= gain.spread.documents else f"{study.split} documents"
            )
            answer = "cannot tell"
            sentence = (
                f"Cannot tell whether the silver helps: {found}. Use {gold_alone}, which costs less; "
                f"more {more} would narrow the interval most."
            )
    return Verdict(answer, " ".join([sentence, *_doubts(study, gain), *_caveats(study)]), gain)


def _doubts(study: Study, gain: Gain) -> list[str]:
    caveats = []
    if len(gain.subject.rivals) < 2:
        caveats.append("No control was trained, so a gain may come from longer training alone.")
    gold_alone = [arm for arm in study.arms if arm.role in ("teacher", "control")]
    best = max(gold_alone, key=lambda arm: arm.mean("dev"))
    if best.mean("dev") > max(gain.subject.mean("dev"), gain.against.mean("dev")):
        caveats.append(f"Gold alone did better than either on dev in another setting ({best.label}).")
    return caveats


def _caveats(study: Study) -> list[str]:
    caveats = []
    if any(cell.transductive for cell in study.cells):
        caveats.append("The scores are transductive: test text, without its labels, was allowed in the pool.")
    if study.dev_selected:
        caveats.append("The scores are dev-selected: the same documents picked the models.")
    if study.failures:
        cells = len(study.failures) + len(study.cells)
        caveats.append(f"{len(study.failures)} of {cells} cells failed and are left out.")
    return caveats
