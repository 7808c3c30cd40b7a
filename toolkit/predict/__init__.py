"""What every model's `load` and predict.py share. Nothing here imports MindSpore until a network needs it."""

from .loading import WeightsPath, building_on, is_exported, load_keywords, read_load_options
from .media import Annotated, FrameOptions, FrameResult, MediaOptions, Records, annotate, process_files, write_video
from .networks import Exported, fixed_size, infer, infer_all
from .outputs import find_inputs, finish_good_files, name_results, refuse_foreign_files

__all__ = [
    "Annotated",
    "Exported",
    "FrameOptions",
    "FrameResult",
    "MediaOptions",
    "Records",
    "WeightsPath",
    "annotate",
    "building_on",
    "find_inputs",
    "finish_good_files",
    "fixed_size",
    "infer",
    "infer_all",
    "is_exported",
    "load_keywords",
    "name_results",
    "process_files",
    "read_load_options",
    "refuse_foreign_files",
    "write_video",
]
