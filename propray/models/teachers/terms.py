"""A model that labels with a list of terms and patterns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from propray.errors import DataError
from propray.formats.files import parquet
from propray.formats.files.teacher_files import Term
from propray.models import folder as model_folder
from propray.models.base import Work
from propray.models.runtime import Runtime
from propray.models.teachers.labeller import Answer, Labeller
from propray.paths import AnyPath
from propray.records import Span
from propray.store.files import atomic_write
from propray.text.matching import CaseSensitive, Match, Matcher, compile_pattern, longest_matches, search_form

TERMS_TABLE = "terms.parquet"


def check_patterns(terms: Sequence[Term], path: AnyPath) -> None:
    """Refuse the first regular expression that does not compile."""
    for term in (term for term in terms if term.is_regex):
        try:
            compile_pattern(term.text, True)
        except ValueError as error:
            raise DataError(
                f"{path} line {term.line}: {term.text!r} is not a regular expression that RE2 takes "
                f"({error}). RE2 has no look-around and no back-references."
            ) from None


def write_terms(terms: Sequence[Term], folder: AnyPath) -> None:
    columns = dict(zip(Term._fields, zip(*terms, strict=True), strict=True))
    with atomic_write(folder / TERMS_TABLE) as draft:
        pq.write_table(pa.table(columns), draft, compression="zstd")


def read_stored_terms(folder: AnyPath) -> list[Term]:
    columns = parquet.table(folder / TERMS_TABLE).to_pydict()
    return list(map(Term, *(columns[name] for name in Term._fields)))


def ambiguous_terms(terms: Sequence[Term], case_sensitive: CaseSensitive) -> list[list[Term]]:
    """Return the groups of terms that match the same text and have different labels."""
    first_by_form: dict[str, Term] = {}
    groups: dict[str, dict[str, Term]] = {}
    for term in terms:
        form = term.text if term.is_regex else search_form(term.text, case_sensitive is True)
        if (first := first_by_form.setdefault(form, term)).label != term.label:
            groups.setdefault(form, {first.label: first}).setdefault(term.label, term)
    return [list(group.values()) for group in groups.values()]


class TermFinder:
    """Finds the longest matches of a list's terms and patterns."""

    def __init__(
        self, terms: Sequence[Term], case_sensitive: CaseSensitive, reads_punctuation: bool = True
    ) -> None:
        plain, patterns = ([term for term in terms if term.is_regex is kind] for kind in (False, True))
        self._terms = plain + patterns
        self._matcher = Matcher(
            [term.text for term in plain], [term.text for term in patterns], case_sensitive, reads_punctuation
        )

    def __call__(self, text: str) -> dict[tuple[int, int], list[Term]]:
        """Return each matched range with its terms, one for each label, in the order of the list."""
        found: dict[tuple[int, int], dict[str, Term]] = {}
        for match in sorted(longest_matches(self._matcher(text)), key=self._place):
            term = self._terms[match.entry]
            found.setdefault((match.start, match.end), {}).setdefault(term.label, term)
        return {place: list(terms.values()) for place, terms in found.items()}

    def _place(self, match: Match) -> tuple[int, int]:
        return match.start, self._terms[match.entry].line


class TermList(Labeller):
    """A predictor that marks the matches, or gives a text the labels of its matches."""

    def __init__(self, folder: AnyPath, runtime: Runtime) -> None:
        description = model_folder.read_description(folder)
        super().__init__(description)
        options = description["case_sensitive"], description.get("reads_punctuation", False)
        self._find = TermFinder(read_stored_terms(folder), *options)
        self._unmatched = description["unmatched"]

    def answers(self, rows: pa.Table, work: Work) -> list[Answer]:
        answer = self._spans if self.finds_spans else self._probabilities
        return [answer(self._find(text)) for text in rows["text"].to_pylist()]

    def _spans(self, found: Mapping[tuple[int, int], Sequence[Term]]) -> list[Span]:
        return [Span(start, end, terms[0].label) for (start, end), terms in found.items()]

    def _probabilities(self, found: Mapping[Any, Sequence[Term]]) -> dict[str, float] | None:
        votes = Counter(term.label for terms in found.values() for term in terms)
        if not votes and self._unmatched:
            votes[self._unmatched] = 1
        if self.info.settings["independent"]:
            return dict.fromkeys(votes, 1.0)
        return {label: count / votes.total() for label, count in votes.items()} or None
