"""Reads the gold and divides it into the train, in-language, dev and test splits."""

from collections.abc import Sequence
from dataclasses import dataclass

from propray.errors import ConfigError, DataError
from propray.formats.rows import find_column
from propray.gold import checks
from propray.gold.reading import read_roles
from propray.gold.splits import fold, part_of, split
from propray.recipe.schema import Recipe
from propray.records import Record
from propray.store.files import digest

ROLES = ("train", "in_language", "dev", "test")


@dataclass(frozen=True)
class Split:
    """The records of one split, with a digest of their content."""

    records: list[Record]
    digest: str
    """A hash of everything that training or scoring can see, so not of the file's name or format."""

    @classmethod
    def of(cls, records: list[Record], columns: Sequence[str] = ()) -> "Split":
        """Build a split whose digest also covers the extra `columns` that the model reads."""
        content = []
        for record in records:
            spans = [(span.start, span.end, span.label) for span in record.spans or ()]
            text_labels = (record.label, record.labels, record.probs) if record.spans is None else ()
            cells = [record.columns.get(find_column(record.columns, name) or "") for name in columns]
            content.append((record.text, record.lang, spans, *text_labels, *cells))
        return cls(records, digest(content))

    @property
    def documents_digest(self) -> str:
        """A hash of the records' document ids and row ids."""
        return digest([(record.doc_id, record.id) for record in self.records])


@dataclass(frozen=True)
class Gold:
    """The labelled data of a run, divided into splits."""

    train: Split
    in_language: Split | None
    dev: Split
    test: Split | None
    dev_selected: bool
    """Whether test documents were also used to pick the model, which inflates the test score."""

    @property
    def splits(self) -> dict[str, Split]:
        """The splits that exist, keyed by role."""
        return {role: gold_split for role in ROLES if (gold_split := getattr(self, role))}

    @property
    def training_records(self) -> list[Record]:
        return [*self.train.records, *(self.in_language.records if self.in_language else ())]


class GoldCache:
    """A cache that reads the gold once for all the recipes that share it."""

    def __init__(self) -> None:
        self._gold_by_key: dict[str, Gold] = {}

    def of(self, recipe: Recipe) -> Gold:
        key = digest(recipe.task, recipe.data.model_dump(), recipe.model.tag_columns)
        self._gold_by_key[key] = self._gold_by_key.get(key) or read_gold(recipe)
        return self._gold_by_key[key]


def read_gold(recipe: Recipe) -> Gold:
    """Read the recipe's gold, split off dev and test where it names none, and check the splits."""
    data = recipe.data
    if data.train is None:
        raise ConfigError("The recipe names no gold. Add --set data.train=PATH, or data.train in the file.")
    if data.pick_on_test and not (data.test or data.dev or data.folds):
        raise ConfigError(
            "This recipe picks on the test set. Add --set data.test=PATH or data.pick_on_test=false."
        )
    roles = read_roles(recipe, {role: source for role in ROLES if (source := getattr(data, role))})
    named_roles = set(roles)
    role_to_split = "in_language" if data.in_language else "train"
    if data.folds:
        if shared := _shared_ids(roles[role_to_split], roles.get("test", [])):
            raise DataError(
                f"{data.test}: the row {shared[0]!r} is also in data.{role_to_split}. Name each row once."
            )
        pooled = roles[role_to_split] + roles.get("test", [])
        roles[role_to_split], roles["test"] = fold(pooled, data.seed, data.folds, data.fold, data.split_by)
        named_roles.discard("test")
    if data.pick_on_test:
        roles.setdefault("dev", roles.get("test", []))
    shares = (0 if "dev" in roles else data.dev_share, 0 if "test" in roles else data.test_share)
    roles[role_to_split], dev, test = split(roles[role_to_split], data.seed, *shares, data.split_by)
    roles = {"dev": dev, **({"test": test} if data.test_share else {}), **roles}
    roles["train"] = part_of(roles["train"], data.seed, data.train_share)

    for role in named_roles & {"dev", "test"}:
        for training_role in named_roles - {"dev", "test"}:
            if shared := _shared_ids(roles[training_role], roles[role]):
                raise DataError(
                    f"{getattr(data, role)}: {len(shared)} of its rows, such as {shared[0]!r}, are also in "
                    f"data.{training_role}, so the {role} score would be on trained labels. "
                    f"Remove them from one side, or unset data.{role}."
                )
    roles = checks.checked(recipe, roles)
    dev_overlaps_test = bool(
        named_roles & {"dev", "test"} and _shared_ids(roles["dev"], roles.get("test", []))
    )
    splits = {role: Split.of(records, recipe.model.tag_columns) for role, records in roles.items()}
    dev_selected = dev_overlaps_test or (data.pick_on_test and not data.dev)
    return Gold(splits["train"], splits.get("in_language"), splits["dev"], splits.get("test"), dev_selected)


def _shared_ids(left: list[Record], right: list[Record]) -> list[str]:
    """Return the ids of the records in `right` whose document id and text are also in `left`."""
    # Two files may both number their rows from 0, so an id alone does not make a document the same.
    seen = {(record.doc_id, record.text) for record in left}
    return [record.id for record in right if (record.doc_id, record.text) in seen]
