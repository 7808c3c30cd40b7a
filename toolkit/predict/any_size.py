"""Running MindSpore's operators on inputs of many sizes, without keeping a compiled operator for each size."""

import functools
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn


class _DynamicShapes(nn.Cell):
    """While a cell with dynamic inputs runs, MindSpore caches each operator once, and not once for each input shape.

    Otherwise every new image size costs about 60 KB for each distinct convolution, and that memory is never freed.
    """

    def __init__(self) -> None:
        super().__init__()
        self.set_inputs(Tensor(shape=[None], dtype=ms.float32))

    def construct(self, function: Callable[..., Any], *arguments: object) -> Any:
        return function(*arguments)


_shared_cell = functools.cache(_DynamicShapes)


def call_at_any_size(function: Callable[..., Any], *arguments: object) -> Any:
    """Call a network, or a method of one."""
    if ms.get_context("mode") == ms.GRAPH_MODE:  # the caller's own setting, in which a cell cannot take a function
        return function(*arguments)
    return _shared_cell()(function, *arguments)
