"""The training loss."""

from mindspore import Tensor, nn


class L1Loss(nn.Cell):
    """The mean absolute error, on a scale where white is `rgb_range`."""

    def __init__(self, network: nn.Cell, rgb_range: float = 255.0) -> None:
        super().__init__(auto_prefix=False)
        self.network = network
        self.unit = rgb_range / 255

    def construct(self, low: Tensor, high: Tensor) -> Tensor:
        return (self.network(low) - high).abs().mean() * self.unit
