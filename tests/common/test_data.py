import multiprocessing
import time

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mszoo.toolkit.data.loader import Batches, load


class Numbers:
    def __init__(self, size):
        self.size, self.served = size, multiprocessing.Value("i", 0)

    def __len__(self):
        return self.size

    def sample(self, index, rng):
        with self.served.get_lock():
            self.served.value += 1
        return np.array(index), np.array(rng.random())


@given(st.integers(1, 40), st.integers(1, 5), st.integers(1, 4), st.integers(0, 30), st.integers(0, 2**40))
def test_n_ranks_see_what_one_rank_of_n_times_the_batch_sees(size, batch, ranks, number, seed):
    shares = [Batches(Numbers(size), seed, batch, rank, ranks)[number] for rank in range(ranks)]
    whole = Batches(Numbers(size), seed, batch * ranks)[number]
    for column in (0, 1):
        np.testing.assert_array_equal(np.concatenate([share[column] for share in shares]), whole[column])


def test_each_epoch_has_each_sample_once_in_a_new_order_with_new_augmentation():
    indices, draws = Batches(Numbers(20), seed=0, batch_size=60)[0]
    epochs = indices.reshape(3, 20)
    assert (np.sort(epochs) == np.arange(20)).all()
    assert len({tuple(epoch) for epoch in epochs}) == 3 and len(set(draws)) == 60


class Images(Numbers):
    """Larger than a pipe's buffer, as real batches are."""

    def sample(self, index, rng):
        return (np.full((300, 300), super().sample(index, rng)[1]),)


def test_workers_run_ahead_but_not_far_and_end_with_the_stream():
    numbers = Images(10)
    with load(Batches(numbers, 0, 1), range(5, 10**9), num_workers=2) as stream:
        np.testing.assert_array_equal(next(stream), Batches(Images(10), 0, 1)[5])
        time.sleep(1)
        assert 1 < numbers.served.value <= 5
    assert not multiprocessing.active_children()
