"""The learning-rate schedules of both recipes."""

from mszoo.common.lr import Schedule, cosine, linear, multi_step, warm_up

from .config import Config

DROPS = (90 / 140, 120 / 140)  # as fractions of the run


def build_schedule(config: Config, num_steps: int, steps_per_epoch: float) -> Schedule:
    if config.lr_schedule == "step":
        drops = [epoch * steps_per_epoch for epoch in config.milestones] or [fraction * num_steps for fraction in DROPS]
        schedule = multi_step(config.lr, map(round, drops), config.lr_factor)
    else:
        schedule = (linear if config.lr_schedule == "linear" else cosine)(config.lr, num_steps)
    return warm_up(schedule, config.count_warmup_steps(num_steps))
