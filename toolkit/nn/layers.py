"""Layers with PyTorch's conventions, in which the published networks were written."""

import math
from collections import OrderedDict
from typing import Literal

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops
from mindspore.common.initializer import Initializer, Uniform, Zero
from typing_extensions import Self

from ..device import avoid_reference_convolutions
from ..kernels import operators as native
from .norms import BatchNorm
from .parameters import new_parameter
from .prepared import Prepared

Pair = int | tuple[int, int]
"""A height and a width, or one number for both."""


class _Convolution(nn.Cell):
    """The inference code that Conv2d and Deconv2d share."""

    relu = False

    def kernel(self) -> Tensor:
        """Return the weights as they are applied. A subclass may compute them."""
        return self.weight

    def prepared(self) -> Prepared:
        if "_prepared" not in vars(self):
            bias = np.zeros(self.outputs) if self.bias is None else self.bias.asnumpy()
            self._prepared = Prepared(self.predictor, self.settings[0], self.kernel(), bias, self.relu)
        return self._prepared


class Conv2d(_Convolution):
    """A convolution as in PyTorch: it has a bias, and equal zero padding on both sides. The kernel must be odd.

    MindSpore's `nn.Conv2d` has no bias by default, and at stride 2 it pads more on the right and below. With
    `pad_after=True`, this layer pads as MindSpore does. If `init` is given for the weights, the bias starts at zero.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: Pair,
        stride: int = 1,
        bias: bool = True,
        init: Initializer | None = None,
        pad_after: bool = False,
    ) -> None:
        super().__init__()
        avoid_reference_convolutions()  # also for those who build a network without our scripts
        height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
        padding = (height // 2, height // 2, width // 2, width // 2)
        mode = {"pad_mode": "same"} if pad_after and stride > 1 else {"pad_mode": "pad", "pad": padding}
        self.convolve = ops.Conv2D(outputs, (height, width), stride=stride, **mode)
        self.native = (
            native.find("ConvolveBias" if bias else "Convolve") if "pad" in mode and height * width % 2 else None
        )
        self.settings, self.relu = native.convolution_settings(stride), False
        self.predictor, self.outputs = native.find_for_prediction("ConvolvePrepared"), outputs
        bound = 1 / math.sqrt(inputs * height * width)
        self.weight = new_parameter(init or Uniform(bound), (outputs, inputs, height, width))
        self.bias = new_parameter(Zero() if init else Uniform(bound), (outputs,)) if bias else None

    def with_relu(self) -> Self:
        """Make this layer apply a ReLU to its output, and return the layer."""
        self.relu = True
        if self.native is not None and self.bias is not None:
            self.native = native.find("ConvolveBiasRelu")
        return self

    def construct(self, x: Tensor) -> Tensor:
        if self.predictor is not None and self.native is not None:
            return self.prepared()(x)
        settings = self.settings[int(self.training)]
        if self.native is not None and self.bias is not None:
            return self.native(settings, x, self.kernel(), self.bias)
        x = self.convolve(x, self.kernel()) if self.native is None else self.native(settings, x, self.kernel())
        if self.bias is not None:
            x = ops.bias_add(x, self.bias)
        return ops.relu(x) if self.relu else x


class Deconv2d(_Convolution):
    """The transposed convolution that doubles a feature map's size: 4x4, at stride 2, with a padding of 1."""

    def __init__(self, inputs: int, outputs: int, init: Initializer, bias: bool = False) -> None:
        super().__init__()
        avoid_reference_convolutions()
        self.spread = ops.Conv2DTranspose(inputs, 4, pad_mode="pad", pad=1, stride=2)
        self.native, self.settings = native.find("Transposed"), native.convolution_settings(2)
        self.predictor, self.outputs = native.find_for_prediction("TransposedPrepared"), outputs
        self.weight = new_parameter(init, (inputs, outputs, 4, 4))
        self.bias = new_parameter(Zero(), (outputs,)) if bias else None

    def construct(self, x: Tensor) -> Tensor:
        if self.predictor is not None and self.native is not None:
            return self.prepared()(x)
        batch, _, height, width = x.shape
        if self.native is None:
            x = self.spread(x, self.weight, (batch, self.weight.shape[1], 2 * height, 2 * width))
        else:
            x = self.native(self.settings[int(self.training)], x, self.weight)
        return x if self.bias is None else ops.bias_add(x, self.bias)


class Product(nn.Cell):
    """A batched matrix product for large matrices, one of them transposed. With `exact`, it never uses bfloat16."""

    def __init__(self, transposed: Literal["first", "second"], exact: bool = False) -> None:
        super().__init__()
        self.multiply = ops.BatchMatMul(transposed == "first", transposed == "second")
        self.native = native.find("MultiplyAtB" if transposed == "first" else "MultiplyABt")
        self.settings, self.exact = native.convolution_settings(1), exact

    def construct(self, first: Tensor, second: Tensor) -> Tensor:
        if self.native is None:
            return self.multiply(first, second)
        return self.native(self.settings[int(self.training and not self.exact)], first, second)


class MaxPool(nn.Cell):
    """A 3x3 max pool at stride 2, for feature maps that come from a ReLU.

    It pads by 1 on all sides, or as Conv2d's `pad_after` does.
    """

    def __init__(self, pad_after: bool = False) -> None:
        super().__init__()
        self.pad_after, self.pool = pad_after, ops.MaxPool(3, 2, "same" if pad_after else "valid")
        self.native = None if pad_after else native.find("Pool")

    def construct(self, x: Tensor) -> Tensor:
        if self.native is not None:
            return self.native(x)
        if self.pad_after:
            return self.pool(x)
        # MaxPool2d's own padding has no ONNX export, and Pad is 7 times slower than this.
        batch, depth, height, width = x.shape
        column, row = ops.zeros((batch, depth, height, 1), x.dtype), ops.zeros((batch, depth, 1, width + 2), x.dtype)
        return self.pool(ops.cat((row, ops.cat((column, x, column), axis=3), row), axis=2))


def conv_norm(conv: nn.Cell, norm: nn.Cell, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
    """Return `norm(conv(x), shortcut)`. At inference on the native kernels, the two layers are fused."""
    if getattr(conv, "predictor", None) is None or conv.native is None or conv.relu or type(norm) is not BatchNorm:
        return norm(conv(x)) if shortcut is None else norm(conv(x), shortcut)
    return conv.prepared()(x, norm, shortcut)


def chain(*layers: nn.Cell) -> nn.Cell:
    """Build an nn.SequentialCell, and fuse each ReLU into the layer before it where possible.

    Layers keep their usual indices, so parameter names are those of a plain nn.SequentialCell.
    """
    kept: OrderedDict[str, nn.Cell] = OrderedDict()
    for index, layer in enumerate(layers):
        if index and isinstance(layer, nn.ReLU) and hasattr(layers[index - 1], "with_relu"):
            layers[index - 1].with_relu()
        else:
            kept[str(index)] = layer
    return nn.SequentialCell(kept)


def use_stock_kernels(network: nn.Cell) -> None:
    """Switch a network to MindSpore's own kernels, so that its graph can run outside this process."""
    for _, cell in network.cells_and_names():
        if hasattr(cell, "native"):
            cell.native = None


class PixelShuffle(nn.Cell):
    """The rearrangement of (batch, channels * scale**2, height, width) into a feature map `scale` times as large."""

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.scale, self.native = scale, native.find_for_prediction("ShufflePixels")
        self.scale_as_length = Tensor(np.zeros(scale, np.float32))

    def construct(self, x: Tensor) -> Tensor:
        return ops.pixel_shuffle(x, self.scale) if self.native is None else self.native(x, self.scale_as_length)


class Resize(nn.Cell):
    """Bilinear resizing as two matrix products, which unlike `ops.interpolate` can be exported to ONNX."""

    def __init__(self, align_corners: bool = False) -> None:
        super().__init__()
        self.align_corners, self.native = align_corners, native.find_for_prediction("Resize")
        self.to_float(ms.float32)

    def construct(self, x: Tensor, size: tuple[int, int]) -> Tensor:
        batch, channels, height, width = x.shape
        if (height, width) == size:
            return x
        if self.native is not None:
            return self.native(x, *(Tensor(np.full(side, self.align_corners, np.float32)) for side in size))
        x = ops.matmul(x.reshape(-1, width), _interpolation(width, size[1], self.align_corners, True))
        x = ops.matmul(_interpolation(height, size[0], self.align_corners, False), x.reshape(-1, height, size[1]))
        return x.reshape(batch, channels, size[0], size[1])


@ops.constexpr
def _interpolation(old: int, new: int, align_corners: bool, transposed: bool) -> Tensor:
    """Return the (new, old) matrix, or its transpose, of the weight that each old cell has in each new one."""
    places = np.linspace(0, old - 1, new) if align_corners else (np.arange(new) + 0.5) * old / new - 0.5
    weights = np.maximum(1 - np.abs(places.clip(0, old - 1)[:, None] - np.arange(old)), 0)
    return Tensor(np.ascontiguousarray(weights.T if transposed else weights, np.float32))
