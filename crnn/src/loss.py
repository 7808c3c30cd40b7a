"""The CTC loss (Graves et al., 2006)."""

import mindspore as ms
from mindspore import Tensor, nn, ops

from .alphabet import BLANK, case_folding
from .network import Network

_SMALLEST = 1e-20  # probability whose logarithm is taken


class CTC(nn.Cell):
    """The loss for each character. With `folds_case`, an uncased row accepts each letter in either case."""

    def __init__(self, alphabet: str, folds_case: bool) -> None:
        super().__init__()
        self.ctc = ops.CTCLossV2(blank=BLANK)
        self.folding = Tensor(case_folding(alphabet)) if folds_case else None
        self.to_float(ms.float32)  # also under mixed precision

    def construct(self, logits: Tensor, targets: Tensor, lengths: Tensor, is_uncased: Tensor) -> Tensor:
        batch, frames, classes = logits.shape
        if self.folding is None:
            log_probabilities = ops.log_softmax(logits, 2)
        else:
            exact = ops.softmax(logits, 2)
            folded = ops.matmul(exact.reshape(-1, classes), self.folding).reshape(exact.shape)
            log_probabilities = ops.log(exact + is_uncased.reshape(-1, 1, 1) * (folded - exact) + _SMALLEST)
        losses = self.ctc(log_probabilities.transpose(1, 0, 2), targets, (frames,) * batch, lengths)[0]
        return losses.sum() / ops.maximum(lengths.astype(ms.float32).sum(), 1.0)


class Loss(nn.Cell):
    """Its arguments are the items of `Dataset.sample`, stacked into a batch."""

    def __init__(self, network: Network, folds_case: bool = False) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.ctc = network, CTC(network.architecture.alphabet, folds_case)

    def construct(self, rows: Tensor, targets: Tensor, lengths: Tensor, is_uncased: Tensor) -> Tensor:
        return self.ctc(self.network(rows), targets, lengths, is_uncased)
