"""What text detectors share: label files, dataset layouts and scoring."""

from .detection import MAX_INPUT_SIDE, Detection, evaluate, write_predictions
from .finder import TextFinder
from .labels import Word
from .layouts import Page, find_pages
from .options import TextEvalOptions, TextPredictOptions, TextTrainOptions
from .results import score_results
from .scoring import Protocol
from .tuning import TextValidation, Thresholds, choose_thresholds, threshold_grid

__all__ = [
    "MAX_INPUT_SIDE",
    "Detection",
    "Page",
    "Protocol",
    "TextEvalOptions",
    "TextFinder",
    "TextPredictOptions",
    "TextTrainOptions",
    "TextValidation",
    "Thresholds",
    "Word",
    "choose_thresholds",
    "evaluate",
    "find_pages",
    "score_results",
    "threshold_grid",
    "write_predictions",
]
