"""A session that labels rows of a corpus, which its learner chooses, and so makes gold."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from propray import progress
from propray.errors import ConfigError, DataError
from propray.formats.annotations.labels import find_joined_labels, from_cell, label_key
from propray.gold.checks import MAX_LABELS
from propray.labelling.labels_file import LabelsFile
from propray.labelling.learner import Learner
from propray.labelling.pool import Corpus, Pool
from propray.labelling.ranking import RECENT_LABELS, Focus, Labels, Ranking, Snapshot
from propray.labelling.saving import HeldFile
from propray.labelling.session import EXCERPT_CHARACTERS, ConflictError, Json, Session
from propray.labelling.session_file import SessionFile
from propray.recipe.data import Source
from propray.records import Record

_NAMES_OF_NO_CLASS = ("none", "other")
_MAX_NAME_CHARACTERS = 200
_LABELS_BETWEEN_DOUBTS = 20
_UPCOMING = 5
_CURVE_POINTS = 60
_LEAST_FOR_A_CURVE = 10
_SECONDS_TO_WAIT_FOR_A_FOCUS = 2.0


class GoldSession(Session):
    """The page's key for a row is its `text_key` in decimal, since JavaScript's numbers have too few bits."""

    def __init__(
        self,
        file: HeldFile,
        corpus: Corpus,
        classes: Mapping[str, str],
        multi_label: bool,
        encoder: str | None,
    ) -> None:
        super().__init__(file)
        self._gold, self._stored = LabelsFile(file), SessionFile.load(file.folder)
        if not file.path.exists():
            # Whoever removes the labels starts afresh.
            self._stored = SessionFile()
        self._gold.multi_label = multi_label or self._stored.multi_label
        self._gold.read_if_changed()
        self._classes = dict(self._stored.classes)
        self._add_classes({name: text for name, text in classes.items() if name not in self._stored.retired})
        self._check_not_joined()
        self._pool = Pool([_bare(record) for record in self._gold.records])
        self.learner = Learner(corpus, self._pool, encoder)
        self._focus, self._revision, self._labels_since_doubt = Focus(), 0, 0
        self._shown: int | None = None
        self._labels_changed()
        self._store()
        self._gold.create()
        self._tell_learner()

    @property
    def multi_label(self) -> bool:
        return self._gold.multi_label

    @property
    def classes(self) -> Mapping[str, str]:
        no_label = self.no_label
        return {name: text for name, text in self._classes.items() if (name,) != no_label}

    @property
    def no_label(self) -> Labels:
        """No labels at all, or where a row needs one, the class of everything else."""
        if self.multi_label:
            return ()
        return (next((name for name in self._classes if name.casefold() in _NAMES_OF_NO_CLASS), "none"),)

    @property
    def answers(self) -> Mapping[str, Labels]:
        return self._answers

    @property
    def skipped(self) -> Sequence[str]:
        return [key for key in self._stored.skipped if key not in self._answers]

    def set_focus(self, focus: Focus) -> None:
        with self._current():
            if focus.kind == "class" and focus.value not in self.classes:
                raise ConflictError(f"There is no class {focus.value}. It may have been renamed.")
            self._focus, self._shown = focus if focus.value.strip() else Focus(), None
            revision = self._tell_learner()
        self.learner.wait_for(revision, _SECONDS_TO_WAIT_FOR_A_FOCUS)

    def add_class(self, name: str) -> str:
        """Add the class unless one is spelled nearly the same, and return the name that it has."""
        with self._current():
            name = _checked_name(name)
            if existing := self._spelling_of(name):
                return existing
            if len(self._classes) >= MAX_LABELS:
                raise ConfigError(
                    f"There are {len(self._classes):,} classes, and the limit is {MAX_LABELS:,}."
                )
            self._store({**self._classes, name: ""})
            self._tell_learner()
            return name

    def rename_class(self, old: str, new: str | None, may_merge: bool) -> str | None:
        """Rename the class in every label, and return its name. With None, remove a class without labels."""
        with self._current():
            if old not in self._classes:
                raise ConflictError(f"There is no class {old}. It may have been renamed.")
            if new is None and any(old in labels for labels in self._answers.values()):
                raise ConfigError(f"{old} has labels, so it cannot be removed. Rename it to merge it.")
            if new is not None:
                new = _checked_name(new)
                if (existing := self._spelling_of(new)) not in (None, old):
                    if not may_merge:
                        raise ConflictError(f"There is a class {existing} already.")
                    new = str(existing)
                self._gold.rename(old, new)
            classes = {new if name == old else name: text for name, text in self._classes.items()}
            self._classes = {name: text for name, text in classes.items() if name}
            if self._focus == Focus("class", old):
                self._focus = Focus("class", new) if new else Focus()
            self._labels_changed()
            self._tell_learner()
            self._store(retired=[*self._stored.retired, old])
            return new

    def _spelling_of(self, name: str) -> str | None:
        return next((one for one in self._classes if label_key(one) == label_key(name)), None)

    def _add_classes(self, classes: Mapping[str, str]) -> None:
        spellings = {label_key(name): name for name in self._classes}
        for name, description in classes.items():
            name = spellings.setdefault(label_key(name), name)
            self._classes[name] = description or self._classes.get(name, "")

    def _check_not_joined(self) -> None:
        for label, separator in find_joined_labels(self._gold.records):
            if label not in self._classes and not self.multi_label:
                raise DataError(
                    f"{self.file.path}: {label!r} looks like several labels. If it is, run `propray convert "
                    f"{self.file.path} labels.jsonl --label-separator {separator!r}` and name the result. If "
                    "not, list it in a file for --classes."
                )

    def _store(self, classes: dict[str, str] | None = None, **changes: Any) -> None:
        classes = classes or self._classes
        self._stored = self._stored.saved_with(
            self.file.folder, classes=classes, multi_label=self.multi_label, **changes
        )
        self._classes = classes

    def _read_if_changed(self) -> None:
        if self._gold.read_if_changed():
            self._pool.add(map(_bare, self._gold.records))
            self._labels_changed()
            self._tell_learner()

    def _labels_changed(self) -> None:
        self._answers = {str(key): labels for key, labels in self._gold.labels.items()}
        used = dict.fromkeys(name for labels in self._answers.values() for name in labels)
        if new := {label_key(name): name for name in used if name not in self._classes}:
            # The labels' own spelling wins over that of a file of class names.
            known = {new.get(label_key(name), name): text for name, text in self._classes.items()}
            self._classes = known | {name: "" for name in sorted(new.values()) if name not in known}
        if len(self._classes) > MAX_LABELS + 1:
            raise DataError(f"There are {len(self._classes):,} classes, and the limit is {MAX_LABELS:,}.")
        self._curve = _learning_curve([set(guess) == set(truth) for guess, truth in self._gold.predictions])

    def _tell_learner(self) -> int:
        self._revision += 1
        phrases = dict.fromkeys(self._classes, "")
        phrases |= {name: text or name.replace("_", " ") for name, text in self.classes.items()}
        skipped = frozenset(map(int, self._stored.skipped))
        labels, focus = self._gold.labels, self._focus
        self.learner.tell(
            Snapshot(self._revision, labels, phrases, self.multi_label, focus, skipped, self._shown)
        )
        return self._revision

    def _row_of(self, key: str) -> int | None:
        return self._pool.number_of.get(int(key)) if key.isdecimal() and key == str(int(key)) else None

    def _text_of(self, key: str) -> str | None:
        return None if (row := self._row_of(key)) is None else self._pool.records[row].text

    def _predict(self, key: str) -> tuple[dict[str, float], Labels] | None:
        """Return the latest model's probabilities and labels for a row, if it knows today's classes."""
        row, embeddings = self._pool.number_of[int(key)], self.learner.embeddings
        head = self.learner.ranking and self.learner.ranking.head
        if not head or not embeddings.is_embedded[row] or not self._classes.keys() >= set(head.classes):
            return None
        (probabilities,) = head.probabilities(embeddings.vectors[[row]])
        return dict(zip(head.classes, probabilities.tolist(), strict=True)), head.decide(probabilities)

    def _save(self, key: str, labels: Labels | None) -> None:
        current, prediction = self._answers.get(key), self._predict(key)
        if current is not None and labels is not None:
            self._store(confirmed=list(dict.fromkeys([*self._stored.confirmed, key])))
        if labels != current:
            record = self._pool.records[self._pool.number_of[int(key)]]
            self._gold.set(record, labels, prediction and prediction[1])
            self._labels_changed()
        self._labels_since_doubt = self._labels_since_doubt + 1 if current is None else 0
        self._shown = None if labels is None else next(self._queue(), None)
        self._tell_learner()

    def _save_skipped(self, keys: list[str]) -> None:
        # Skipping a doubted row leaves its label as it is.
        confirmed = [*self._stored.confirmed, *(key for key in keys if key in self._answers)]
        self._labels_since_doubt *= len(confirmed) == len(self._stored.confirmed)
        self._store(skipped=keys, confirmed=confirmed)
        self._shown = next(self._queue(), None)
        self._tell_learner()

    def _objections(self) -> Mapping[str, str]:
        doubted = self.learner.ranking.doubted if self.learner.ranking else {}
        confirmed = set(self._stored.confirmed)
        objections = {str(key): objection for key, objection in doubted.items()}
        return {key: one for key, one in objections.items() if key in self._answers and key not in confirmed}

    def _ranking_for_focus(self) -> Ranking | None:
        ranking = self.learner.ranking
        return ranking if ranking and ranking.focus == self._focus else None

    def _queue(self) -> Iterator[int]:
        """Yield the rows to label next. Useful rows never run out while a ranking is under way."""
        ranking, skipped = self._ranking_for_focus(), set(self._stored.skipped)

        def is_open(key: int) -> bool:
            return key not in self._gold.labels and str(key) not in skipped

        yield from filter(is_open, [*filter(None, [self._shown]), *(ranking.keys if ranking else ())])
        if (ranking and self._focus.kind == "useful") or not self.learner.can_rank:
            yield from filter(is_open, map(int, np.sort(self._pool.keys[: len(self._pool)])))

    def _next_key(self) -> str | None:
        is_due = self._focus.kind == "useful" and self._labels_since_doubt >= _LABELS_BETWEEN_DOUBTS
        if is_due and (doubted := next(iter(self._objections()), None)):
            return doubted
        self._shown = next(self._queue(), None)
        return None if self._shown is None else str(self._shown)

    def _own_details(self, key: str) -> Json:
        # The model has learned an answered row's label, so it would only repeat that.
        prediction = None if key in self._answers else self._predict(key)
        upcoming = [] if self._focus.kind == "useful" else list(dict.fromkeys(map(str, self._queue())))
        return {
            "id": self._pool.records[self._pool.number_of[int(key)]].id,
            "probabilities": prediction and prediction[0],
            "upcoming": [
                {"key": other, "text": self._existing_text(other)[:EXCERPT_CHARACTERS]}
                for other in [other for other in upcoming if other != key][:_UPCOMING]
            ],
        }

    def _own_state(self) -> Json:
        ranking = self.learner.ranking
        return {
            "focus": vars(self._focus),
            "isRanking": self.learner.can_rank and (not ranking or ranking.revision < self._revision),
            "doubted": len(self._objections()),
            "curve": self._curve,
            "recentLabels": RECENT_LABELS,
            "changedShare": ranking and ranking.changed_share,
            "pool": self.learner.status(),
            "command": self._run_command(),
        }

    def _run_command(self) -> str:
        corpus = self.learner.corpus
        keys = {"data.train": progress.short_path(str(self.file.path))}
        keys["data.pool"] = progress.short_path(corpus.source.path[0])
        for name, value in corpus.source:
            if name != "path" and value != Source.model_fields[name].default:
                keys[f"data.pool.{name}"] = (
                    json.dumps(value, ensure_ascii=False) if name == "quote" else value
                )
        if corpus.unit != "row":
            keys["data.unit"] = corpus.unit
        if self.multi_label:
            keys["data.multi_label"] = "true"
        if self.learner.named_encoder:
            keys["model.encoder"] = self.learner.named_encoder
        settings = [word for key, value in keys.items() for word in ("--set", f"{key}={value}")]
        return shlex.join(["propray", "run", "cpu/classification", *settings])


def _bare(record: Record) -> Record:
    return Record(record.id, record.text, record.doc_id, record.offset, record.lang)


def _checked_name(name: str) -> str:
    name = " ".join(name.split())
    if not label_key(name) or len(name) > _MAX_NAME_CHARACTERS:
        raise ConfigError(f"A class's name needs 1 to {_MAX_NAME_CHARACTERS} characters.")
    if name.startswith(("[", "{")) or from_cell(name, None) != {"label": name}:
        raise ConfigError(f"{name} would be read back as a list or as an empty cell. Choose another name.")
    return name


def _learning_curve(was_right: Sequence[bool]) -> list[tuple[int, float]]:
    """Return pairs of a number of predicted rows, and the share of the latest of those that were right."""
    if len(was_right) < _LEAST_FOR_A_CURVE:
        return []
    totals = np.r_[0, np.cumsum(was_right)]
    ends = np.unique(np.linspace(_LEAST_FOR_A_CURVE, len(was_right), _CURVE_POINTS).round().astype(int))
    starts = np.maximum(0, ends - RECENT_LABELS)
    return list(zip(ends.tolist(), ((totals[ends] - totals[starts]) / (ends - starts)).tolist(), strict=True))
