from typing import Annotated

from propray.recipe.hashing import UnhashedAt, hashed_values
from propray.recipe.values import Section


class Inner(Section):
    rate: float = 0.1
    added: Annotated[int, UnhashedAt(0)] = 5


class Outer(Section):
    inner: Inner = Inner()
    rounds: tuple[()] | list[Inner] = ()
    workers: int = 1


def test_a_new_key_stays_out_of_the_hash_only_while_it_gives_the_old_behaviour():
    assert hashed_values(Inner(added=0)) == {"rate": 0.1}
    assert hashed_values(Inner(added=1)) == {"rate": 0.1, "added": 1}
    assert hashed_values(Inner()) == {"rate": 0.1, "added": 5}, "A new default is a new behaviour."


def test_keys_are_left_out_of_inner_sections_and_lists_too():
    section = Outer(inner=Inner(added=0), rounds=[Inner(added=0), Inner(added=2)])
    assert hashed_values(section, {"workers"}) == {
        "inner": {"rate": 0.1},
        "rounds": [{"rate": 0.1}, {"rate": 0.1, "added": 2}],
    }
