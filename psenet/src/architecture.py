"""What a checkpoint records: the network's shape, and the way to decode its output."""

from dataclasses import dataclass

from mszoo.toolkit.options import Internal, Rare, ResNetOptions

from .decode import Decoding


@dataclass(frozen=True, kw_only=True)
class Architecture(ResNetOptions):
    neck_width: Rare[int] = 256
    """Channels in the feature pyramid and the head."""
    neck_bias: Internal[bool] = True
    """Whether the pyramid's convolutions have biases. Those of the authors' later code do not."""
    kernel_num: int = 7
    """Masks to predict: the whole text, then ever smaller kernels."""
    align_corners: Internal[bool] = False
    """Resize as the MindSpore model zoo did, and not by pixel centres."""


@dataclass(frozen=True, kw_only=True)
class Settings(Decoding, Architecture):
    """The architecture and the decoding together, as a file's header records them."""
