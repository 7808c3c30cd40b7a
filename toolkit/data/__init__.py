"""From samples to batches: the data loader, dataset splits, and the handling of bad files."""

from .loader import Sample
from .packed import Packed
from .problems import keep_good, leave_out, report
from .run_data import RunData
from .splits import Origin, Split, choose_scored, choose_split, choose_validation, hold_out, readable, splits_of
