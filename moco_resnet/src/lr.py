"""The learning-rate schedules of AVA and MoCo. Each fits the run, and none goes below zero."""

import bisect
import itertools
import math

from mszoo.common.lr import Schedule

from .config import Config

_ARC = 7 * math.pi / 15  # where step_cosine_lr leaves the cosine, at a tenth of its height


def build_schedule(config: Config, num_steps: int, steps_per_epoch: float) -> Schedule:
    epochs = config.epochs or max(num_steps, 1) / steps_per_epoch
    stages = config.epoch_stage or ((6, 4) if config.lr_schedule == "step_cosine_lr" else (6, 2, 2))
    ends = [epochs * total / sum(stages) for total in itertools.accumulate(stages)]

    def rate(step: int) -> float:
        whole_epochs = math.floor(step / steps_per_epoch + 1e-9)
        epoch = whole_epochs if config.lr_mode == "epoch" else step / steps_per_epoch
        stage = bisect.bisect_right(ends[:-1], epoch)
        if config.lr_schedule == "cosine_lr":
            share = (1 + math.cos(math.pi * epoch / epochs)) / 2
        elif config.lr_schedule == "step_lr":
            share = 0.1**stage
        else:
            share = math.cos(_ARC) ** stage * math.cos(_ARC * (epoch - [0, *ends][stage]) / ends[stage])
        return config.lr * share * min((whole_epochs + 1) / max(config.warmup_epoch, 1), 1)

    return rate
