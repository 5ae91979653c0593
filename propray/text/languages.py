"""Tells whether a set of texts is in English."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any

_CHARACTERS_READ = 300
_MIN_FOREIGN_SHARE = 0.25
_MIN_LEAD_OVER_ENGLISH = 10
"""In log-likelihood. A few English words, such as a product's name, often look a little more like Dutch."""


def foreign_language(texts: Sequence[str]) -> str | None:
    """Return the code of the commonest language other than English, if such texts are a quarter or more."""
    languages = Counter(_language(text[:_CHARACTERS_READ]) for text in texts)
    del languages["en"]
    is_foreign = languages and languages.total() >= _MIN_FOREIGN_SHARE * len(texts)
    return languages.most_common(1)[0][0] if is_foreign else None


def _language(text: str) -> str:
    scores = dict(_identifier().rank(text))
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] - scores["en"] >= _MIN_LEAD_OVER_ENGLISH else "en"


@functools.cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)
