"""The LSTM as ONNX's own operator, which takes rows of any length."""

import numpy as np
from mindspore import Tensor, nn

from mszoo.toolkit.export import Forms, onnx_function

from .lstm import BidirectionalLSTM

_BOTH_WAYS = """
BothWays (x, from_input, from_state, biases) => (joined) {
    states = LSTM <direction = "bidirectional", hidden_size = %d> (x, from_input, from_state, biases)
    by_row = Transpose <perm = [0, 2, 1, 3]> (states)
    shape = Constant <value_ints = [0, 0, -1]> ()
    joined = Reshape (by_row, shape)
}"""


class _LSTM(nn.Cell):
    def __init__(self, layer: BidirectionalLSTM) -> None:
        super().__init__()
        self.hidden, self.text = layer.hidden, _BOTH_WAYS % layer.hidden
        rows = np.arange(4 * layer.hidden).reshape(4, -1)[[0, 3, 1, 2]].ravel()  # input, output, forget, cell
        from_input, from_state, bias = (each.asnumpy()[:, rows] for each in layer.get_parameters())
        self.from_input, self.from_state = Tensor(from_input.copy()), Tensor(from_state.copy())
        self.biases = Tensor(np.hstack([bias, np.zeros_like(bias)]))

    def construct(self, x: Tensor) -> Tensor:
        shape = (x.shape[0], x.shape[1], 2 * self.hidden)
        return onnx_function(self.text, shape, 4)(x, self.from_input, self.from_state, self.biases)


FORMS: Forms = {BidirectionalLSTM: _LSTM}
