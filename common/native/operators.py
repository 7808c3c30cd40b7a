"""The compiled functions as MindSpore operators, with their shapes and gradients."""

import functools
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..errors import first_line
from .build import count_cores, load_library

Shape = Sequence[int]
_library: Path | None = None


def choose(native: bool) -> str:
    """Set the path of the layers that are made from now on. Returns words for the log."""
    global _library
    _library = None
    if not native:
        return "stock kernels"
    try:
        _library = load_library()
    except (OSError, subprocess.CalledProcessError) as error:
        reason = error if isinstance(error, OSError) else error.stderr.decode(errors="replace")
        return f"stock kernels, as the faster native ones need a C++17 compiler ({first_line(reason)})"
    return f"native kernels on {count_cores()} threads"


def convolution() -> ops.Custom | None:
    """An operator of (stride, input, weights) that pads by (kernel - 1) // 2. None on the stock path."""
    return _operators(_library)[0] if _library else None


def transposed_convolution() -> ops.Custom | None:
    """Its transpose, whose output is `stride` times as large as the input."""
    return _operators(_library)[1] if _library else None


def max_pool() -> ops.Custom | None:
    """3x3, at stride 2, with a padding of 1."""
    return _operators(_library)[2] if _library else None


def stride_tensor(stride: int) -> Tensor:
    """The stride is this tensor's length: MindSpore remembers an output's shape by the inputs' shapes alone."""
    return Tensor(np.zeros(stride, np.float32))


def _convolved(stride: Shape, x: Shape, weights: Shape) -> Shape:
    return [x[0], weights[0], *((x[axis] - 2 + weights[axis] % 2) // stride[0] + 1 for axis in (2, 3))]


def _enlarged(stride: Shape, x: Shape, weights: Shape) -> Shape:
    return [x[0], weights[1], x[2] * stride[0], x[3] * stride[0]]


def _halved(x: Shape) -> Shape:
    return [x[0], x[1], (x[2] + 1) // 2, (x[3] + 1) // 2]


def _like_last(*shapes: Shape) -> Shape:
    return shapes[-1]


@functools.cache
def _operators(library: Path) -> tuple[ops.Custom, ...]:
    def operator(name: str, shape: Callable[..., Shape], bprop: Callable[..., object] | None = None) -> ops.Custom:
        return ops.Custom(f"{library}:{name}", shape, ms.float32, "aot", bprop)

    def convolve_back(stride: Tensor, x: Tensor, weights: Tensor, out: Tensor, grad: Tensor) -> tuple[Tensor, ...]:
        return stride, to_input(stride, grad, weights, x), to_weights(stride, x, grad, weights)

    def transpose_back(stride: Tensor, x: Tensor, weights: Tensor, out: Tensor, grad: Tensor) -> tuple[Tensor, ...]:
        return stride, convolve(stride, grad, weights), to_weights(stride, grad, x, weights)

    def pool_back(x: Tensor, out: Tensor, grad: Tensor) -> tuple[Tensor, ...]:
        return (unpool(grad, x),)

    unpool = operator("PoolGradient", _like_last)
    to_input, to_weights = operator("InputGradient", _like_last), operator("WeightGradient", _like_last)
    convolve = operator("Convolve", _convolved, convolve_back)
    return convolve, operator("Transposed", _enlarged, transpose_back), operator("Pool", _halved, pool_back)
