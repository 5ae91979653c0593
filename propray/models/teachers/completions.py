"""Reads what a server sends back: a chat completion, or one of the many ways of saying that there is none."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from propray.models.teachers.prompts import Reply

_OUT_OF_MONEY = re.compile(
    "insufficient_quota|credit_balance_exhausted|billing_not_active|spend_limit_exceeded"
)
_TOO_LONG = re.compile(r"too (long|large)|too many tokens|context.(length|size|window)|maximum model length")
_FILTERED = re.compile("content.(filter|management|policy)|moderation")
_LACKS_FEATURE = re.compile("support|unknown|unrecogni|unexpected|not (permitted|allowed)|deprecated|instead")
_GATEWAY_FAULT = 502


@dataclass
class Fault(Exception):
    """A request that brought no completion."""

    message: str
    status: int | None = None
    """The HTTP status, or the one that an error within a reply stands for. None means that no reply came."""
    details: str = ""
    """The whole error in lower case, with its codes."""
    retry_after: float = 0
    never_arrived: bool = False
    has_timed_out: bool = False

    @classmethod
    def of(cls, status: int, error: Any, headers: Mapping[str, str]) -> "Fault":
        message = error.get("message", error) if isinstance(error, dict) else error
        return cls(str(message or "no message"), status, str(error).lower(), _retry_after(headers))

    @property
    def is_free(self) -> bool:
        return self.never_arrived or (self.status or 500) < 500

    @property
    def is_out_of_money(self) -> bool:
        return self.status == 402 or bool(_OUT_OF_MONEY.search(self.details))

    @property
    def is_too_long(self) -> bool:
        return self.status == 413 or bool(_TOO_LONG.search(self.details))

    @property
    def lacks_feature(self) -> bool:
        return bool(_LACKS_FEATURE.search(self.details))

    @property
    def is_filtered(self) -> bool:
        return bool(_FILTERED.search(self.details))


def reply_in(content: bytes, headers: Mapping[str, str]) -> Reply | None:
    """Return the reply in a body that came with status 200, or None if the body is no chat completion.

    An error in the body raises a `Fault`.
    """
    try:
        body = json.loads(content)
        choice = (body.get("choices") or [{}])[0]
        ending = choice.get("finish_reason")
        if error := body.get("error") or choice.get("error") or (ending == "error" and "the reply broke off"):
            raise Fault.of(_status_in(error), error, headers)
        text = choice["message"].get("content") or ""
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if part["type"] == "text")
        text = whole_characters(text)
    except (AttributeError, LookupError, TypeError, ValueError):
        return None
    if ending in ("length", "content_filter"):
        return Reply(text, is_cut_off=True)
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        return Reply(text, [_token(item) for item in choice["logprobs"]["content"]])
    return Reply(text)


def whole_characters(text: str) -> str:
    """Replace each half of a character, which JSON can hold and UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def _token(item: Mapping[str, Any]) -> tuple[str, dict[str, float]]:
    rivals = [*(item.get("top_logprobs") or ()), item]
    logprobs = {whole_characters(rival["token"]): float(rival["logprob"]) for rival in rivals}
    return whole_characters(item["token"]), logprobs


def _status_in(error: Any) -> int:
    code = str(error.get("code")) if isinstance(error, dict) else ""
    return int(code) if re.fullmatch("[45][0-9][0-9]", code) else _GATEWAY_FAULT


def _retry_after(headers: Mapping[str, str]) -> float:
    """Return the seconds that the server asks to wait, as a number or a date, or 0 if it does not."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0, float(value))
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return 0
