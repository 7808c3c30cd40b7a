"""CTPN's learning-rate schedule: a warm-up, and then a cosine."""

from mszoo.common.log import log
from mszoo.common.lr import Schedule, cosine, rise_into

from .config import Config


def build_schedule(config: Config, num_steps: int) -> Schedule:
    if config.warmup_steps >= num_steps > 0:
        log.warning("all %d steps lie in the warm-up of %d; lower --warmup_steps", num_steps, config.warmup_steps)
    return rise_into(cosine(config.lr, num_steps - config.warmup_steps), config.warmup_steps, config.warmup_ratio)
