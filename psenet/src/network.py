"""PSENet (Wang et al., 2019): a ResNet, a feature pyramid, and one mask for each size of kernel."""

from mindspore import Tensor, nn, ops
from mindspore.common.initializer import Normal

from mszoo.toolkit.nn import BatchNorm, Conv2d, Normalise, Resize, ResNet, conv_norm, he_conv

from .architecture import Architecture


class ConvBlock(nn.Cell):
    def __init__(self, inputs: int, outputs: int, kernel: int, bias: bool) -> None:
        super().__init__()
        self.conv, self.bn = he_conv(inputs, outputs, kernel, bias=bias), BatchNorm(outputs).with_relu()

    def construct(self, x: Tensor) -> Tensor:
        return conv_norm(self.conv, self.bn, x)


class PSENet(nn.Cell):
    """The network, from RGB images in 0..255 of any size to logits of the same size. Channel 0 is the whole text."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        width, bias = architecture.neck_width, architecture.neck_bias
        self.normalise = Normalise()
        self.backbone = ResNet(architecture)
        self.reduce = nn.CellList([ConvBlock(channels, width, 1, bias) for channels in self.backbone.channels])
        self.smooth = nn.CellList([ConvBlock(width, width, 3, bias) for _ in range(3)])
        self.fuse = ConvBlock(4 * width, width, 3, bias=True)
        self.classify = Conv2d(width, architecture.kernel_num, 1, init=Normal(0.02))
        self.resize = Resize(architecture.align_corners)

    def coarse_logits(self, images: Tensor) -> Tensor:
        """Return the logits at a quarter of the images' height and width."""
        features = self.backbone(self.normalise(images))
        finest = features[0].shape[2:]
        top = self.reduce[3](features[3])
        pyramid = [self.resize(top, finest)]
        for level in (2, 1, 0):
            lateral = self.reduce[level](features[level])
            top = self.smooth[level](self.resize(top, lateral.shape[2:]) + lateral)
            pyramid = [self.resize(top, finest), *pyramid]
        return self.classify(self.fuse(ops.cat(pyramid, axis=1)))

    def construct(self, images: Tensor) -> Tensor:
        return self.resize(self.coarse_logits(images), images.shape[2:])
