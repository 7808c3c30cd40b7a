"""What every eval.py shares. Nothing here imports MindSpore until a checkpoint is read."""

from .checkpoint import check_overlap
from .options import parse_evaluation
