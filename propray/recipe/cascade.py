"""Defines the recipe keys under `method.cascade`."""

from typing import Annotated, Literal

from pydantic import Field

from propray.recipe.values import Section

_Target = Annotated[float, Field(gt=0, le=1)]


class CascadeKeys(Section):
    """How closely the cascade of an n-gram student and its teacher must follow the teacher."""

    agreement: _Target = 0.97
    """The share of held-out silver on which the cascade must give the teacher's answer. Lower it to pass
    fewer rows on to the teacher.
    """
    rare_agreement: _Target = 0.9
    """The same among the rows of the rare classes, which have under half of an even share. A row that the
    cascade wrongly adds to them counts as an error too. Raise it if a rare class is what you want.
    """
    kept_spans: _Target = 0.985
    """The share of the teacher's spans in held-out silver that a tagger's gate must let through. Each span
    counts by its score. Lower it to skip more units.
    """
    unsure_spans: Literal["skip", "keep"] = "skip"
    """Whether a gate may `skip` the kinds of text in which the teacher only guesses at spans, or must `keep`
    them."""
