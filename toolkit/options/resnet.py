"""The options that choose a ResNet. Reading them needs no MindSpore."""

from dataclasses import dataclass
from typing import Literal

from .fields import Internal, Rare

Name = Literal["resnet16", "resnet18", "resnet34", "resnet50", "resnet101", "resnet152"]
"""The choices of --backbone."""
Stem = Literal["7x7", "3x3", "deep"]
"""The choices of --stem."""

BLOCKS: dict[Name, tuple[int, ...]] = {
    "resnet16": (2, 2, 2, 1),
    "resnet18": (2, 2, 2, 2),
    "resnet34": (3, 4, 6, 3),
    "resnet50": (3, 4, 6, 3),
    "resnet101": (3, 4, 23, 3),
    "resnet152": (3, 8, 36, 3),
}
"""The number of residual blocks in each stage of each ResNet."""
IMAGENET_MEAN = (0.485, 0.456, 0.406)
"""The mean of ImageNet's red, green and blue values, in 0..1."""
IMAGENET_STD = (0.229, 0.224, 0.225)
"""The standard deviation of ImageNet's red, green and blue values, in 0..1."""
_CIFAR_MEAN, _CIFAR_STD = (0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)


@dataclass(frozen=True, kw_only=True)
class ResNetOptions:
    """The options of a ResNet backbone. With --pre_trained, they are read from that file where possible."""

    backbone: Name = "resnet50"
    """The ResNet variant. resnet16 is resnet18 without its last block. It has 40% fewer weights, and can start from
    resnet18 weights."""
    width: Rare[int] = 64
    """Channels in the ResNet's first stage."""
    stem: Rare[Stem] = "7x7"
    """The ResNet's stem: one 7x7 or 3x3 convolution, or three 3x3 convolutions ('deep')."""
    strided_conv: Rare[Literal[1, 2] | None] = None
    """Whether the first (1) or the second (2) convolution of a block has stride 2. Default: the block's first 3x3
    convolution. For weights from Caffe, give --strided_conv 1."""
    pad_after: Internal[Literal["nothing", "pool", "all"]] = "nothing"
    """Which layers of stride 2 pad only at the right and the bottom, as MindSpore does by default."""
    bn_epsilon: Internal[float] = 1e-5
    """Added to the variance in the ResNet's batch norms."""

    @property
    def colour_statistics(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """The RGB mean and standard deviation, in 0..1: CIFAR's for a 3x3 stem, and ImageNet's otherwise."""
        return (_CIFAR_MEAN, _CIFAR_STD) if self.stem == "3x3" else (IMAGENET_MEAN, IMAGENET_STD)

    @property
    def has_bottlenecks(self) -> bool:
        return self.backbone not in ("resnet16", "resnet18", "resnet34")
