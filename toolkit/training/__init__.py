"""A run and its folder, the training step, optimizers, resuming, and the launcher."""

from .configure import parse_training
from .eval_options import parse_evaluation
from .loop import fit
from .optimizers import build_optimizer
from .run import Run, start_run
from .validation import Validation

__all__ = ["Run", "Validation", "build_optimizer", "fit", "parse_evaluation", "parse_training", "start_run"]
