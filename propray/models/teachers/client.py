"""Sends requests to an OpenAI-compatible server. Only this module sees the key.

An answer that cannot be used is asked for again at a higher temperature, and is stored. A reply that is
empty, cut off or an unfinished thought is asked for again with more tokens, and is not stored. After a rate
limit or a server's fault, all requests wait. After a refusal without a clear cause, or several unfinished
rows in a row, a probe tells a fault of one text from a fault of the server.
"""

import functools
import os
import re
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import PureWindowsPath
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import openai

from propray import progress
from propray.errors import ConfigError, ProprayError
from propray.models.teachers.completions import Fault, reply_in, whole_characters
from propray.models.teachers.prompts import Prompt, Reply
from propray.models.teachers.request_options import CAP, RequestOptions
from propray.models.teachers.response_cache import ResponseCache
from propray.recipe.teacher import KEY_VARIABLE, Endpoint, base_url

_TRIES = 8
_MAX_UNFINISHED_IN_A_ROW = 5
_RESUMES = "The answers so far are kept, and running again resumes."
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 600
_LISTING_SECONDS = 5
_REFUSED_REQUEST = (400, 413, 422)
_PASSING_FAULT = (408, 409, 429)
_MENTIONS_KEY = re.compile("api.?key")
_PROBE = "Hello."
"""A text that any working server takes. It tells a fault of one text from a fault of all."""

_Send = Callable[[int, Collection[str]], Reply | Fault]
"""Sends one text under a cap on tokens and without some options, and returns the reply or the refusal."""


class Client:
    """Asks about one text at a time, from any number of threads once `has_answered` is set.

    The first request finds out which options the server takes, and fails on a wrong key, model or URL.
    """

    def __init__(self, endpoint: Endpoint, model: str, prompt: Prompt, cache: ResponseCache) -> None:
        self._url, self._model, self._prompt, self._cache = str(endpoint.url), model, prompt, cache
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise ConfigError(f"{KEY_VARIABLE} holds a character that no key has. Set it again.")
        azure_query = dict(parse_qsl(urlsplit(self._url).query))
        self._api = openai.OpenAI(
            base_url=base_url(self._url),
            # The client insists on a key, and local servers ignore it.
            api_key=self._key or "none",
            default_query=azure_query,
            default_headers={"api-key": self._key} if azure_query and self._key else None,
            timeout=endpoint.timeout,
            max_retries=0,
            # A redirect would send the text to a URL that the user did not name.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )
        self._options = RequestOptions(prompt)
        self._paused_until, self._unfinished_in_a_row, self._has_warned = 0.0, 0, False
        self.has_answered = False

    def loaded_file(self) -> str | None:
        """Return the name of the file that llama.cpp serves, or None for any other server or none."""
        with suppress(openai.APIError, LookupError, TypeError, ValueError):
            listing = self._api.models.with_raw_response.list(timeout=_LISTING_SECONDS)
            (model,) = listing.http_response.json()["data"]
            if model["owned_by"] == "llamacpp":
                # This kind of path takes both separators.
                return whole_characters(PureWindowsPath(model["id"]).name)
        return None

    def ask(self, text: str, attempt: int, stop: threading.Event) -> Reply | None:
        """Return the answer and store it, or None if the server works but has no answer to this text.

        Passing faults are waited out unless told to stop. A server that answers no text raises.
        """
        outcome = self._whole_reply(text, attempt, stop)
        if isinstance(outcome, Reply) and outcome.answer:
            self._unfinished_in_a_row = 0
            return outcome
        if isinstance(outcome, Fault):
            is_fault_of_text = self.has_answered and (outcome.is_too_long or outcome.is_filtered)
        else:
            self._unfinished_in_a_row += 1
            is_fault_of_text = self._unfinished_in_a_row < _MAX_UNFINISHED_IN_A_ROW
        if not is_fault_of_text:
            self._check_answers_a_probe(stop)
        if not self._has_warned:
            self._has_warned = True
            progress.warn(f"{self._describe(outcome)} The text starts {text[:40]!r}, and is set aside.")
        return None

    def _check_answers_a_probe(self, stop: threading.Event) -> None:
        outcome = self._whole_reply(_PROBE, 0, stop)
        if isinstance(outcome, Reply) and outcome.answer:
            self._unfinished_in_a_row = 0
        elif self.has_answered:
            raise ProprayError(f"{self._describe(outcome)} {_RESUMES}")
        else:
            raise ConfigError(
                f"{self._describe(outcome)} Check the model's name, {self._model}, and the URL."
            )

    def _whole_reply(self, text: str, attempt: int, stop: threading.Event) -> Reply | Fault:
        """Ask, and ask once more with more room if the reply is unfinished."""
        send = functools.partial(self._send_until_served, text, attempt, stop)
        outcome = self._accepted_reply(functools.partial(send, attempt > 0), was_cut_off=False)
        if isinstance(outcome, Reply) and not outcome.answer:
            # An answer that has no end is repeating itself, as it would again at temperature 0.
            samples = attempt > 0 or outcome.content.lstrip().startswith("{")
            return self._accepted_reply(functools.partial(send, samples), was_cut_off=True)
        return outcome

    def _accepted_reply(self, send: _Send, was_cut_off: bool) -> Reply | Fault:
        """Return the reply to the best request that the server takes, or else its last refusal.

        A smaller cap holds for this text alone. Options are given up for all texts, and only at the start.
        """
        for cap in self._options.caps(was_cut_off):
            outcome = self._send_without_named_options(send, cap, ())
            if isinstance(outcome, Reply) or outcome.is_filtered:
                break
        for guess in self._options.guesses():
            if isinstance(outcome, Reply) or self.has_answered or outcome.is_too_long or outcome.is_filtered:
                break
            outcome = self._send_without_named_options(send, cap, guess)
        return outcome

    def _send_without_named_options(self, send: _Send, cap: int, without: Collection[str]) -> Reply | Fault:
        while isinstance(outcome := send(cap, without), Fault) and not self.has_answered:
            if option := self._option_named_in(outcome):
                self._options.step_down(option)
            elif outcome.is_too_long or outcome.is_filtered:
                break
            elif _MENTIONS_KEY.search(outcome.details):
                raise self._key_error(outcome)
            elif self._model.lower() in outcome.details and CAP not in outcome.details:
                raise ConfigError(f"{self._describe(outcome)} Check the model's name, {self._model}.")
            else:
                break
        return outcome

    def _option_named_in(self, fault: Fault) -> str | None:
        """Return the option that the server lacks. A cap that is only too large for it is none."""
        # A model's name may hold a word such as "thinking".
        name = re.escape(self._model.lower())
        option = self._options.named_in(re.sub(rf"(?<!\w){name}(?!\w)", "", fault.details))
        return None if option == CAP and (fault.is_too_long or not fault.lacks_feature) else option

    def _send_until_served(
        self,
        text: str,
        attempt: int,
        stop: threading.Event,
        samples: bool,
        cap: int,
        without: Collection[str],
    ) -> Reply | Fault:
        """Return the reply, or the server's objection to the request. Passing faults are waited out."""
        failures = 0
        while True:
            while (pause := self._paused_until - time.monotonic()) > 0 and not stop.wait(pause):
                pass
            if stop.is_set():
                raise ProprayError("Stopped.")
            marker = self._cache.count_request()
            try:
                reply = self._send(text, self._options.fields(samples, cap, without))
            except Fault as fault:
                if fault.is_free:
                    self._cache.discount_request(marker)
                if self._objects_to_request(fault):
                    return fault
                failures += 1
                self._pause_or_raise(fault, failures)
                continue
            if reply.answer and text is not _PROBE:
                self._cache.write(text, attempt, reply, marker)
            if not self.has_answered:
                self._settle_options(without, reply)
            return reply

    def _send(self, text: str, fields: dict[str, Any]) -> Reply:
        messages: Any = [*self._prompt.messages, {"role": "user", "content": text}]
        try:
            response = self._api.chat.completions.with_raw_response.create(
                model=self._model, messages=messages, **fields
            )
        except openai.APIStatusError as error:
            raise Fault.of(error.status_code, error.body, error.response.headers) from None
        except openai.APIError as error:
            never_arrived = type(error.__cause__).__name__ == "ConnectError"
            has_timed_out = isinstance(error, openai.APITimeoutError)
            raise Fault(error.message, never_arrived=never_arrived, has_timed_out=has_timed_out) from None
        if reply := reply_in(response.content, response.headers):
            written = "".join(token for token, _ in reply.tokens)
            tokens = reply.tokens if written == self._without_key(written) else ()
            return reply._replace(content=self._without_key(reply.content), tokens=tokens)
        if self.has_answered:
            raise Fault("The reply is not a chat completion")
        raise ConfigError(
            f"{self._url} did not answer with a chat completion. Name the API's base URL, "
            "which usually ends in /v1."
        )

    def _settle_options(self, without: Collection[str], first: Reply) -> None:
        self._options.give_up(without)
        if lacking := self._options.lacking:
            progress.note(f"{self._url} is asked without {', '.join(lacking)}, as it refused that request.")
        if self._prompt.question == "label" and first.answer and not first.tokens:
            progress.note(f"{self._url} gives no log-probabilities, so each label has the probability 1.")
        self.has_answered = True

    def _objects_to_request(self, fault: Fault) -> bool:
        """Return whether the server refused a request's text or options, and not its sender."""
        if fault.status == 403:
            return fault.is_filtered or (not self.has_answered and bool(self._option_named_in(fault)))
        return fault.status in _REFUSED_REQUEST and not fault.is_out_of_money

    def _pause_or_raise(self, fault: Fault, failures: int) -> None:
        """Make all threads wait before their next request, or raise if waiting would not help."""
        status, complaint = fault.status, self._describe(fault)
        if fault.is_out_of_money:
            raise ProprayError(f"{complaint} Add credit to the account, or raise its limit. {_RESUMES}")
        if status in (401, 403):
            raise self._key_error(fault)
        if status and status < 500 and status not in _PASSING_FAULT:
            raise ConfigError(
                f"{complaint} Check the model's name, {self._model}, and the URL, which usually ends in /v1."
            )
        if not (self.has_answered or status or fault.has_timed_out):
            raise ConfigError(f"{complaint} Check the URL, and that the server is running.")
        seconds = fault.retry_after or _FIRST_PAUSE_SECONDS * 2 ** (failures - 1)
        if failures >= _TRIES or seconds > _LONGEST_PAUSE_SECONDS:
            raise ProprayError(f"{complaint} {_RESUMES}")
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def _key_error(self, fault: Fault) -> ConfigError:
        remedy = f"Check the key in {KEY_VARIABLE}." if self._key else f"Set {KEY_VARIABLE}."
        return ConfigError(f"{self._describe(fault)} {remedy}")

    def _describe(self, outcome: Reply | Fault) -> str:
        if isinstance(outcome, Reply):
            return (
                f"{self._url} twice gave a reply that is empty or cut off, as when a model thinks at length."
            )
        message = " ".join(self._without_key(whole_characters(outcome.message)).split())[:300].rstrip(".")
        what = f"answered with status {outcome.status}" if outcome.status else "gave no answer"
        return f"{self._url} {what}: {message}."

    def _without_key(self, text: str) -> str:
        # Placeholders such as "x" are no secret, and would damage answers.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text
