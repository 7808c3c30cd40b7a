"""Mending the slips in a picture's words that have only one possible meaning."""

import dataclasses
from collections.abc import Iterable

import numpy as np
import shapely

from .labels import Word


def tidy(words: Iterable[Word]) -> list[Word]:
    """Make words fit for scoring, where a repeated one could never be found twice."""
    distinct = {(word.points.tobytes(), word.text, word.ignored): word for word in words}
    return [untwist(word) for word in distinct.values()]


def untwist(word: Word) -> Word:
    """Put the corners of a quad that crosses itself in order round it."""
    if len(word.points) != 4 or shapely.LinearRing(word.points).is_simple:
        return word
    x, y = (word.points - word.points.mean(axis=0)).T
    return dataclasses.replace(word, points=word.points[np.argsort(np.arctan2(y, x))])
