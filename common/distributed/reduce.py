"""Summing gradients over ranks, inside the compiled step."""

import math
from collections.abc import Sequence

from mindspore import Tensor, nn, ops

BUFFER_VALUES = 8 * 2**20  # 32 MB: a few buffers for a ResNet-50, one for a small network


class FusedSum(nn.Cell):
    """Packs tensors into a few flat buffers, because each all-reduce has a fixed cost."""

    def __init__(self, shapes: Sequence[tuple[int, ...]], buffer_values: int = BUFFER_VALUES) -> None:
        super().__init__(auto_prefix=False)
        self.all_reduce = ops.AllReduce()
        buffers: list[list[tuple[int, int, int, tuple[int, ...]]]] = [[]]
        used = 0
        for index, shape in enumerate(shapes):
            size = math.prod(shape)
            if used and used + size > buffer_values:
                buffers.append([])
                used = 0
            buffers[-1].append((index, used, size, shape))
            used += size
        self.layout = tuple(map(tuple, buffers))

    def construct(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        sums = []
        total = tensors[0]
        for members in self.layout:
            packed = ops.cat([tensors[member[0]].reshape(-1) for member in members])
            total = self.all_reduce(ops.depend(packed, total))  # in the same order on every rank
            for _, start, size, shape in members:
                sums.append(ops.slice(total, (start,), (size,)).reshape(shape))
        return sums
