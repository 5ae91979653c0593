"""Selects the gold that one model trains on, and the gold on which it is picked and scored."""

from collections.abc import Sequence
from dataclasses import dataclass

from propray.formats.files.synonyms import read_synonyms
from propray.gold.augmentation import augmented, class_name_rows, downsampled
from propray.gold.gold import Gold
from propray.gold.splits import one_version_each
from propray.paths import to_path
from propray.recipe.schema import Recipe
from propray.recipe.values import matches_language
from propray.records import Record
from propray.text.hashing import stable_hash


@dataclass(frozen=True)
class GoldSubset:
    """A selection of the gold for one model. Its fields are hashed into stage keys."""

    sources: tuple[str, ...] = ("train", "in_language")
    """The roles of the gold splits to train on."""
    languages: tuple[str, ...] = ()
    """The languages to keep. An empty tuple means all languages."""
    part: int | None = None
    """The index of the part of `train` to use, which has one translation of each document."""
    sample: tuple[int, int] | None = None
    """The size of a random sample of the rows of `train`, and the number of the draw, which seeds it."""

    def in_languages(self, records: Sequence[Record]) -> list[Record]:
        return [record for record in records if matches_language(record.lang, self.languages)]

    def training_records(self, gold: Gold, recipe: Recipe) -> list[Record]:
        """Return the selected training rows, downsampled and augmented as the recipe says."""
        rows = self.in_languages(gold.train.records) if "train" in self.sources else []
        if self.part is not None:
            rows = one_version_each(rows, recipe.data.seed, self.part)
        if self.sample:
            size, draw = self.sample
            rows = sorted(rows, key=lambda row: stable_hash(row.id, recipe.seed, f"draw {draw}"))[:size]
        if "in_language" in self.sources and gold.in_language:
            rows += self.in_languages(gold.in_language.records)
        train = recipe.train
        if rows and train.negatives:
            rows = downsampled(rows, train.negatives, recipe.seed)
        if rows and train.augment.method != "none":
            path = train.augment.synonyms if train.augment.method == "synonyms" else None
            rows = augmented(rows, train.augment, read_synonyms(to_path(path)) if path else {}, recipe.seed)
        # A name has no tags to go with it.
        reads_text_alone = not recipe.model.tag_columns and not recipe.model.tagger
        if train.class_names == "auto" and recipe.task_info.labels_texts and reads_text_alone:
            rows += class_name_rows(rows)
        return rows
