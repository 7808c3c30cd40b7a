"""Summing gradients over ranks, inside the compiled step."""

import itertools
import math
from collections.abc import Sequence

from mindspore import Tensor, nn, ops

Tensors = tuple[Tensor, ...]
each = ops.Map()  # compiles ten times faster than a Python loop
BUFFER_VALUES = 8 * 2**20  # 32 MB: a few buffers for a ResNet-50, one for a small network


class FusedSum(nn.Cell):
    """An all-reduce that packs its tensors into a few flat buffers, because each call has a fixed cost."""

    def __init__(self, shapes: Sequence[tuple[int, ...]], buffer_values: int = BUFFER_VALUES) -> None:
        super().__init__(auto_prefix=False)
        self.all_reduce, self.reshape, self.slice = ops.AllReduce(), ops.Reshape(), ops.Slice()
        self.shapes, self.flat_shapes = tuple(shapes), tuple((math.prod(shape),) for shape in shapes)
        firsts, offsets, used = [0], [], 0
        for index, (size,) in enumerate(self.flat_shapes):
            if used and used + size > buffer_values:
                firsts.append(index)
                used = 0
            offsets.append((used,))
            used += size
        self.offsets = tuple(offsets)
        self.buffers = tuple(itertools.pairwise([*firsts, len(shapes)]))  # as ranges of tensors

    def construct(self, tensors: Tensors) -> Tensors:
        flat = each(self.reshape, tensors, self.flat_shapes)
        sums = flat[:0]
        total = flat[0]
        for first, end in self.buffers:
            total = self.all_reduce(ops.depend(ops.cat(flat[first:end]), total))  # in the same order on every rank
            sums += each(ops.partial(self.slice, total), self.offsets[first:end], self.flat_shapes[first:end])
        return each(self.reshape, sums, self.shapes)
