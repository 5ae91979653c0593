"""Sends requests to an OpenAI-compatible server. Only this module sees the key."""

import os
import re
import threading
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import openai

from propray import progress
from propray.errors import ConfigError, ProprayError
from propray.models.teachers.ledger import Ledger, NotCharged
from propray.models.teachers.prompts import Prompt, Reply
from propray.recipe.teacher import KEY_VARIABLE, Endpoint

_TRIES = 8
_MAX_REFUSALS_IN_A_ROW = 20
_RESUMES = "The answers so far are kept, and running again resumes."
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 600
_RETRY_TEMPERATURE = 0.7
_RIVAL_TOKENS = 10
_MAX_TOKENS = {"label": 64, "labels": 512, "spans": 2048}
_REFUSED_REQUEST = (400, 413, 422)
_MENTIONS_KEY = re.compile("api.?key", re.IGNORECASE)
_PASSING_FAULT = (408, 409, 429)
_OPTION_WORDS = {
    "logprobs": ("logprob",),
    "response_format": ("response_format", "schema", "grammar"),
    "temperature": ("temperature",),
    "max_tokens": ("max_tokens",),
}
"""The options that a server may lack, in the order in which they are given up, with words for each."""


class Client:
    """Asks about one text at a time, from any number of threads once `has_answered` is set.

    The first request finds out which options the server takes, and fails on a wrong key, model or URL.
    """

    def __init__(self, endpoint: Endpoint, model: str, prompt: Prompt) -> None:
        self._url, self._model, self._prompt = endpoint.url, model, prompt
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise ConfigError(f"{KEY_VARIABLE} holds a character that no key has. Set it again.")
        self._api = openai.OpenAI(
            base_url=endpoint.url,
            # The client insists on a key, and local servers ignore it.
            api_key=self._key or "none",
            timeout=endpoint.timeout,
            max_retries=0,
            # A redirect would send the text to a URL that the user did not name.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )
        self._options = list(_OPTION_WORDS)
        self._paused_until, self._lock = 0.0, threading.Lock()
        self._refusals: list[tuple[str, int, str]] = []
        """The text, the attempt and the server's complaint of each refusal since the last answer."""
        self.has_answered = False

    def ask(self, text: str, attempt: int, ledger: Ledger, stop: threading.Event) -> Reply:
        """Return the reply, and store it in the ledger. Passing faults are waited out unless told to stop."""
        failures = 0
        while True:
            while (pause := self._paused_until - time.monotonic()) > 0 and not stop.wait(pause):
                pass
            if stop.is_set():
                raise ProprayError("Stopped.")
            sent_after_refusals = bool(self._refusals)
            try:
                with ledger.request():
                    reply = self._send(text, attempt)
                    ledger.write(text, attempt, reply)
                if sent_after_refusals:
                    self._store_refusals(ledger)
                return reply
            except NotCharged as refusal:
                error: Any = refusal.args[0]
            except openai.APIError as fault:
                error = fault
            if not self._objects_to_request(error):
                failures += 1
                self._pause_or_raise(error, failures)
            elif self.has_answered or not self._give_up_an_option(error):
                return self._refused(text, attempt, error)

    def check_has_answered(self) -> None:
        """Raise the server's complaint if it has refused texts and taken none."""
        if self._refusals and not self.has_answered:
            raise ConfigError(f"{self._refusals[-1][2]} Check the model's name, {self._model}, and the URL.")

    def _objects_to_request(self, error: Any) -> bool:
        """Return whether the server refused a request's text or options, and not its sender."""
        status = getattr(error, "status_code", None)
        is_forbidden_option = status == 403 and not self.has_answered and self._options_named_in(error)
        return status in _REFUSED_REQUEST or bool(is_forbidden_option)

    def _refused(self, text: str, attempt: int, error: Any) -> Reply:
        """Return an empty reply for a text that the server will not take, unless it refuses all texts."""
        with self._lock:
            self._refusals.append((text, attempt, self._describe(error)))
            in_a_row = len(self._refusals)
        if in_a_row >= _MAX_REFUSALS_IN_A_ROW:
            raise ProprayError(f"{self._describe(error)} {_RESUMES}")
        if in_a_row == 1:
            progress.warn(f"{self._describe(error)} The text starts {text[:40]!r}.")
        if not self.has_answered:
            self._options = list(_OPTION_WORDS)
        return Reply("")

    def _store_refusals(self, ledger: Ledger) -> None:
        """Store the refusals before an answer, which shows that they were of their texts and not of all."""
        with self._lock:
            refusals, self._refusals = self._refusals, []
        for text, attempt, _ in refusals:
            ledger.write(text, attempt, Reply(""))

    def _send(self, text: str, attempt: int) -> Reply:
        prompt = self._prompt
        options: dict[str, Any] = {
            "logprobs": True,
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "answer", "strict": True, "schema": prompt.schema},
            },
            "temperature": _RETRY_TEMPERATURE if attempt else 0,
            # A model that thinks aloud needs more room, which later attempts give it.
            "max_tokens": max(_MAX_TOKENS[prompt.question], _MAX_TOKENS["spans"] if attempt else 0),
        }
        options = {name: options[name] for name in self._options}
        if options.pop("logprobs", False) and prompt.question == "label":
            options.update(logprobs=True, top_logprobs=_RIVAL_TOKENS)
        messages: Any = [*prompt.messages, {"role": "user", "content": text}]
        try:
            completion = self._api.chat.completions.create(model=self._model, messages=messages, **options)
        except openai.APIError as error:
            never_arrived = type(error.__cause__).__name__ == "ConnectError"
            if never_arrived or getattr(error, "status_code", 500) < 500:
                raise NotCharged(error) from None
            raise
        except ValueError:
            completion = None
        return self._reply_in(completion)

    def _reply_in(self, completion: Any) -> Reply:
        try:
            choice = completion.choices[0]
            content = self._without_key(choice.message.content or "")
        except (AttributeError, IndexError, TypeError):
            if self.has_answered:
                return Reply("")
            raise ConfigError(
                f"{self._url} did not answer with a chat completion. Name the API's base URL, "
                "which usually ends in /v1."
            ) from None
        lacking = [name for name in _OPTION_WORDS if name not in self._options]
        if lacking and not self.has_answered:
            progress.note(f"{self._url} is asked without {', '.join(lacking)}, as it refused that request.")
        self.has_answered = True
        with suppress(AttributeError, TypeError):
            tokens = [
                (
                    item.token,
                    {rival.token: float(rival.logprob) for rival in [*(item.top_logprobs or ()), item]},
                )
                for item in choice.logprobs.content
            ]
            if (written := "".join(token for token, _ in tokens)) == self._without_key(written):
                return Reply(content, tokens)
        return Reply(content)

    def _give_up_an_option(self, error: Any) -> bool:
        """Drop the option that the server objects to, or else the next. Return whether any was left."""
        named = self._options_named_in(error)
        if not named and _MENTIONS_KEY.search(str(error.body)):
            raise self._key_error(error)
        if not named and self._model in str(error.body):
            raise ConfigError(f"{self._describe(error)} Check the model's name, {self._model}.")
        if not self._options:
            return False
        self._options.remove((named or self._options)[0])
        return True

    def _options_named_in(self, error: Any) -> list[str]:
        complaint = str(error.body).lower()
        return [name for name in self._options if any(word in complaint for word in _OPTION_WORDS[name])]

    def _key_error(self, error: Any) -> ConfigError:
        remedy = f"Check the key in {KEY_VARIABLE}." if self._key else f"Set {KEY_VARIABLE}."
        return ConfigError(f"{self._describe(error)} {remedy}")

    def _pause_or_raise(self, error: Any, failures: int) -> None:
        """Make all threads wait before their next request, or raise if waiting would not help."""
        status, complaint = getattr(error, "status_code", None), self._describe(error)
        if status in (401, 403):
            raise self._key_error(error)
        if status and status < 500 and status not in _PASSING_FAULT:
            raise ConfigError(
                f"{complaint} Check the model's name, {self._model}, and the URL, which usually ends in /v1."
            )
        if not (self.has_answered or status or isinstance(error, openai.APITimeoutError)):
            raise ConfigError(f"{complaint} Check the URL, and that the server is running.")
        seconds = _retry_after(error) or _FIRST_PAUSE_SECONDS * 2 ** (failures - 1)
        is_out_of_credit = error.code == "insufficient_quota"
        if failures >= _TRIES or seconds > _LONGEST_PAUSE_SECONDS or is_out_of_credit:
            raise ProprayError(f"{complaint} {_RESUMES}")
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def _describe(self, error: Any) -> str:
        if not hasattr(error, "status_code"):
            return f"{self._url} gave no answer: {error.message}"
        body = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        message = " ".join(self._without_key(str(body or "no message")).split())[:300]
        return f"{self._url} answered with status {error.status_code}: {message.rstrip('.')}."

    def _without_key(self, text: str) -> str:
        # Placeholders such as "x" are no secret, and would damage answers.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def _retry_after(error: Any) -> float:
    """Return the seconds that the server asks to wait, as a number or a date, or 0 if it does not."""
    value = error.response.headers.get("retry-after", "") if hasattr(error, "response") else ""
    with suppress(ValueError):
        return max(0, float(value))
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return 0
