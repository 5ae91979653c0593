"""Chooses the options of a request, from what a server has refused so far."""

from collections.abc import Collection, Iterator
from itertools import combinations
from typing import Any

from propray.models.teachers.prompts import Prompt

CAP = "max_tokens"
_RETRY_TEMPERATURE = 0.7
_FIRST_CAP = 2048
"""This leaves room for the thoughts of a model whose thinking cannot be switched off."""
_SMALLEST_CAP = 32
_CAP_STEP = 4
_WORDS = {
    "logprobs": ("logprob",),
    "response_format": ("response_format", "schema", "grammar"),
    "temperature": ("temperature",),
    CAP: ("max_tokens", "max_completion_tokens"),
    "reasoning_effort": ("reasoning", "think"),
}
"""The words by which a complaint names each option. If it names several, the first is at fault."""
_DISPENSABLE = ("reasoning_effort", "logprobs", "response_format", "temperature")


class RequestOptions:
    """The forms that each option can still take, best first. An option with none left is not sent."""

    def __init__(self, prompt: Prompt) -> None:
        schema = {"name": "answer", "strict": True, "schema": prompt.schema}
        self._forms: dict[str, list[Any]] = {
            "logprobs": [10, 5] if prompt.question in ("label", "score") else [],
            "response_format": [{"type": "json_schema", "json_schema": schema}],
            "temperature": [_RETRY_TEMPERATURE],
            # Servers that predate the second name ignore it, which would leave them without a cap.
            CAP: ["max_tokens", "max_completion_tokens"],
            "reasoning_effort": ["none", "minimal", "low"],
        }
        self._wanted = self._left

    @property
    def _left(self) -> list[str]:
        return [name for name, forms in self._forms.items() if forms]

    @property
    def lacking(self) -> list[str]:
        """The options that were given up. A model that takes no `reasoning_effort` seldom needs one."""
        return [name for name in self._wanted if not self._forms[name] and name != "reasoning_effort"]

    def fields(self, samples: bool, cap: int, without: Collection[str]) -> dict[str, Any]:
        """Return the fields of a request's body. Unless it `samples`, its temperature is 0."""
        fields = {name: self._forms[name][0] for name in self._left if name not in without}
        if "logprobs" in fields:
            fields.update(logprobs=True, top_logprobs=fields["logprobs"])
        if "temperature" in fields and not samples:
            fields["temperature"] = 0
        if CAP in fields:
            cap_name = fields.pop(CAP)
            fields[cap_name] = cap
        return fields

    def caps(self, was_cut_off: bool) -> Iterator[int]:
        """Yield ever smaller caps on an answer's tokens, as prompt and cap must both fit the context."""
        cap = _FIRST_CAP * (_CAP_STEP if was_cut_off else 1)
        while cap >= _SMALLEST_CAP:
            yield cap
            cap //= _CAP_STEP

    def guesses(self) -> list[tuple[str, ...]]:
        """Return the sets of options to leave out when a server does not say what it objects to.

        The smallest come first, so that no option is lost for another's fault. The cap is never among them.
        """
        names = [name for name in _DISPENSABLE if self._forms[name]]
        return [guess for size in range(1, len(names) + 1) for guess in combinations(names, size)]

    def named_in(self, complaint: str) -> str | None:
        """Return the option that a complaint in lower case objects to, if it names one."""
        return next((name for name in self._left if any(word in complaint for word in _WORDS[name])), None)

    def step_down(self, name: str) -> None:
        self._forms[name].pop(0)

    def give_up(self, names: Collection[str]) -> None:
        for name in names:
            self._forms[name].clear()
