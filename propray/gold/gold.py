"""Reads the gold and divides it into the train, in-language, dev and test splits."""

from collections.abc import Sequence
from dataclasses import dataclass

from propray import progress
from propray.errors import ConfigError, DataError
from propray.formats.rows import find_column
from propray.gold import checks
from propray.gold.examples import read_examples
from propray.gold.reading import Roles, read_roles
from propray.gold.scores import read_scores
from propray.gold.splits import AUTO_SHARE, Grouping, can_spare, fold, part_of, split, split_by_class
from propray.metrics import is_scored
from propray.recipe.data import Data
from propray.recipe.schema import Recipe
from propray.recipe.tasks import SCORE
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
    """The training rows, of which there are none if the teacher needs no gold and `data.train` is unset."""
    in_language: Split | None
    dev: Split | None
    test: Split | None
    dev_selected: bool
    """Whether test documents were also used to pick the model, which inflates the test score."""
    dev_picks: bool
    """Whether there is a dev split with enough of the classes to pick models and thresholds."""

    @property
    def picking_records(self) -> list[Record]:
        """The records on which models and thresholds are picked. There are none unless `dev_picks`."""
        return self.dev.records if self.dev and self.dev_picks else []

    @property
    def scored_records(self) -> list[Record]:
        return [record for split in (self.dev, self.test) if split for record in split.records]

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
        key = digest(recipe.format, recipe.task, recipe.data.model_dump(), recipe.model.tag_columns)
        key = digest(key, recipe.method.name == "from_examples")
        self._gold_by_key[key] = self._gold_by_key.get(key) or read_gold(recipe)
        return self._gold_by_key[key]


def read_gold(recipe: Recipe) -> Gold:
    """Read the recipe's gold, split off dev and test where it names none, and check the splits."""
    data = recipe.data
    if data.train is None and (not recipe.method.teacher or data.in_language or data.folds):
        raise ConfigError("The recipe names no gold. Add --set data.train=PATH, or data.train in the file.")
    if data.pick_on_test and not (data.test or data.dev or data.folds):
        raise ConfigError(
            "This recipe picks on the test set. Add --set data.test=PATH or data.pick_on_test=false."
        )
    roles = _read_named_roles(recipe)
    named_roles = set(roles)
    role_to_split = "in_language" if data.in_language else "train"
    grouping = Grouping(data.split_by, by_content=recipe.format > 1)
    if data.folds:
        if shared := _shared_ids(roles[role_to_split], roles.get("test", [])):
            raise DataError(
                f"{data.test}: the row {shared[0]!r} is also in data.{role_to_split}. Name each row once."
            )
        pooled = roles[role_to_split] + roles.get("test", [])
        roles[role_to_split], roles["test"] = fold(pooled, data.seed, data.folds, data.fold, grouping)
        named_roles.discard("test")
    if data.pick_on_test:
        roles.setdefault("dev", roles.get("test", []))
    if data.train:
        roles = _with_held_out(roles, role_to_split, data, grouping)
    roles["train"] = part_of(roles.get("train", []), data.seed, data.train_share, grouping)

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
        named_roles & {"dev", "test"} and _shared_ids(roles.get("dev", []), roles.get("test", []))
    )
    columns = [SCORE] if recipe.task_info.scores_texts else recipe.model.tag_columns
    splits = {role: Split.of(records, columns) for role, records in roles.items()}
    dev_selected = dev_overlaps_test or (data.pick_on_test and not data.dev)
    dev_picks = checks.dev_can_pick(roles, data.dev_coverage)
    dev, test = splits.get("dev"), splits.get("test")
    return Gold(splits["train"], splits.get("in_language"), dev, test, dev_selected and dev_picks, dev_picks)


def _read_named_roles(recipe: Recipe) -> Roles:
    sources = {role: source for role in ROLES if (source := getattr(recipe.data, role))}
    if recipe.method.name == "from_examples":
        return read_examples(sources)
    if not recipe.task_info.scores_texts:
        return read_roles(recipe, sources)
    return {
        role: list(filter(is_scored, read_scores(source, f"--set data.{role}.label_column=NAME")))
        for role, source in sources.items()
    }


def _with_held_out(roles: Roles, role_to_split: str, data: Data, grouping: Grouping) -> Roles:
    """Return the roles with dev and test split from `role_to_split`, where the recipe names none."""
    train = roles[role_to_split]
    requested = {"dev": data.dev_share, "test": data.test_share}
    requested = {role: share for role, share in requested.items() if role not in roles}
    automatic = [role for role, share in requested.items() if share == "auto"]
    too_costly = [role for role in automatic if not can_spare(role, train, grouping)]
    if too_costly:
        progress.note(
            f"The gold is too small to spare a {' or '.join(too_costly)} set, so none is split off."
        )
    shares = {
        role: AUTO_SHARE if share == "auto" else share
        for role, share in requested.items()
        if role not in too_costly
    }
    dev_share, test_share = shares.get("dev", 0), shares.get("test", 0)
    if "dev" in automatic:
        train, _, test = split(train, data.seed, 0, test_share, grouping)
        train, dev = split_by_class(train, data.seed, min(0.5, dev_share / (1 - test_share)), grouping)
    else:
        train, dev, test = split(train, data.seed, dev_share, test_share, grouping)
    held_out = {role: records for role, records in (("dev", dev), ("test", test)) if shares.get(role)}
    held_out = {role: records for role, records in held_out.items() if records or role not in automatic}
    return {**held_out, **roles, role_to_split: train}


def _shared_ids(left: list[Record], right: list[Record]) -> list[str]:
    """Return the ids of the records in `right` whose document id and text are also in `left`."""
    # Two files may both number their rows from 0, so an id alone does not make a document the same.
    seen = {(record.doc_id, record.text) for record in left}
    return [record.id for record in right if (record.doc_id, record.text) in seen]
