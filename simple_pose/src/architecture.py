"""The settings that are needed to use the weights correctly. Checkpoints store them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from mszoo.toolkit.options import IMAGENET_MEAN, IMAGENET_STD, Internal, Rare, ResNetOptions

from .conventions import ConventionName
from .skeleton import Skeleton

if TYPE_CHECKING:
    from mszoo.toolkit.nn import Normalise


@dataclass(frozen=True, kw_only=True)
class Architecture(ResNetOptions):
    model_name: Literal["simple_baseline", "mspn"] = "simple_baseline"
    """The network. MSPN has a backbone of its own, whose first stage is --width wide."""
    head_width: Rare[int] = 256
    """Channels of the transposed convolutions."""
    final_kernel: Rare[Literal[1, 3]] = 1
    """The size of SimpleBaseline's last convolution."""
    laterals: Rare[bool] = False
    """Add the ResNet's feature map of the same size to each transposed convolution's, which helps on small crops."""
    mspn_stages: Rare[int] = 4
    """The number of stages in MSPN. Each stage downsamples and then upsamples."""
    mspn_blocks: Rare[tuple[int, int, int, int]] = (5, 5, 6, 3)
    """Bottlenecks at each of the four sizes in a stage of MSPN."""
    image_size: tuple[int, int] = (256, 192)
    """The height and width of a crop. Both must be multiples of 32."""
    convention: Rare[ConventionName] = "microsoft"
    """The heatmap convention: the grid, peak value, loss, box padding, decoding and scoring. 'softmax' is mszoo's own,
    for short runs."""
    colours: Internal[Literal["rgb", "bgr", "bgr_with_rgb_statistics"]] = "rgb"
    """The channel order and statistics of the input. ImageNet weights need rgb, and Microsoft's released weights need
    bgr_with_rgb_statistics."""

    def normaliser(self) -> "Normalise":
        """Build the network's first layer, which always takes RGB."""
        from mszoo.toolkit.nn import Normalise  # the options alone need no MindSpore

        order = -1 if self.colours == "bgr" else 1
        return Normalise(IMAGENET_MEAN[::order], IMAGENET_STD[::order], to_bgr=self.colours != "rgb")


@dataclass(frozen=True, kw_only=True)
class Settings(Architecture):
    """What a file's header records: the architecture, and the joints."""

    skeleton: Skeleton  # for other people's files, a guess from the number of joints

    def __post_init__(self) -> None:
        if isinstance(self.skeleton, dict):  # as the header's JSON holds it
            object.__setattr__(self, "skeleton", Skeleton.from_json(self.skeleton))
