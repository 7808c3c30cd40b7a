"""The host's side of training steps: feed them, time them, and judge what comes back."""

import collections
import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import mindspore as ms
from mindspore import Tensor

from mszoo.common.errors import Diverged, ZooError
from mszoo.common.log import log
from mszoo.common.signals import StopRequest

from ..data.loader import Sample
from ..options.training import TrainOptions
from .train_step import TrainStep

Figures = dict[str, float]
CARD_SYNC_FREQ = 4
_STILL_BUSY_SECONDS = 0.002  # a longer wait for the results shows that the device had work while the host loaded


class StepRunner:
    """The driver of the training step. It queues up to `sync_freq` steps, and only then waits for the device.

    It holds the batches of two such rounds, so that a bad file on any rank can stop all ranks in good order.
    """

    def __init__(self, step: TrainStep, stream: Iterator[Sample], options: TrainOptions, extras: Sequence[str]) -> None:
        self.step, self.stream, self.options, self.extras = step, stream, options, extras
        self.sync_freq = options.sync_freq or (1 if ms.get_context("device_target") == "CPU" else CARD_SYNC_FREQ)
        self.must_compile = options.mode == "graph"
        self.call = self._compiled(step.construct)
        self.add_pass, self.finish_passes = self._compiled(step.add_pass), self._compiled(step.finish_passes)
        self.upcoming: collections.deque[list[Sample]] = collections.deque()  # each step's passes
        self.bad_data: ZooError | None = None
        self._load_ahead()
        if self.bad_data and len(self.upcoming) < self.sync_freq:
            raise self.bad_data

    def next_round(self, done: int, num_steps: int) -> range:
        """Number the steps, from 0, that can be queued after `done`. A round ends where the weights are read."""
        freqs = self.options.print_freq, self.options.val_freq, self.options.save_freq
        alone = self.must_compile or self.options.profile
        ends = (num_steps, done + (1 if alone else self.sync_freq), *(done + freq - done % freq for freq in freqs))
        return range(done, min(ends))

    def take_round(self, first: int, rates: Sequence[float], stop: StopRequest) -> tuple[list[Figures], bool]:
        """Take one step for each rate, numbered from `first`. Returns their figures, and whether to stop after them."""
        compiling, self.must_compile = self.must_compile, False
        started = time.perf_counter()
        if compiling:
            log.info("compiling the training step...")
        queued = [self._queue(lr, wish=bool(stop.signum or self.bad_data)) for lr in rates]
        launched = time.perf_counter()
        self._load_ahead()
        loaded = time.perf_counter()
        results = [(result.asnumpy().tolist(), float(scale)) for result, scale in queued]  # waits for the device
        ended = time.perf_counter()

        data_time = 0.0 if self.sync_freq > 1 and ended - loaded > _STILL_BUSY_SECONDS else loaded - launched
        times = {"step_time": ended - started - data_time, "data_time": data_time}
        if compiling:
            log.info("compiled, and took the first step, in %.1f s", times["step_time"])
        timing = {"first_" * compiling + name: seconds / len(rates) for name, seconds in times.items()}
        # Ranks must agree, and so go by what was wished before a step. A lone one need not.
        stopping = any(values[-2] > 0 for values, _ in results) or (stop.signum > 0 and not self.step.distributed)
        return [self._judge(number, *result) | timing for number, result in enumerate(results, first)], stopping

    def _compiled(self, function: Callable[..., Tensor]) -> Callable[..., Any]:
        # A 910A would take the graph engine by default, which has no fallback for an operator that it lacks.
        return ms.jit(function, backend="ms_backend") if self.must_compile else function

    def _load_ahead(self) -> None:
        try:
            while not self.bad_data and len(self.upcoming) < 2 * self.sync_freq:
                self.upcoming.append(list(itertools.islice(self.stream, self.options.accumulate)))
        except ZooError as error:
            self.bad_data = error

    def _queue(self, lr: float, wish: bool) -> tuple[Tensor, Tensor | float]:
        """Launch one step. Returns its result and the loss scale that it began with, neither of them read yet."""
        rate, stop, scale = Tensor(lr, ms.float32), Tensor([float(wish)], ms.float32), self.step.loss_scale() * 1
        passes = [map(Tensor, batch) for batch in self.upcoming.popleft()]
        if not self.step.accumulates:
            return self.call(rate, stop, *passes[0]), scale
        for batch in passes:
            self.add_pass(stop, *batch)
        return self.finish_passes(rate), scale

    def _judge(self, number: int, result: list[float], scale: float) -> Figures:
        loss, *extras, _, norm = result
        if not math.isfinite(loss) or (not math.isfinite(norm) and scale <= 1):
            what = f"the loss is {loss}" if not math.isfinite(loss) else "the gradients are not finite"
            raise Diverged(f"{what} at step {number}. The checkpoints are from before; try a lower --lr, or --clip")
        figures = {"loss": loss, **dict(zip(self.extras, extras, strict=True))}
        if math.isfinite(norm):
            return figures | {"grad_norm": norm}
        log.info("step %d overflowed and was skipped; the loss scale drops to %g", number, max(scale / 2, 1))
        return figures
