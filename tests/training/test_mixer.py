from collections import Counter
from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

from propray.training.mixer import Mixer, steps_to_read_silver

GOLD, SILVER = 0, 1
sizes = st.tuples(st.integers(1, 300), st.integers(1, 300))
shares = st.builds(lambda gold, silver: Fraction(gold, gold + silver), st.integers(0, 5), st.integers(1, 5))
batch_sizes, step_counts, seeds = st.integers(1, 9), st.integers(1, 80), st.integers(0, 99)


def length(draw):
    return draw.row * 7 % 50


def batches(sizes, share, batch_size, steps, seed):
    mixer = Mixer(sizes, (share, 1 - share), batch_size, steps, seed, length)
    return [mixer.batch(step) for step in range(steps)]


@given(sizes, shares, batch_sizes, step_counts, seeds)
def test_the_ratio_holds_and_no_example_repeats_before_all_have_come(sizes, share, batch_size, steps, seed):
    drawn = batches(sizes, share, batch_size, steps, seed)
    assert {len(batch) for batch in drawn} == {batch_size}
    counts = Counter(draw for batch in drawn for draw in batch)
    per_source = [[counts[source, row] for row in range(sizes[source])] for source in (GOLD, SILVER)]
    assert sum(map(sum, per_source)) == steps * batch_size
    assert abs(sum(per_source[GOLD]) - share * steps * batch_size) < 1
    assert all(max(times) - min(times) <= 1 for times in per_source)


@given(sizes, shares, batch_sizes, step_counts, seeds, st.data())
def test_a_batch_depends_on_seed_and_step_alone(sizes, share, batch_size, steps, seed, data):
    step = data.draw(st.integers(0, steps - 1))
    assert (
        Mixer(sizes, (share, 1 - share), batch_size, steps, seed, length).batch(step)
        == batches(sizes, share, batch_size, steps, seed)[step]
    )


@given(sizes, shares, batch_sizes, seeds)
def test_the_default_length_reads_all_the_silver(sizes, share, batch_size, seed):
    drawn = batches(sizes, share, batch_size, steps_to_read_silver(sizes[SILVER], share, batch_size), seed)
    assert len({draw for batch in drawn for draw in batch if draw.source == SILVER}) == sizes[SILVER]


def test_batches_hold_similar_lengths_from_both_sources_in_shuffled_order():
    drawn = batches((1000, 1000), Fraction(1, 2), 16, 32, 0)
    longest = [max(map(length, batch)) for batch in drawn]
    assert 16 * sum(longest) < 1.05 * sum(length(draw) for batch in drawn for draw in batch)
    assert longest != sorted(longest)
    assert all({draw.source for draw in batch} == {GOLD, SILVER} for batch in drawn)
    assert drawn != batches((1000, 1000), Fraction(1, 2), 16, 32, 1)


def test_a_huge_source_is_sampled_evenly_without_a_table():
    rows = [draw.row for batch in batches((1, 10**10), Fraction(0), 100, 32, 0) for draw in batch]
    assert all(250 < count < 390 for count in Counter(row // 10**9 for row in rows).values())


@given(st.lists(st.integers(0, 5), min_size=1, max_size=5).filter(any), batch_sizes, step_counts, seeds)
def test_any_number_of_sources_get_their_shares(parts, batch_size, steps, seed):
    source_shares = [Fraction(part, sum(parts)) for part in parts]
    mixer = Mixer([7] * len(parts), source_shares, batch_size, steps, seed, length)
    counts = Counter(draw.source for step in range(steps) for draw in mixer.batch(step))
    assert counts.total() == steps * batch_size
    for source, share in enumerate(source_shares):
        assert abs(counts[source] - share * steps * batch_size) < source + 1
        assert share or not counts[source]
