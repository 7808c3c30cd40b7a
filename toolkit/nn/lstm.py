"""A bidirectional LSTM of plain matrix products, so that it is the same on every device and in every export."""

import math

from mindspore import Tensor, nn, ops
from mindspore.common.initializer import Uniform

from ..kernels import operators as native
from .parameters import new_parameter
from .tensors import Tensors


class BidirectionalLSTM(nn.Cell):
    """A bidirectional LSTM that maps (steps, batch, inputs) to (steps, batch, 2 * hidden).

    Axis 0 of each weight is the direction. Gates are in PyTorch's order: input, forget, cell, output.
    """

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.hidden = hidden
        self.weight_ih, self.weight_hh, self.bias = (
            new_parameter(Uniform(1 / math.sqrt(hidden)), (2, 4 * hidden, *rest)) for rest in ((inputs,), (hidden,), ())
        )
        self.from_input, self.from_state = ops.MatMul(transpose_b=True), ops.BatchMatMul(transpose_b=True)
        self.native = native.find("Recur")

    def construct(self, x: Tensor) -> Tensor:
        if self.native is not None:
            return self.native(x, self.weight_ih, self.weight_hh, self.bias)
        steps, batch, inputs = x.shape
        given = self.from_input(x.reshape(-1, inputs), self.weight_ih.reshape(-1, inputs))
        given = ops.bias_add(given, self.bias.reshape(-1)).reshape(steps, batch, 2, -1).transpose(0, 2, 1, 3)
        given = ops.split(given.reshape(2 * steps, batch, -1), 1)  # forwards and backwards in turn

        state = memory = ops.zeros((2, batch, self.hidden), x.dtype)
        forwards: Tensors = ()
        backwards: Tensors = ()
        for step in range(steps):  # both directions at once, from opposite ends
            gates = ops.cat((given[2 * step], given[2 * (steps - step) - 1])) + self.from_state(state, self.weight_hh)
            let_in, keep, new, let_out = ops.split(gates, self.hidden, axis=2)
            memory = ops.sigmoid(keep) * memory + ops.sigmoid(let_in) * ops.tanh(new)
            state = ops.sigmoid(let_out) * ops.tanh(memory)
            forward, backward = ops.split(state, 1)
            forwards, backwards = (*forwards, forward), (backward, *backwards)
        return ops.cat((ops.cat(forwards), ops.cat(backwards)), axis=2)
