"""What every model's `load` and predict.py share. Nothing here imports MindSpore until a network needs it."""

from .loading import WeightsPath, building_on, is_exported, read_load_options
from .media import Annotated, FrameOptions, MediaOptions, Result, annotate, predict_files, write_video
from .networks import Exported, fixed_size, infer, infer_all
from .outputs import finish_good_files, name_results, refuse_foreign_files
from .sources import Source, find_inputs, image_reader
