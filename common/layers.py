"""Layers with PyTorch's conventions, in which the published networks were written."""

import math

import mindspore as ms
from mindspore import Parameter, Tensor, nn, ops
from mindspore.common.initializer import Uniform, initializer

from .device import avoid_reference_convolutions

Pair = int | tuple[int, int]


class Conv2d(nn.Cell):
    """A convolution with a bias, and equal zero padding on both sides, for odd kernels.

    `nn.Conv2d` has no bias by default, and pads lopsidedly at stride 2.
    """

    def __init__(self, inputs: int, outputs: int, kernel: Pair, stride: int = 1, bias: bool = True) -> None:
        super().__init__()
        avoid_reference_convolutions()  # also for those who build a network without our scripts
        height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
        padding = (height // 2, height // 2, width // 2, width // 2)
        self.convolve = ops.Conv2D(outputs, (height, width), pad_mode="pad", pad=padding, stride=stride)
        bound = 1 / math.sqrt(inputs * height * width)
        self.weight = Parameter(_uniform((outputs, inputs, height, width), bound))
        self.bias = Parameter(_uniform((outputs,), bound)) if bias else None

    def kernel(self) -> Tensor:
        """The filters as they are applied. A subclass may compute them."""
        return self.weight

    def construct(self, x: Tensor) -> Tensor:
        x = self.convolve(x, self.kernel())
        return x if self.bias is None else ops.bias_add(x, self.bias)


def _uniform(shape: tuple[int, ...], bound: float) -> Tensor:
    return initializer(Uniform(bound), shape, ms.float32).init_data()
