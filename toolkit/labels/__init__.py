"""The exports of labelling tools, read into one form. docs/labels.md lists them."""

from .data_yaml import read_data_yaml
from .fit import check_inside, fits_upright
from .formats import TOOL_FORMATS
from .formats import NoLabels as UnknownFormat
from .records import ANY_CLASS, Labelled, Shape, as_size
from .sets import format_of, read_labelled, read_without_images
from .yolo import find_settings, read_yaml

FORMATS = tuple(each.name for each in TOOL_FORMATS)


__all__ = [
    "ANY_CLASS",
    "FORMATS",
    "Labelled",
    "Shape",
    "UnknownFormat",
    "as_size",
    "check_inside",
    "find_settings",
    "fits_upright",
    "format_of",
    "read_data_yaml",
    "read_labelled",
    "read_without_images",
    "read_yaml",
]
