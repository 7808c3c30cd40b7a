"""The training step: everything between a batch and new weights.

No compiled part branches on a tensor, since Ascend cannot build such a graph on a node with under 12 cores.
"""

import mindspore as ms
from mindspore import Parameter, ParameterTuple, Tensor, amp, nn, ops

from mszoo.common.distributed.reduce import FusedSum

from ..device import casts_to_float16, multiplies_in_float16
from ..kernels.operators import find_for_all
from ..nn.tensors import Tensors, add, each, global_norm, scale, store
from ..options.training import TrainOptions
from .backbone import Slowing
from .optimizers import Active, Optimizer

DEFAULT_LOSS_SCALE = 2.0**16
LOSS_SCALE_WINDOW = 1000  # steps without an overflow before the scale doubles
_fill_where = ops.MaskedFill()


class TrainStep(nn.Cell):
    """One step: forward, backward, the mean over micro-batches and ranks, clipping, update and moving average.

    It alone owns the loss scale: the optimizer only ever sees true gradients.
    """

    def __init__(self, loss: nn.Cell, optimizer: Optimizer, options: TrainOptions, num_ranks: int) -> None:
        super().__init__(auto_prefix=False)
        mixed = options.amp_level != "O0"
        float16 = casts_to_float16(options)
        self.loss = amp.auto_mixed_precision(loss, "auto") if float16 else loss
        self.extras: tuple[str, ...] = getattr(loss, "EXTRAS", ())
        self.optimizer = optimizer
        self.params = optimizer.params
        self.differentiate = ms.value_and_grad(self.scaled_loss, None, self.params, has_aux=True)
        self.sum_squares = find_for_all("SumSquares", self.params)
        self.clip, self.ema = options.clip, options.ema
        self.accumulates, self.distributed = options.accumulate > 1, num_ranks > 1
        self.num_micro_batches = options.accumulate * num_ranks  # in one step, on all ranks
        self.scales = float16 or multiplies_in_float16() or options.init_loss_scale is not None
        slowed, backbone_lr = [self.params[index] for index in optimizer.slowed], options.backbone_lr
        self.slowing = Slowing(slowed, backbone_lr / options.lr) if slowed and backbone_lr else None
        initial_scale = options.init_loss_scale or (DEFAULT_LOSS_SCALE if mixed or self.scales else 1.0)
        self.scaler = amp.DynamicLossScaler(initial_scale, 2, LOSS_SCALE_WINDOW)
        # MindSpore's own compile cache binds only the parameters that are attributes of a cell.
        self.scale_value, self.good_steps = self.scaler.scale_value, self.scaler.counter

        # The loss, its extras and two flags travel with the gradients, as one more tensor.
        notes = Parameter(ops.zeros(len(self.extras) + 3, ms.float32), "notes", requires_grad=False)
        if self.accumulates:
            self.sums = ParameterTuple((*self.params, notes)).clone("sum", "zeros")
            self.zeros_like = ops.ZerosLike()
        if self.distributed:
            self.sum_over_ranks = FusedSum([tensor.shape for tensor in _last_layer_first((*self.params, notes))])
        if self.ema:
            self.average = find_for_all("UpdateAverage", self.params)
            self.averages = ParameterTuple(
                Parameter(param.asnumpy().copy(), f"ema.{param.name}", requires_grad=False) for param in self.params
            )

    def construct(self, lr: Tensor, stop: Tensor, *batch: Tensor) -> Tensor:
        """Take a step on one batch. Return [loss, *extras, stop, gradient norm], the same on every rank.

        `stop` comes back positive if any rank raised it. Under a loss scale, a norm that is not finite changes nothing.
        """
        return self.finish(self.gradients(stop, *batch), lr)

    def gradients(self, stop: Tensor, *batch: Tensor) -> Tensors:
        """Return one micro-batch's scaled gradients, and its notes."""
        (_, values), grads = self.differentiate(*batch)
        overflow = ops.zeros_like(stop)
        if self.scales:  # some NPUs saturate and set a flag instead of giving infinity
            overflow = 1 - amp.all_finite(grads).astype(ms.float32).reshape(1)
        return (*grads, ops.cat((values, stop, overflow)))

    def add_micro_batch(self, stop: Tensor, *batch: Tensor) -> Tensor:
        totals = add(self.gradients(stop, *batch), self.sums)
        store(self.sums, totals)
        return totals[-1]

    def finish_accumulated(self, lr: Tensor) -> Tensor:
        result = self.finish(self.sums, lr)
        store(self.sums, ops.depend(each(self.zeros_like, self.sums), result))
        return result

    def scaled_loss(self, *batch: Tensor) -> tuple[Tensor, Tensor]:
        result = self.loss(*batch)
        values = [value.astype(ms.float32) for value in (result if isinstance(result, tuple) else (result,))]
        return values[0] * self.loss_scale(), ops.stack([value.reshape(()) for value in values])

    def loss_scale(self) -> Tensor | float:
        """Return the loss scale, or 1 if the loss is not scaled.

        A run in bfloat16 keeps the scaler's state untouched, since it may be resumed on a device with float16.
        """
        return self.scale_value if self.scales else 1.0

    def finish(self, tensors: Tensors, lr: Tensor) -> Tensor:
        if self.distributed:
            tensors = _last_layer_first(self.sum_over_ranks(_last_layer_first(tensors)))
        notes = tensors[-1] / self.num_micro_batches
        grads = tensors[:-1]
        if self.scales or self.num_micro_batches > 1:
            grads = scale(grads, 1 / (self.loss_scale() * self.num_micro_batches))
        norm = global_norm(grads) if self.sum_squares is None else ops.sqrt(self.sum_squares(*grads).reshape(()))
        norm = ops.select(notes[-1] > 0, ops.full_like(norm, float("inf")), norm)
        if self.scales:
            finite = ops.isfinite(norm)
            self.update(
                _finite_or_zero(grads, finite), ops.masked_fill(norm, ~finite, 0.0), lr, finite.astype(ms.float32)
            )
            self.scaler.adjust(finite)
        else:  # here a norm that is not finite ends the run, and nothing more is saved
            self.update(grads, norm, lr)
        return ops.cat((notes[:-1], norm.reshape(1)))

    def update(self, grads: Tensors, norm: Tensor, lr: Tensor, active: Active = 1.0) -> Tensor:
        if self.clip:
            grads = scale(grads, ops.minimum(self.clip / (norm + 1e-6), 1.0))
        negated: Tensors = ()
        if self.slowing is not None:
            grads, negated = self.slowing.before(grads)
        self.optimizer(grads, lr, active)
        if self.slowing is not None:
            self.slowing(negated)
        if self.ema:
            # The average has a short memory at first, or the random initial weights would linger in it.
            count = self.optimizer.count
            decay = ops.minimum((1 + count) / (10 + count), self.ema) * active + (1 - active)
            if self.average is not None:
                self.average((1 - decay).reshape(1), *self.averages, *self.params)
            else:
                store(self.averages, add(scale(self.averages, decay), scale(self.params, 1 - decay)))
        return norm


def _last_layer_first(tensors: Tensors) -> Tensors:
    """Order gradients as the backward pass makes them, so that the first all-reduce need not wait for its end.

    The notes stay last. Doing it twice restores the order.
    """
    return (*tensors[:-1][::-1], tensors[-1])


def _finite_or_zero(grads: Tensors, finite: Tensor) -> Tensors:
    count = len(grads)
    return each(_fill_where, grads, (~finite,) * count, (ops.zeros((), ms.float32),) * count)
