"""What a checkpoint records about its encoder."""

from dataclasses import dataclass
from typing import Literal

from mszoo.toolkit.options import Name, Rare, ResNetOptions, Stem

Layer = Literal["backbone", "head"]


@dataclass(frozen=True, kw_only=True)
class Architecture(ResNetOptions):
    backbone: Name = "resnet18"
    """The ResNet variant."""
    stem: Stem = "3x3"
    """The ResNet's stem. '3x3' (or 'cifar') has stride 1 and normalises as for CIFAR. '7x7' (or 'imagenet') has a total
    stride of 4."""
    image_size: int | None = None
    """The height and width of an augmented view. Default: 32 with the 3x3 stem, and otherwise 224."""
    low_dims: Rare[int] = 128
    """The dimension of the projection head's output."""
    use_MLP: bool = False
    """Use a projection head of two layers with a ReLU between them, as in MoCo v2, instead of one linear layer."""

    @property
    def side(self) -> int:
        return self.image_size or (32 if self.stem == "3x3" else 224)
