"""Reads the gold and gives it its roles."""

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
    records: list[Record]
    digest: str
    """Of all that training or scoring can see, and so not of the file's name or format."""

    @classmethod
    def of(cls, records: list[Record], columns: Sequence[str] = ()) -> "Split":
        content = [
            (one.text, one.lang, [(span.start, span.end, span.label) for span in one.spans or ()])
            + (one.label, one.labels, one.probs) * (one.spans is None)
            + tuple(one.columns.get(find_column(one.columns, name) or "") for name in columns)
            for one in records
        ]
        return cls(records, digest(content))

    @property
    def documents_digest(self) -> str:
        return digest([(record.doc_id, record.id) for record in self.records])


@dataclass(frozen=True)
class Gold:
    train: Split
    in_language: Split | None
    dev: Split
    test: Split | None
    dev_selected: bool
    """Whether test documents also picked the model, which flatters the test score."""

    @property
    def splits(self) -> dict[str, Split]:
        return {role: own for role in ROLES if (own := getattr(self, role))}

    @property
    def training_records(self) -> list[Record]:
        return [*self.train.records, *(self.in_language.records if self.in_language else ())]


class GoldCache:
    """Reads gold once for all the recipes that share it."""

    def __init__(self) -> None:
        self._read: dict[str, Gold] = {}

    def of(self, recipe: Recipe) -> Gold:
        key = digest(recipe.task, recipe.data.model_dump(), recipe.model.tag_columns)
        self._read[key] = self._read.get(key) or read_gold(recipe)
        return self._read[key]


def read_gold(recipe: Recipe) -> Gold:
    data = recipe.data
    if data.train is None:
        raise ConfigError("The recipe names no gold. Add --set data.train=PATH, or data.train in the file.")
    if data.pick_on_test and not (data.test or data.dev or data.folds):
        raise ConfigError(
            "This recipe picks on the test set. Add --set data.test=PATH or data.pick_on_test=false."
        )
    roles = read_roles(recipe, {role: source for role in ROLES if (source := getattr(data, role))})
    named, home = set(roles), "in_language" if data.in_language else "train"
    if data.folds:
        if shared := _shared(roles[home], roles.get("test", [])):
            raise DataError(f"{data.test}: the row {shared[0]!r} is also in data.{home}. Name each row once.")
        pooled = roles[home] + roles.get("test", [])
        roles[home], roles["test"] = fold(pooled, data.seed, data.folds, data.fold, data.split_by)
        named.discard("test")
    if data.pick_on_test:
        roles.setdefault("dev", roles.get("test", []))
    shares = (0 if "dev" in roles else data.dev_share, 0 if "test" in roles else data.test_share)
    roles[home], dev, test = split(roles[home], data.seed, *shares, data.split_by)
    roles = {"dev": dev, **({"test": test} if data.test_share else {}), **roles}
    roles["train"] = part_of(roles["train"], data.seed, data.train_share)

    for role in named & {"dev", "test"}:
        for taught in named - {"dev", "test"}:
            if shared := _shared(roles[taught], roles[role]):
                raise DataError(
                    f"{getattr(data, role)}: {len(shared)} of its rows, such as {shared[0]!r}, are also in "
                    f"data.{taught}, so the {role} score would be on trained labels. "
                    f"Remove them from one side, or unset data.{role}."
                )
    roles = checks.checked(recipe, roles)
    overlap = bool(named & {"dev", "test"} and _shared(roles["dev"], roles.get("test", [])))
    splits = {role: Split.of(records, recipe.model.tag_columns) for role, records in roles.items()}
    dev_selected = overlap or (data.pick_on_test and not data.dev)
    return Gold(splits["train"], splits.get("in_language"), splits["dev"], splits.get("test"), dev_selected)


def _shared(left: list[Record], right: list[Record]) -> list[str]:
    # Two files may both number their rows from 0, so an id alone does not make a document the same.
    seen = {(record.doc_id, record.text) for record in left}
    return [record.id for record in right if (record.doc_id, record.text) in seen]
