"""Learning-rate generators. A schedule maps the number of an update, from 0, to its rate."""

import bisect
import math
from collections.abc import Callable, Iterable

Schedule = Callable[[int], float]


def linear(lr: float, num_steps: int, final: float = 0.0) -> Schedule:
    """A straight line from `lr` that arrives at `final` after `num_steps` updates."""
    return lambda step: lr + (final - lr) * min(step / max(num_steps, 1), 1.0)


def cosine(lr: float, num_steps: int, final: float = 0.0) -> Schedule:
    """Half a cosine from `lr` that arrives at `final` after `num_steps` updates."""
    angle = linear(0.0, num_steps, math.pi)
    return lambda step: final + (lr - final) * (1 + math.cos(angle(step))) / 2


def step_decay(lr: float, every: int, factor: float) -> Schedule:
    """Multiply by `factor` after every `every` updates."""
    return lambda step: lr * factor ** (step // every)


def multi_step(lr: float, milestones: Iterable[int], factor: float) -> Schedule:
    """Multiply by `factor` at each milestone."""
    ordered = sorted(milestones)
    return lambda step: lr * factor ** bisect.bisect_right(ordered, step)


def one_cycle(
    lr: float, num_steps: int, rise: float = 0.05, start_divisor: float = 25.0, end_divisor: float = 1e4
) -> Schedule:
    """Straight up from `lr / start_divisor` over the share `rise` of the run, then straight down.

    The last update has the first one's rate over `end_divisor`, as in PyTorch's OneCycleLR.
    """
    first, peak_step = lr / start_divisor, rise * num_steps - 1

    def rate(step: int) -> float:
        if step < peak_step:
            return first + (lr - first) * step / peak_step
        fallen = min((step - peak_step) / (num_steps - 1 - peak_step), 1.0)
        return lr + (first / end_divisor - lr) * fallen

    return rate


def rise_into(schedule: Schedule, num_steps: int, ratio: float) -> Schedule:
    """A straight line from `ratio` times the first rate of `schedule`, which only begins after `num_steps`."""
    rise = linear(schedule(0) * ratio, num_steps, schedule(0))
    return lambda step: rise(step) if step < num_steps else schedule(step - num_steps)


def warm_up(schedule: Schedule, num_steps: int) -> Schedule:
    """Scale the first `num_steps` rates of `schedule` by a ramp that ends at 1."""
    return lambda step: schedule(step) * min((step + 1) / max(num_steps, 1), 1.0)
