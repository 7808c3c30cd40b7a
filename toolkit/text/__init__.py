"""What text detectors share: label files, dataset layouts and scoring."""

from .detection import MAX_INPUT_SIDE, Detection, evaluate, write_predictions
from .finder import TextFinder
from .labels import Word
from .options import TextEvalOptions, TextPredictOptions, TextTrainOptions
from .results import score_results
from .samples import TextSample, find_scored_samples, find_text_data, find_tuning_samples
from .scoring import Protocol
from .tuning import TextValidation, Thresholds, choose_thresholds, threshold_grid
