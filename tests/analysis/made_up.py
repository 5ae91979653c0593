"""Sweeps that never ran, whose true gains are known."""

import numpy as np

from propray.analysis.study import Cell, Member, Study, arms_of

DOCUMENTS = 75
SPANS = 100


def member(name, seed, dev, test):
    """From each document's F1. All have equally many spans, so the pooled score is their mean."""
    role, _, iteration = name.split()[0].partition("-")
    splits = {"dev": dev, "test": test}
    drawn = {"gold": 100, "silver": 100 if role == "student" else 0}
    entry = {"iteration": int(iteration or 0), "model": f"{name} {seed}", "training": {"drawn": drawn}}
    entry |= {"role": role, "variant": ""}
    entry |= {
        split: {"metric": "overlap", "score": float(np.mean(scores))} for split, scores in splits.items()
    }
    documents = {
        split: {n: {"": [SPANS * score, SPANS] * 2} for n, score in enumerate(scores)}
        for split, scores in splits.items()
    }
    return Member(name, seed, role, entry, {"documents": documents, "settings": {"metric": "overlap"}})


def study(rng, gains, seeds, seed_sd=0.008, paired_sd=0.006, control=0.0):
    """A cell per gain and seed, sharing teachers and controls. A seed's luck holds on both splits."""
    difficulty = rng.normal(0.45, 0.05, (2, DOCUMENTS))

    def arm(name, gain):
        documents = rng.normal(0, paired_sd * (DOCUMENTS / 2) ** 0.5, (2, DOCUMENTS))
        luck = rng.normal(0, seed_sd, seeds)
        return [member(name, seed, *(difficulty + documents + gain + luck[seed])) for seed in range(seeds)]

    teacher, controls = arm("teacher", 0), arm("control-1", control)
    cells = [
        Cell(f"{number} {seed}", {"cell": str(number)}, [teacher[seed], student, controls[seed]], False)
        for number, gain in enumerate(gains)
        for seed, student in enumerate(arm(f"student-1 {number}", gain))
    ]
    return Study("made up", cells, {}, arms_of(cells))
