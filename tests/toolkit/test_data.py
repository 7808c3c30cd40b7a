import multiprocessing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import wait_until
from mszoo.common import UserError
from mszoo.toolkit.data.loader import Batches, load


class Numbers:
    def __init__(self, size):
        self.size, self.served = size, multiprocessing.Value("i", 0)

    def __len__(self):
        return self.size

    def sample(self, index, rng):
        with self.served.get_lock():
            self.served.value += 1
        return index, rng.random()


@given(st.integers(1, 40), st.integers(1, 5), st.integers(1, 4), st.integers(0, 30), st.integers(0, 2**40))
def test_n_ranks_see_what_one_rank_of_n_times_the_batch_sees(size, batch, ranks, number, seed):
    parts = [Batches(Numbers(size), seed, batch, rank, ranks)[number] for rank in range(ranks)]
    whole = Batches(Numbers(size), seed, batch * ranks)[number]
    for column in (0, 1):
        np.testing.assert_array_equal(np.concatenate([part[column] for part in parts]), whole[column])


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
        wait_until(lambda: numbers.served.value >= 4, 60)  # one is used, one is received, and each worker holds one
    assert numbers.served.value == 4
    assert not multiprocessing.active_children()


class Listed(list):
    def sample(self, index, rng):
        return self[index]


def test_pythons_numbers_become_32_bit_arrays_and_numpys_keep_their_type():
    batch = Batches(Listed([(3, 0.5, True, [1, 2], np.uint8(7))]), seed=0, batch_size=2)[0]
    assert [array.dtype.name for array in batch] == ["int32", "float32", "bool", "int32", "uint8"]
    assert [array[1].tolist() for array in batch] == [3, 0.5, True, [1, 2], 7]


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([(0, np.zeros((2, 4))), (0, np.zeros((3, 4)))], r"the shape of item 1 is \([23], 4\) in sample\([01]\)"),
        ([(0, 1), (0,)], r"item 1 is .*missing"),
        ([(0, "cat")], r"item 1 of sample\(0\) is 'cat'"),
        ([([[1, 2], [3]],)], r"item 0 of sample\(0\)"),
        ([np.zeros((2, 2))], "it must return a tuple"),
    ],
)
def test_a_sample_that_cannot_be_batched_is_named(samples, message):
    with pytest.raises(UserError, match=message), load(Batches(Listed(samples), 0, 2), range(1), 1) as stream:
        next(stream)
