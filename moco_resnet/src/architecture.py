"""What a checkpoint records about its encoder."""

from dataclasses import dataclass
from typing import Literal

from mszoo.toolkit.options import Name, Rare, ResNetOptions, Stem

Layer = Literal["backbone", "head"]


@dataclass(frozen=True, kw_only=True)
class Architecture(ResNetOptions):
    backbone: Name = "resnet18"
    """The ResNet."""
    stem: Stem = "3x3"
    """The first layer. 3x3 (or cifar) keeps the size and expects CIFAR's colours; 7x7 (or imagenet) quarters it."""
    image_size: int | None = None
    """The side of a view. Default: 32 with the 3x3 stem, and 224 with another."""
    low_dims: Rare[int] = 128
    """The length of an embedding."""
    use_MLP: bool = False
    """A head of two layers with a ReLU between them, instead of one."""

    @property
    def side(self) -> int:
        return self.image_size or (32 if self.stem == "3x3" else 224)
