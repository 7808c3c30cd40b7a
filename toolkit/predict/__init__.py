"""What every model's `load` and predict.py share. Nothing here imports MindSpore until a network needs it."""

from .loading import WeightsPath, building_on, is_exported, read_load_options
from .media import Annotated, FrameOptions, MediaOptions, Result, annotate, predict_files, write_video
from .networks import Exported, fixed_size, infer, infer_all
from .outputs import finish_good_files, name_results, refuse_foreign_files
from .sources import Source, find_inputs, image_reader

__all__ = [
    "Annotated",
    "Exported",
    "FrameOptions",
    "MediaOptions",
    "Result",
    "Source",
    "WeightsPath",
    "annotate",
    "building_on",
    "find_inputs",
    "finish_good_files",
    "fixed_size",
    "image_reader",
    "infer",
    "infer_all",
    "is_exported",
    "name_results",
    "predict_files",
    "read_load_options",
    "refuse_foreign_files",
    "write_video",
]
