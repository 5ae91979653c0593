"""Defines the recipe keys under `method.teacher`, for a first teacher that needs no gold."""

import re
from typing import Annotated
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from propray.errors import ConfigError
from propray.recipe.hashing import UnhashedAt
from propray.recipe.values import Auto, Section, Text

KEY_VARIABLE = "OPENAI_API_KEY"
_WIDEST_SCALE = 100


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    has_only_version = [name for name, _ in parse_qsl(parts.query, keep_blank_values=True)] == ["api-version"]
    if "@" in parts.netloc or (parts.query and not has_only_version):
        # pydantic's own message would repeat the value, and with it the secret.
        raise ConfigError(
            "The language model's URL has a user name, a password or a query other than api-version, which "
            f"would be stored with the run. Remove it, and put the key in the variable {KEY_VARIABLE}."
        )
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("write the base URL of the API, such as http://localhost:8000/v1")
    return url


def base_url(url: str) -> str:
    """Return the API's base URL without its query, also if `url` is that of the chat request itself."""
    parts = urlsplit(url)
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return f"{parts.scheme}://{parts.netloc.lower()}{path}"


def _check_scale(scale: list[int]) -> list[int]:
    if len(scale) != 2 or not 0 < scale[1] - scale[0] <= _WIDEST_SCALE:
        raise ValueError(
            f"write the lowest and the highest score, at most {_WIDEST_SCALE} apart, as in [0, 5]"
        )
    return scale


def _check_template(template: str) -> str:
    if "{}" not in template:
        raise ValueError("write {} where the class goes")
    return template


class Endpoint(Section):
    """Where a language model is served, and how much may be asked of it. No model folder holds any of it."""

    url: Annotated[str, AfterValidator(_check_url)] | None = None
    """The base URL of an OpenAI-compatible API, such as `http://localhost:8000/v1`. The key, if it needs one,
    is read from `OPENAI_API_KEY`.
    """
    moved_from: Annotated[str, AfterValidator(_check_url)] | None = None
    """The server's first URL, under which its answers are stored. Set it after the same model has moved.
    Nothing is sent there."""
    max_requests: PositiveInt = 2000
    """The most requests that are ever sent to one server with one model and prompt, over all runs in the
    store. Retries count, except after a rate limit or a wrong key."""
    concurrency: Annotated[int, Field(ge=1, le=256)] = 4
    """The most requests that are in flight at once. Raise it for a server of your own, and lower it if you
    meet rate limits.
    """
    timeout: PositiveFloat = 120
    """The number of seconds to wait for an answer before sending the request again. Raise it for a slow
    server.
    """

    @property
    def server(self) -> str:
        """The URL under which the server's answers are stored, however the user spells it."""
        return re.sub(
            r"//(127\.0\.0\.1|0\.0\.0\.0|\[::1\])(?=[:/]|$)",
            "//localhost",
            base_url(self.moved_from or self.url or ""),
        )


class Llm(Endpoint):
    """A language model that labels or scores texts, or quotes spans from them."""

    model: Annotated[str, BeforeValidator(str)] | None = None
    """The name by which the server knows the model."""
    instructions: str = ""
    """Your guidelines for labelling, which are added to the prompt. Set them where the class names alone
    leave room for doubt.
    """
    examples: NonNegativeInt = 0
    """The number of rows of `data.train` that the prompt shows as examples. They are stored in the teacher's
    model folder. A few can improve the labels, but they make every request longer.
    """

    rounds: Annotated[PositiveInt, UnhashedAt(1)] = 1
    """The number of rounds in which a text classifier's only silver is asked for. The first takes random
    rows, and later ones doubtful rows."""

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint(**self.model_dump(include=set(Endpoint.model_fields)))


class Teacher(Section):
    """A first teacher that is made from class names, a list of terms or a rubric, and is not trained."""

    classes: str | None = None
    """A file of class names: one on each line, or a table with the columns `label` and `description`. Texts
    get the class whose embedding is nearest, unless `nli` or `llm` is set.
    """
    nli: str | None = None
    """The Hub name or folder of a natural language inference model, which then scores the `classes`. It is
    slower than embeddings, and it can give a text several labels.
    """
    template: Annotated[str, AfterValidator(_check_template)] | None = None
    """The sentence in which a class name without a description is read, with `{}` for the name. When unset,
    embeddings are of the bare name, and an NLI model reads `This text is about {}.` Set it if the classes are
    not topics.
    """
    terms: str | None = None
    """A table with the columns `term` and `label`. A row with `true` in a further column `regex` holds a
    regular expression.
    """
    case_sensitive: Auto | bool = False
    """Whether `terms` match only in the letter case in which they are written. With `auto`, that holds for
    short ones such as "Ca" and "WHO". Turn it on for names that are also common words.
    """
    unmatched: Text | None = None
    """The label of a text in which no term occurs. When unset, such a text gets no label, and no student
    learns from it. Set it if the terms describe only the class that you are looking for.
    """
    overlay: Annotated[bool, UnhashedAt(False)] = False
    """Whether a tagger that learns from `terms` keeps the list in its model folder, and lays the list's
    matches over its own spans. Turn it off if many matches are wrong, or for a model that is a network alone.
    """
    rubric: Annotated[str | None, UnhashedAt(None)] = None
    """A text file that tells a language model what each score means. Regression needs it in place of
    `classes`.
    """
    scale: Annotated[Annotated[list[int], AfterValidator(_check_scale)] | None, UnhashedAt(None)] = None
    """The lowest and the highest whole number that the `rubric` gives, such as `[0, 5]`."""
    llm: Llm | None = None
    """The keys of a language model, which then labels with the `classes`, or scores by the `rubric`."""

    @property
    def kind(self) -> str:
        """How the teacher labels: by `terms`, an `llm`, an `nli` model or `embeddings`."""
        return "terms" if self.terms else "llm" if self.llm else "nli" if self.nli else "embeddings"
