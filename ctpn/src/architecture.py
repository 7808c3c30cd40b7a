"""What a checkpoint records: the network's architecture, and the settings that decode its output."""

from dataclasses import dataclass
from typing import Literal

from mszoo.toolkit.options import Name, Rare, ResNetOptions

from .anchors import Anchors
from .decode import Decoding


@dataclass(frozen=True, kw_only=True)
class Architecture(ResNetOptions):
    backbone: Literal["vgg16", Name] = "vgg16"  # type: ignore[assignment]
    """VGG16 with batch norm, or the first three stages of a ResNet."""
    neck_width: Rare[int] = 512
    """Channels before and after the LSTM."""
    hidden_size: Rare[int] = 128
    """Units of the LSTM in each direction."""
    anchors: Rare[Anchors] = "exact"
    """How the anchors are computed. 'mindspore' rounds them to whole pixels, which the MindSpore ModelZoo's weights
    need."""
    side_refinement: Rare[bool] = False
    """Also predict where the text begins and ends inside each text proposal. Without it, the ends of a line are
    multiples of 16 pixels."""


@dataclass(frozen=True, kw_only=True)
class Settings(Decoding, Architecture):
    """The architecture and the decoding together, as a file's header records them."""
