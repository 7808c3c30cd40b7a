"""Everything that weights need in order to be used rightly. It travels in checkpoints."""

from dataclasses import dataclass
from typing import Literal

from mszoo.common.resnet import IMAGENET_MEAN, IMAGENET_STD, Normalise, ResNetOptions

from .conventions import ConventionName


@dataclass(frozen=True, kw_only=True)
class Architecture(ResNetOptions):
    model_name: Literal["simple_baseline", "mspn"] = "simple_baseline"
    """The network. MSPN has a backbone of its own, whose first stage is --width wide."""
    head_width: int = 256
    """Channels of the transposed convolutions."""
    final_kernel: Literal[1, 3] = 1
    """The size of SimpleBaseline's last convolution."""
    mspn_stages: int = 4
    """How often MSPN goes down and up."""
    mspn_blocks: tuple[int, int, int, int] = (5, 5, 6, 3)
    """Bottlenecks at each of the four sizes in a stage of MSPN."""
    image_size: tuple[int, int] = (256, 192)
    """The height and width of a crop. Both must be multiples of 32."""
    convention: ConventionName = "microsoft"
    """Whose heatmaps: their grid, peak and loss, the flip test's shift, a box's padding, decoding and scores."""
    colours: Literal["rgb", "bgr", "bgr_with_rgb_statistics"] = "rgb"
    """What the first layer expects. ImageNet weights need rgb; Microsoft's released ones need the last."""

    def normaliser(self) -> Normalise:
        """It always takes RGB."""
        order = -1 if self.colours == "bgr" else 1
        return Normalise(IMAGENET_MEAN[::order], IMAGENET_STD[::order], to_bgr=self.colours != "rgb")
