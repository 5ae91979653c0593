"""Shows what a described teacher would do with the pool, without running a model or sending a request."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from propray.controller.plan.described_teacher import DescribedTeacher
from propray.controller.plan.plan import Plan
from propray.models.teachers.terms import TermFinder, ambiguous_terms
from propray.records import Record

_SHOWN = 10
_CHARACTERS_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4


def check_described_teacher(plan: Plan, sample: Sequence[Record]) -> dict[str, Any] | None:
    """Return figures on the plan's described teacher, from a sample of pool units."""
    if not (teacher := plan.described_teacher):
        return None
    figures: dict[str, Any] = {"kind": teacher.keys.kind, "labels": list(teacher.classes)}
    if teacher.terms:
        return figures | _term_figures(teacher, sample)
    return figures | (_request_figures(plan, teacher, sample) if teacher.prompt else {})


def _term_figures(teacher: DescribedTeacher, sample: Sequence[Record]) -> dict[str, Any]:
    """Count each label's terms and the units that it covers, the commonest matches, and the conflicts."""
    find = TermFinder(teacher.terms, teacher.keys.case_sensitive)
    matched = [[term for terms in find(record.text).values() for term in terms] for record in sample]
    labels = [{term.label for term in terms} for terms in matched]
    listed = Counter(term.label for term in teacher.terms)
    covered = Counter(label for names in labels for label in names)
    fired = Counter(term for terms in matched for term in terms)
    ambiguous = ambiguous_terms(teacher.terms, teacher.keys.case_sensitive)
    return {
        "sampled_units": len(sample),
        "coverage": {label: {"terms": count, "units": covered[label]} for label, count in listed.items()},
        "unmatched_units": sum(not names for names in labels),
        "mixed_units": sum(len(names) > 1 for names in labels),
        "commonest": [
            {"term": term.text, "label": term.label, "matches": count}
            for term, count in fired.most_common(_SHOWN)
        ],
        "ambiguous_terms": len(ambiguous),
        "conflicts": [
            {"term": group[0].text, "lines": {term.label: term.line for term in group}}
            for group in ambiguous[:_SHOWN]
        ],
    }


def _request_figures(plan: Plan, teacher: DescribedTeacher, sample: Sequence[Record]) -> dict[str, Any]:
    """Estimate the requests and their input tokens, before retries and whatever the store already holds."""
    prompt, llm = teacher.prompt, teacher.keys.llm
    cache = teacher.response_cache(plan.recipe)
    assert prompt and llm and cache
    scored = teacher.texts_to_ask(plan.gold.scored_records, plan.recipe)
    silver = plan.silver_rows if sample else 0
    characters = sum(map(len, scored)) + (silver and silver * fmean(len(record.text) for record in sample))
    requests = len(scored) + silver
    characters += requests * sum(len(message["content"]) for message in prompt.messages)
    framing = requests * (len(prompt.messages) + 1) * _TOKENS_PER_MESSAGE
    return {
        "url": llm.url,
        "model": llm.model,
        "prompt": list(prompt.messages),
        "requests": requests,
        "sent": cache.sent,
        "max_requests": llm.max_requests,
        "input_tokens": round(characters / _CHARACTERS_PER_TOKEN) + framing,
    }
