"""Shuffled batch norm. If a query and its key share their batch statistics, those alone give the pair away."""

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops


class SplitBatchNorm(nn.Cell):
    """Sample n is normalised in group n mod `splits`, as if each group were on a device of its own."""

    def __init__(self, channels: int, epsilon: float, splits: int) -> None:
        super().__init__()
        self.splits = splits
        self.gamma, self.beta = (Parameter(Tensor(np.full(channels, value, np.float32))) for value in (1, 0))
        self.moving_mean, self.moving_variance = (
            Parameter(Tensor(np.full(splits * channels, value, np.float32)), requires_grad=False) for value in (0, 1)
        )
        self.by_batch = ops.BatchNorm(is_training=True, epsilon=epsilon, momentum=0.1)  # the share that is new
        self.by_history = ops.BatchNorm(is_training=False, epsilon=epsilon)
        self.to_float(ms.float32)

    def construct(self, x: Tensor) -> Tensor:
        if not self.training:
            mean = self.moving_mean.reshape(self.splits, -1).mean(axis=0)
            variance = self.moving_variance.reshape(self.splits, -1).mean(axis=0)
            return self.by_history(x, self.gamma, self.beta, mean, variance)[0]
        batch, channels, height, width = x.shape
        groups = x.reshape(batch // self.splits, self.splits * channels, height, width)
        gamma, beta = ops.tile(self.gamma, (self.splits,)), ops.tile(self.beta, (self.splits,))
        return self.by_batch(groups, gamma, beta, self.moving_mean, self.moving_variance)[0].reshape(x.shape)


def key_order(batch_size: int, splits: int, num_ranks: int) -> np.ndarray:
    """For each place in the keys' global batch, the sample that goes there.

    The samples of each query group are dealt out over all key groups. Batches are random already, so one order serves.
    """
    places = np.arange(num_ranks * batch_size).reshape(num_ranks, -1, splits)
    groups = places.transpose(0, 2, 1).reshape(num_ranks * splits, -1)
    order = np.empty(places.size, np.int32)
    order[groups.T.ravel()] = groups.ravel()
    return order
