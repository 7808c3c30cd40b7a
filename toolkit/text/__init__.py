"""What text detectors share: label files, dataset layouts and scoring."""

from .crops import cut_crop
from .detection import MAX_INPUT_SIDE, Detection, draw_polygons, evaluate, write_predictions
from .finder import TextFinder
from .labels import Word
from .layout import find_lines, find_tilt, level_boxes
from .options import TextEvalOptions, TextLabelOptions, TextPredictOptions, TextTrainOptions
from .results import score_results
from .samples import TextSample, find_scored_samples, find_text_data, find_tuning_samples, mark_dont_care
from .scoring import Protocol
from .tuning import TextValidation, Thresholds, choose_thresholds, threshold_grid
