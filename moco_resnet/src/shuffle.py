"""Shuffled batch norm. If a query and its key share their batch statistics, those alone reveal the pair."""

import numpy as np


def key_order(batch_size: int, splits: int, num_ranks: int) -> np.ndarray:
    """Return the index of the sample that goes to each place in the keys' global batch.

    The samples of each query group are dealt out over all key groups. Batches are random already, so one order serves.
    """
    places = np.arange(num_ranks * batch_size).reshape(num_ranks, -1, splits)
    groups = places.transpose(0, 2, 1).reshape(num_ranks * splits, -1)
    order = np.empty(places.size, np.int32)
    order[groups.T.ravel()] = groups.ravel()
    return order
