"""ResNet (He et al., 2016) without its classifier. Tensors are named as in torchvision and timm."""

from collections.abc import Callable

import mindspore as ms
from mindspore import Tensor, nn, ops
from mindspore.common.initializer import HeNormal

from ..kernels import operators as native
from ..options.resnet import BLOCKS, IMAGENET_MEAN, IMAGENET_STD, ResNetOptions
from .layers import Conv2d, MaxPool, conv_norm
from .norms import BatchNorm, freeze
from .tensors import Tensors

MakeNorm = Callable[[int, float], BatchNorm]
"""A function that builds a batch norm from the number of channels and epsilon."""


def he_conv(inputs: int, outputs: int, kernel: int, stride: int = 1, bias: bool = False, after: bool = False) -> Conv2d:
    """Build a convolution with He initialisation, as in ResNet. `after` is Conv2d's `pad_after`."""
    return Conv2d(inputs, outputs, kernel, stride, bias, HeNormal(mode="fan_out", nonlinearity="relu"), pad_after=after)


class Normalise(nn.Cell):
    """A layer that normalises images in 0..255, of any dtype, with the `mean` and `std` of the backbone."""

    def __init__(
        self, mean: tuple[float, ...] = IMAGENET_MEAN, std: tuple[float, ...] = IMAGENET_STD, to_bgr: bool = False
    ) -> None:
        super().__init__()
        self.to_bgr = to_bgr
        self.gain = Tensor([[[[1 / (255 * s)]] for s in std]], ms.float32)
        self.offset = Tensor([[[[-m / s]] for m, s in zip(mean, std, strict=True)]], ms.float32)
        # As a fixed batch norm it is one pass, where MindSpore takes two slow ones.
        self.native, self.settings = native.find("Rescale"), native.norm_settings(0, 0, 1, relu=False)
        self.gamma, self.beta = (Tensor(each.asnumpy().ravel()) for each in (self.gain, self.offset))
        self.zeros, self.ones = (Tensor([value] * len(std), ms.float32) for value in (0, 1))

    def construct(self, images: Tensor) -> Tensor:
        images = images.astype(ms.float32)
        if self.to_bgr:
            images = ops.cat((images[:, 2:], images[:, 1:2], images[:, :1]), axis=1)
        if self.native is not None and images.ndim == 4:
            return self.native(images, self.gamma, self.settings, self.beta, self.zeros, self.ones)
        return images * self.gain + self.offset


class Block(nn.Cell):
    """A residual block: two 3x3 convolutions or a bottleneck of three, with a shortcut around them."""

    def __init__(self, inputs: int, width: int, stride: int, options: ResNetOptions, norm: MakeNorm) -> None:
        super().__init__()
        self.bottleneck = options.has_bottlenecks
        self.outputs = 4 * width if self.bottleneck else width
        strided = options.strided_conv or (2 if self.bottleneck else 1)
        after, epsilon = options.pad_after == "all", options.bn_epsilon
        self.conv1 = he_conv(inputs, width, 1 if self.bottleneck else 3, stride if strided == 1 else 1, after=after)
        self.bn1 = norm(width, epsilon).with_relu()
        self.conv2 = he_conv(width, width, 3, stride if strided == 2 else 1, after=after)
        self.bn2 = norm(width, epsilon).with_relu()
        if self.bottleneck:
            self.conv3, self.bn3 = he_conv(width, self.outputs, 1), norm(self.outputs, epsilon).with_relu()
        self.downsample = None
        if stride > 1 or inputs != self.outputs:
            self.downsample = nn.SequentialCell(he_conv(inputs, self.outputs, 1, stride), norm(self.outputs, epsilon))

    def construct(self, x: Tensor) -> Tensor:
        shortcut = x if self.downsample is None else conv_norm(self.downsample[0], self.downsample[1], x)
        y = conv_norm(self.conv1, self.bn1, x)
        if self.bottleneck:
            return conv_norm(self.conv3, self.bn3, conv_norm(self.conv2, self.bn2, y), shortcut)
        return conv_norm(self.conv2, self.bn2, y, shortcut)


def stage(inputs: int, width: int, blocks: int, stride: int, options: ResNetOptions, norm: MakeNorm) -> nn.Cell:
    """Build one stage of a ResNet: `blocks` residual blocks, of which the first has the `stride`."""
    first = Block(inputs, width, stride, options, norm)
    return nn.SequentialCell(first, *(Block(first.outputs, width, 1, options, norm) for _ in range(blocks - 1)))


class ResNet(nn.Cell):
    """A ResNet that returns one feature map for each stage.

    The strides of the feature maps are 4, 8, 16 and 32. With `small_images`, they are 1, 2, 4 and 8.

    The attribute `channels` is a tuple with the number of channels of each feature map.
    """

    def __init__(
        self, options: ResNetOptions, small_images: bool = False, norm: MakeNorm = BatchNorm, stages: int = 4
    ) -> None:
        super().__init__()
        self.options, self.deep, self.pools = options, options.stem == "deep", not small_images
        width, epsilon = options.width, options.bn_epsilon
        kernel, stride = 7 if options.stem == "7x7" else 3, 1 if small_images else 2
        self.conv1 = he_conv(3, width, kernel, stride, after=options.pad_after == "all")
        self.bn1 = norm(width, epsilon).with_relu()
        if self.deep:
            self.conv2, self.bn2 = he_conv(width, width, 3), norm(width, epsilon).with_relu()
            self.conv3, self.bn3 = he_conv(width, 2 * width, 3), norm(2 * width, epsilon).with_relu()
        self.pool = MaxPool(pad_after=options.pad_after != "nothing")

        self.channels = tuple(width * 2**level * (4 if options.has_bottlenecks else 1) for level in range(stages))
        inputs, blocks = (2 * width if self.deep else width, *self.channels), BLOCKS[options.backbone]
        for level in range(stages):
            layer = stage(inputs[level], width * 2**level, blocks[level], 2 if level else 1, options, norm)
            self.insert_child_to_cell(f"layer{level + 1}", layer)

    def freeze_norms(self) -> None:
        """Freeze the statistics and the weights of every batch norm."""
        freeze(self, only_norms=True)

    def construct(self, x: Tensor) -> Tensors:
        x = conv_norm(self.conv1, self.bn1, x)
        if self.deep:
            x = conv_norm(self.conv3, self.bn3, conv_norm(self.conv2, self.bn2, x))
        if self.pools:
            x = self.pool(x)
        features: Tensors = ()
        for level in range(len(self.channels)):
            x = getattr(self, f"layer{level + 1}")(x)
            features += (x,)
        return features
