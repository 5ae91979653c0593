"""Which of the gold one model learns from, and which it is picked and scored on."""

from collections.abc import Sequence
from dataclasses import dataclass

from propray.controller.gold import Gold
from propray.corpus.augmentation import augmented, downsampled
from propray.corpus.splits import one_version_each, stable_hash
from propray.formats.synonyms import read_synonyms
from propray.paths import place
from propray.recipe.schema import Recipe
from propray.recipe.values import is_in
from propray.records import Record


@dataclass(frozen=True)
class Diet:
    sources: tuple[str, ...] = ("train", "in_language")
    languages: tuple[str, ...] = ()
    """Empty means all."""
    part: int | None = None
    """Of `train`, with one version of each document."""
    sample: tuple[int, int] | None = None
    """This many rows of `train`, and the number of the draw."""

    def own(self, records: Sequence[Record]) -> list[Record]:
        return [one for one in records if is_in(one.lang, self.languages)]

    def taught(self, gold: Gold, recipe: Recipe) -> list[Record]:
        rows = self.own(gold.train.records) if "train" in self.sources else []
        if self.part is not None:
            rows = one_version_each(rows, recipe.data.seed, self.part)
        if self.sample:
            size, draw = self.sample
            rows = sorted(rows, key=lambda one: stable_hash(one.id, recipe.seed, f"draw {draw}"))[:size]
        if "in_language" in self.sources and gold.in_language:
            rows += self.own(gold.in_language.records)
        train = recipe.train
        if rows and train.negatives:
            rows = downsampled(rows, train.negatives, recipe.seed)
        if rows and train.augment.method != "none":
            path = train.augment.synonyms if train.augment.method == "synonyms" else None
            rows = augmented(rows, train.augment, read_synonyms(place(path)) if path else {}, recipe.seed)
        return rows
