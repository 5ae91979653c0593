"""Which of the gold one model learns from, and which it is picked and scored on."""

from collections.abc import Sequence
from dataclasses import dataclass

from propray.formats.synonyms import read_synonyms
from propray.gold.augmentation import augmented, downsampled
from propray.gold.gold import Gold
from propray.gold.splits import one_version_each
from propray.paths import to_path
from propray.recipe.schema import Recipe
from propray.recipe.values import is_in
from propray.records import Record
from propray.text.hashing import stable_hash


@dataclass(frozen=True)
class GoldSubset:
    sources: tuple[str, ...] = ("train", "in_language")
    languages: tuple[str, ...] = ()
    """Empty means all."""
    part: int | None = None
    """Of `train`, with one version of each document."""
    sample: tuple[int, int] | None = None
    """This many rows of `train`, and the number of the draw."""

    def in_languages(self, records: Sequence[Record]) -> list[Record]:
        return [one for one in records if is_in(one.lang, self.languages)]

    def training_records(self, gold: Gold, recipe: Recipe) -> list[Record]:
        rows = self.in_languages(gold.train.records) if "train" in self.sources else []
        if self.part is not None:
            rows = one_version_each(rows, recipe.data.seed, self.part)
        if self.sample:
            size, draw = self.sample
            rows = sorted(rows, key=lambda one: stable_hash(one.id, recipe.seed, f"draw {draw}"))[:size]
        if "in_language" in self.sources and gold.in_language:
            rows += self.in_languages(gold.in_language.records)
        train = recipe.train
        if rows and train.negatives:
            rows = downsampled(rows, train.negatives, recipe.seed)
        if rows and train.augment.method != "none":
            path = train.augment.synonyms if train.augment.method == "synonyms" else None
            rows = augmented(rows, train.augment, read_synonyms(to_path(path)) if path else {}, recipe.seed)
        return rows
