"""A ResNet (He et al., 2016), and a linear layer on the mean of its last feature map."""

from mindspore import Tensor, nn

from mszoo.toolkit.nn import Normalise, ResNet

from .config import Architecture


class Network(nn.Cell):
    """From RGB images in 0..255, as (batch, 3, height, width), to a logit for each class."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.normalise = Normalise(*architecture.colour_statistics)
        self.backbone = ResNet(architecture, small_images=architecture.stem == "3x3")
        self.fc = nn.Dense(self.backbone.channels[-1], len(architecture.classes))

    def features(self, images: Tensor) -> Tensor:
        feature_map = self.backbone(self.normalise(images))[-1]
        return feature_map.mean(axis=(2, 3))

    def construct(self, images: Tensor) -> Tensor:
        return self.fc(self.features(images))
