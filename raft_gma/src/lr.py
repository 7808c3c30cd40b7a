"""RAFT's learning-rate schedule."""

from mszoo.common.lr import Schedule, one_cycle

from .config import Config

_TAIL = 100  # the authors' cycle is this many steps longer than the run, so the last steps still learn


def build_schedule(config: Config, num_steps: int) -> Schedule:
    return one_cycle(config.lr, num_steps + _TAIL)
