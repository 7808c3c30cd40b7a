"""The loss. It is compiled, so it may use no NumPy, and no shape may depend on a value."""

import mindspore as ms
from mindspore import Tensor, nn, ops


class Loss(nn.Cell):
    """Cross-entropy with label smoothing. Its arguments are the items of `Dataset.sample`, stacked into a batch."""

    def __init__(self, network: nn.Cell, smoothing: float) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.smoothing = network, smoothing
        self.one, self.zero = Tensor(1, ms.float32), Tensor(0, ms.float32)  # Ascend refuses one_hot's int64 defaults

    def construct(self, images: Tensor, labels: Tensor) -> Tensor:
        logits = self.network(images).astype(ms.float32)  # also under mixed precision
        num_classes = logits.shape[1]
        targets = ops.one_hot(labels, num_classes, self.one, self.zero, axis=1)
        targets = (1 - self.smoothing) * targets + self.smoothing / num_classes
        return -(targets * ops.log_softmax(logits, 1)).sum(axis=1).mean()
