"""The exports of labelling tools, read into one form. docs/labels.md lists them."""

from .formats import TOOL_FORMATS
from .formats import NoLabels as UnknownFormat
from .records import ANY_CLASS, Labelled, Shape
from .sets import read_labelled, read_without_pictures

FORMATS = tuple(each.name for each in TOOL_FORMATS)

__all__ = ["ANY_CLASS", "FORMATS", "Labelled", "Shape", "UnknownFormat", "read_labelled", "read_without_pictures"]
