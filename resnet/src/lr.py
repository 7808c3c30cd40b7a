"""The learning rate of each step."""

from mszoo.common.lr import Schedule, cosine, multi_step, warm_up

from .config import Config


def build_schedule(config: Config, num_steps: int) -> Schedule:
    if config.lr_schedule == "cosine":
        schedule = cosine(config.lr, num_steps)
    else:
        schedule = multi_step(config.lr, [num_steps / 3, 2 * num_steps / 3], factor=0.1)
    return warm_up(schedule, config.count_warmup_steps(num_steps))
