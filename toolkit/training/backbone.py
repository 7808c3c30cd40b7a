"""Freezing a network's backbone, or lowering its learning rate, while the rest of the network trains."""

from collections.abc import Sequence

from mindspore import Parameter, ParameterTuple, Tensor, nn, ops

from ..nn.norms import BatchNorm
from ..nn.tensors import Tensors, add, scale, store


def freeze(parts: Sequence[nn.Cell]) -> None:
    """Keep the weights of these parts as they are, and their batch statistics too."""
    for part in parts:
        for param in part.get_parameters():
            param.requires_grad = False
        for _, cell in part.cells_and_names():
            if isinstance(cell, BatchNorm):
                cell.fix()


class Slowing(nn.Cell):
    """Multiplies some parameters' update by `factor`. Every optimizer's update is proportional to its learning rate."""

    def __init__(self, params: Sequence[Parameter], factor: float) -> None:
        super().__init__(auto_prefix=False)
        self.params, self.excess = ParameterTuple(params), factor - 1

    def before(self, grads: Tensors) -> tuple[Tensors, Tensors]:
        """Return the gradients for the optimizer, and what `construct` needs once that has run."""
        negated = scale(self.params, -1.0)  # a copy that the compiler cannot leave out
        return ops.depend(grads, negated), negated

    def construct(self, negated: Tensors) -> tuple[Tensor, ...]:
        return store(self.params, add(self.params, scale(add(self.params, negated), self.excess)))
