"""CRNN: reads a word or a line of text."""

from ._standalone import find_shared_code

find_shared_code()

from .src.predictor import load

__all__ = ["load"]
