"""A model that has a language model label each text. Its folder holds the prompt, but no URL and no key."""

import functools
import tempfile
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from propray import progress
from propray.models import folder as model_folder
from propray.models.base import Work, missing_url_error
from propray.models.runtime import Runtime
from propray.models.teachers.labeller import Answer, Labeller
from propray.models.teachers.prompts import Prompt, Quote, Reply, place_quotes
from propray.models.teachers.response_cache import ATTEMPTS, ResponseCache
from propray.paths import AnyPath
from propray.records import Span
from propray.text.units import Range


class LanguageModel(Labeller):
    def __init__(self, folder: AnyPath, runtime: Runtime) -> None:
        from propray.models.teachers.client import Client

        description = model_folder.read_description(folder)
        super().__init__(description)
        if not runtime.llm:
            raise missing_url_error()
        self._endpoint, answers = runtime.llm
        self._name, self._prompt = description["model"], Prompt(**description["prompt"])
        if answers is None:
            self._scratch = tempfile.TemporaryDirectory(prefix="propray-")
            answers = Path(self._scratch.name)
        self._cache = ResponseCache(answers, self._endpoint, self._name, self._prompt)
        self._client = Client(self._endpoint, self._name, self._prompt, self._cache)

    @functools.cached_property
    def _loaded_file(self) -> str | None:
        return self._client.loaded_file()

    def answers(self, rows: pa.Table, work: Work) -> list[Answer]:
        texts, unit = rows["text"].to_pylist(), self.info.settings["unit"]
        pieces = [
            self._prompt.pieces(text, lang, unit)
            for text, lang in zip(texts, rows["lang"].to_pylist(), strict=True)
        ]
        asked = [text[start:end] for text, ranges in zip(texts, pieces, strict=True) for start, end in ranges]
        with self._cache.exclusive(self._loaded_file):
            read = self._ask_all(list(dict.fromkeys(asked)))
        if self.finds_spans:
            return [_spans(text, ranges, read, work) for text, ranges in zip(texts, pieces, strict=True)]
        return [
            read[text[slice(*ranges[0])]] if ranges else None
            for text, ranges in zip(texts, pieces, strict=True)
        ]

    def _ask_all(self, texts: Sequence[str]) -> dict[str, Any]:
        """Return what `Prompt.read` makes of the first usable reply to each text, or None if it has none."""
        stop = threading.Event()
        self._cache.check_room_for(texts)
        first_request = threading.Lock()

        def ask(text: str, attempt: int) -> Reply | None:
            # The first request goes alone, since it finds out what the server takes.
            with first_request:
                if not self._client.has_answered:
                    return ask_or_stop_all(text, attempt)
            return ask_or_stop_all(text, attempt)

        def ask_or_stop_all(text: str, attempt: int) -> Reply | None:
            try:
                return self._client.ask(text, attempt, stop)
            except BaseException as error:
                errors.append(error)
                stop.set()
                raise

        def answer(text: str) -> Any:
            # All that is paid for is read first, since a later attempt may be stored and an earlier one not.
            stored = [self._cache.read(text, attempt) for attempt in range(ATTEMPTS)]
            for attempt in sorted(range(ATTEMPTS), key=lambda attempt: not stored[attempt]):
                if not (reply := stored[attempt] or ask(text, attempt)):
                    break
                if (usable := self._prompt.read(reply)) is not None:
                    return usable
            return None

        errors: list[BaseException] = []
        with (
            ThreadPoolExecutor(self._endpoint.concurrency) as threads,
            progress.bar(f"Asking {self._name}", len(texts), "texts") as update,
        ):
            try:
                futures = {text: threads.submit(answer, text) for text in texts}
                for done, _ in enumerate(as_completed(futures.values()), 1):
                    update(done)
            finally:
                # Requests in flight are paid for, so leaving the block waits until they are stored.
                stop.set()
        if errors:
            raise errors[0] from None
        return {text: future.result() for text, future in futures.items()}


def _spans(
    text: str, pieces: Sequence[Range], quotes: Mapping[str, Sequence[Quote] | None], work: Work
) -> list[Span] | None:
    """Return the spans of all pieces of a text, or None if any piece has no usable answer."""
    spans = []
    for start, end in pieces:
        if (piece_quotes := quotes[text[start:end]]) is None:
            return None
        placed, dropped = place_quotes(text[start:end], piece_quotes)
        spans += [replace(span, start=span.start + start, end=span.end + start) for span in placed]
        work.counts["dropped_quotes"] += dropped
    return spans
