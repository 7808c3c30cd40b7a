"""RAFT's learning-rate schedule."""

from mszoo.common.lr import Schedule, one_cycle

from .config import Config

_TAIL = 100  # the authors' cycle is this many steps longer than the run, so the last steps still learn


def build_schedule(config: Config, num_steps: int) -> Schedule:
    cycle = num_steps + _TAIL
    if config.warmup_steps is None:
        return one_cycle(config.lr, cycle)
    return one_cycle(config.lr, cycle, rise=min(config.warmup_steps, num_steps) / cycle)
