"""CTPN's learning-rate schedule: a warm-up, and then a cosine."""

from mszoo.common.lr import Schedule, cosine, rise_into

from .config import Config


def build_schedule(config: Config, num_steps: int) -> Schedule:
    warmup = config.count_warmup_steps(num_steps)
    return rise_into(cosine(config.lr, num_steps - warmup), warmup, config.warmup_ratio)
