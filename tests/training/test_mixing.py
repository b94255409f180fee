from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_grounding.training.mixing import Mixture

sources = st.lists(st.tuples(st.integers(1, 40), st.floats(0.01, 50)), min_size=1, max_size=4)
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def epoch(mixture, number):
    return [mixture[number * mixture.epoch_size + offset] for offset in range(mixture.epoch_size)]


@seeded
@given(sources, st.integers(0, 5))
def test_each_source_gets_its_share_to_within_a_row(sources, number):
    sizes, weights = zip(*sources, strict=True)
    counts = np.histogram(epoch(Mixture(sizes, weights, 0), number), np.cumsum([0, *sizes]))[0]
    assert np.abs(counts - np.array(weights) / sum(weights) * sum(sizes)).max() <= 1


@seeded
@given(sources, st.integers(0, 5))
def test_mixed_by_size_an_epoch_has_every_row_once(sources, number):
    sizes = [size for size, _ in sources]
    assert sorted(epoch(Mixture(sizes, sizes, 0), number)) == list(range(sum(sizes)))


def test_a_large_source_with_a_small_share_is_walked_through():
    mixture = Mixture([90, 10], [3, 7], 0)
    seen = Counter(row for number in range(3) for row in epoch(mixture, number))
    assert [seen[row] for row in range(100)] == [1] * 90 + [21] * 10


def test_a_share_of_less_than_a_row_still_has_its_turns():
    mixture = Mixture([9, 1], [99, 1], 0)
    assert 15 < sum(mixture[position] == 9 for position in range(3000)) < 45


def test_the_order_depends_on_the_seed_and_epoch_but_not_on_earlier_look_ups():
    walked = Mixture([20, 10], [1, 1], 0)
    epochs = [epoch(walked, number) for number in range(3)]
    assert epoch(Mixture([20, 10], [1, 1], 0), 2) == epochs[2] != epochs[1]
    assert epoch(Mixture([20, 10], [1, 1], 1), 2) != epochs[2]
