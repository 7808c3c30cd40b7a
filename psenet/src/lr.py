"""PSENet's learning-rate schedules. Both fit the run, however long it is."""

import math

from mszoo.common.lr import Schedule, cosine, linear, multi_step

from .config import Config


def build_schedule(config: Config, num_steps: int) -> Schedule:
    warmup = config.warmup_steps
    rise = linear(config.lr * config.warmup_ratio, warmup, config.lr)
    thirds = multi_step(config.lr, [math.ceil(num_steps / 3), math.ceil(2 * num_steps / 3)], 0.1)
    fall = cosine(config.lr, num_steps - warmup)

    def rate(step: int) -> float:
        if step < warmup:
            return rise(step)
        return thirds(step) if config.lr_schedule == "thirds" else fall(step - warmup)

    return rate
