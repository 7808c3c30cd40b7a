"""Learning-rate schedules. A schedule maps the number of a step, counted from 0, to its learning rate."""

import bisect
import math
from collections.abc import Callable, Iterable, Sequence

Schedule = Callable[[int], float]
"""A function from a step's number, counted from 0, to its learning rate."""
Curve = Callable[[float], float]
"""A schedule that also accepts fractional steps, such as 2.5 epochs."""


def linear(lr: float, num_steps: float, final: float = 0.0) -> Curve:
    """Change the learning rate linearly from `lr` to `final` in `num_steps` steps, and then stay at `final`."""
    return lambda step: lr + (final - lr) * min(step / (num_steps if num_steps > 0 else 1), 1.0)


def cosine(lr: float, num_steps: float, final: float = 0.0) -> Curve:
    """Apply cosine annealing from `lr` to `final` in `num_steps` steps, and then stay at `final`."""
    angle = linear(0.0, num_steps, math.pi)
    return lambda step: final + (lr - final) * (1 + math.cos(angle(step))) / 2


def step_decay(lr: float, every: int, factor: float) -> Schedule:
    """Start at `lr`, and multiply the learning rate by `factor` once in `every` steps, like PyTorch's StepLR."""
    return lambda step: lr * factor ** (step // every)


def multi_step(lr: float, milestones: Iterable[float], factor: float) -> Curve:
    """Start at `lr`, and multiply the learning rate by `factor` at each milestone, like PyTorch's MultiStepLR."""
    ordered = sorted(milestones)
    return lambda step: lr * factor ** bisect.bisect_right(ordered, step)


def in_stages(curves: Sequence[Curve], milestones: Sequence[float]) -> Curve:
    """Use `curves` one after another. At each of the increasing `milestones`, the next curve starts at its step 0."""

    def lr_at(step: float) -> float:
        stage = bisect.bisect_right(milestones, step)
        return curves[stage](step - [0, *milestones][stage])

    return lr_at


def one_cycle(
    lr: float, num_steps: int, rise: float = 0.05, start_divisor: float = 25.0, end_divisor: float = 1e4
) -> Schedule:
    """Return the one-cycle schedule, like PyTorch's OneCycleLR with linear annealing.

    The learning rate rises from `lr / start_divisor` to `lr` during the first fraction `rise` of the run. Then it falls
    to `lr / start_divisor / end_divisor` at the last step.
    """
    first, peak_step = lr / start_divisor, rise * num_steps - 1

    def lr_at(step: int) -> float:
        if step < peak_step:
            return first + (lr - first) * step / peak_step
        fallen = min((step - peak_step) / (num_steps - 1 - peak_step), 1.0)
        return lr + (first / end_divisor - lr) * fallen

    return lr_at


def rise_into(schedule: Schedule, num_steps: int, ratio: float) -> Schedule:
    """Put a linear warm-up of `num_steps` steps before `schedule`.

    The learning rate rises from `ratio * schedule(0)` to `schedule(0)`. Then `schedule` starts at its step 0.
    """
    rise = linear(schedule(0) * ratio, num_steps, schedule(0))
    return lambda step: rise(step) if step < num_steps else schedule(step - num_steps)


def warm_up(schedule: Schedule, num_steps: int) -> Schedule:
    """Apply a linear warm-up: for the first `num_steps` steps, multiply `schedule` by (step + 1) / `num_steps`."""
    return lambda step: schedule(step) * min((step + 1) / max(num_steps, 1), 1.0)
