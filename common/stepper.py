"""The host's side of a training step: feed it, time it, and judge what comes back."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import mindspore as ms
from mindspore import Tensor

from .data import Sample
from .errors import Diverged
from .log import log
from .signals import StopRequest
from .step import TrainStep


@dataclass
class Stepper:
    step: TrainStep
    compiles: bool
    accumulate: int
    extras: Sequence[str]
    _call: Callable[..., Tensor] | None = None

    def __call__(
        self, stream: Iterator[Sample], lr: float, stop: StopRequest, number: int
    ) -> tuple[dict[str, float], bool]:
        """Take one optimizer step. Returns its figures, and whether any rank was asked to stop."""
        started = time.perf_counter()
        batches = [next(stream) for _ in range(self.accumulate)]  # all first: a bad file must not split a step
        loaded = time.perf_counter()
        compiling = self._call is None and self.compiles
        if self._call is None:
            self._call = ms.jit(self.step.construct) if self.compiles else self.step
        if compiling:
            log.info("compiling the training step...")
        scale = float(self.step.scaler.scale_value.asnumpy()) if self.step.scales else 1.0
        for count, batch in enumerate(batches, 1):
            flags = Tensor([float(stop.signum > 0)], ms.float32), Tensor(count == self.accumulate)
            result = self._call(Tensor(lr, ms.float32), *flags, *map(Tensor, batch))
        loss, *extras, stopping, norm = result.asnumpy().tolist()  # waits for the device
        step_time = time.perf_counter() - loaded

        if not math.isfinite(loss) or (not math.isfinite(norm) and scale <= 1):
            what = f"the loss is {loss}" if not math.isfinite(loss) else "the gradients are not finite"
            raise Diverged(f"{what} at step {number}. The checkpoints are from before; try a lower --lr, or --clip")
        values = {"loss": loss, **dict(zip(self.extras, extras, strict=True))}
        if math.isfinite(norm):
            values["grad_norm"] = norm
        else:
            log.info("step %d overflowed and was skipped; the loss scale drops to %g", number, max(scale / 2, 1))
        if compiling:
            log.info("compiled, and took the first step, in %.1f s", step_time)
        timing = {"step_time": step_time, "data_time": loaded - started}
        return values | {f"first_{name}" if compiling else name: t for name, t in timing.items()}, stopping > 0
