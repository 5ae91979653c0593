"""What the page can do with a file of answers, whether those are labels or an audit's."""

import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from propray import progress
from propray.errors import ConfigError, ProprayError
from propray.labelling.ranking import Labels
from propray.labelling.saving import HeldFile

Json = dict[str, Any]

_SHOWN_CHARACTERS = 20_000
EXCERPT_CHARACTERS = 240
_LISTED = 50


class ConflictError(ProprayError):
    """A request goes by answers that another tab or program has changed since."""


class Session(ABC):
    """Answers the page's requests one at a time. The page names each row by a key."""

    def __init__(self, file: HeldFile) -> None:
        self.file = file
        self._lock = threading.RLock()

    @property
    @abstractmethod
    def multi_label(self) -> bool: ...

    @property
    @abstractmethod
    def classes(self) -> Mapping[str, str]:
        """The description of each class that can be chosen."""

    @property
    @abstractmethod
    def no_label(self) -> Labels | None:
        """The answer that "none of these" stands for, if it is offered."""

    @property
    @abstractmethod
    def answers(self) -> Mapping[str, Labels]:
        """The labels of each answered row, the oldest first."""

    @property
    @abstractmethod
    def skipped(self) -> Sequence[str]: ...

    @abstractmethod
    def _read_if_changed(self) -> None: ...

    @abstractmethod
    def _text_of(self, key: str) -> str | None: ...

    @abstractmethod
    def _save(self, key: str, labels: Labels | None) -> None: ...

    @abstractmethod
    def _save_skipped(self, keys: list[str]) -> None: ...

    @abstractmethod
    def _next_key(self) -> str | None: ...

    @abstractmethod
    def _own_state(self) -> Json: ...

    def _own_details(self, key: str) -> Json:
        return {}

    def _objections(self) -> Mapping[str, str]:
        """Return what the model has against some of the answers, the most doubtful first."""
        return {}

    @contextmanager
    def _current(self) -> Iterator[None]:
        with self._lock:
            self._read_if_changed()
            yield

    def state(self) -> Json:
        with self._current():
            counts = Counter(name for labels in self.answers.values() for name in labels)
            return {
                "file": progress.short_path(str(self.file.path)),
                "multiLabel": self.multi_label,
                "classes": [
                    {"name": name, "description": description, "count": counts[name]}
                    for name, description in self.classes.items()
                ],
                "noLabel": self.no_label,
                "noLabelCount": sum(labels == self.no_label for labels in self.answers.values()),
                "labelled": len(self.answers),
                "skipped": len(self.skipped),
                **self._own_state(),
            }

    def show(self, key: str | None = None) -> Json:
        """Return the state with this row, or with the next one to answer."""
        with self._current():
            if (key := key or self._next_key()) is None:
                return {"state": self.state(), "row": None}
            text = self._existing_text(key)
            row = {
                "key": key,
                "text": text[:_SHOWN_CHARACTERS],
                "characters": len(text),
                "isCut": len(text) > _SHOWN_CHARACTERS,
                "labels": self.answers.get(key),
                "objection": self._objections().get(key),
            }
            return {"row": row | self._own_details(key), "state": self.state()}

    def label(self, key: str, labels: Sequence[str] | None, previous: Sequence[str] | None) -> None:
        """Save the row's labels, or with None take them away, provided that it still has the `previous` ones.

        So a request that is sent twice changes nothing more, and one tab cannot undo another's work unseen.
        """
        with self._current():
            self._existing_text(key)
            current = self.answers.get(key)
            if not (_are_same(current, previous) or _are_same(current, labels)):
                now = "no label" if current is None else f"the label {', '.join(current) or 'none of these'}"
                raise ConflictError(f"That row has changed in another tab or program, and now has {now}.")
            chosen = None if labels is None else tuple(dict.fromkeys(labels))
            if chosen is not None and chosen != self.no_label:
                if unknown := [name for name in chosen if name not in self.classes]:
                    raise ConflictError(f"There is no class {unknown[0]}. It may have been renamed.")
                if len(chosen) != 1 and not self.multi_label:
                    raise ConfigError(f"A row takes one class here, and {len(chosen)} were given.")
            if chosen is not None or current is not None:
                self._save(key, chosen)

    def skip(self, key: str) -> None:
        with self._current():
            self._existing_text(key)
            self._save_skipped(list(dict.fromkeys([*self.skipped, key])))

    def unskip(self, key: str | None) -> None:
        """Offer this skipped row again, or with None all of them."""
        with self._current():
            self._save_skipped([other for other in self.skipped if key not in (None, other)])

    def find_answers(self, query: str, only_doubted: bool, start: int) -> Json:
        """Return a page of the answers whose text or labels have all the query's words, the latest first."""
        with self._current():
            answers, objections, words = self.answers, self._objections(), query.casefold().split()
            keys = list(objections if only_doubted else reversed(list(answers)))
            if words:
                contents = (" ".join([*answers[key], self._existing_text(key)]).casefold() for key in keys)
                keys = [key for key, one in zip(keys, contents, strict=True) if all(w in one for w in words)]
            rows = [
                {
                    "key": key,
                    "text": self._existing_text(key)[:EXCERPT_CHARACTERS],
                    "labels": answers[key],
                    "objection": objections.get(key),
                }
                for key in keys[start : start + _LISTED]
            ]
            return {"rows": rows, "total": len(keys)}

    def _existing_text(self, key: str) -> str:
        if (text := self._text_of(key)) is None:
            raise ConflictError("That row is not part of this session.")
        return text


def _are_same(left: Sequence[str] | None, right: Sequence[str] | None) -> bool:
    return left is right if left is None or right is None else set(left) == set(right)
