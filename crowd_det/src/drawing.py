"""Boxes on images."""

import cv2
import numpy as np

_GREEN, _GREY = (0, 220, 0), (160, 160, 160)


def draw_boxes(image: np.ndarray, boxes: np.ndarray, colour: tuple[int, int, int] = _GREEN) -> np.ndarray:
    drawn, thickness = image.copy(), max(round(max(image.shape) / 640), 1)
    for left, top, right, bottom in np.rint(boxes).astype(int).tolist():
        cv2.rectangle(drawn, (left, top), (right - 1, bottom - 1), colour, thickness)
    return drawn


def draw_truth(image: np.ndarray, persons: np.ndarray, ignored: np.ndarray) -> np.ndarray:
    """Draw persons in green, and ignore regions in grey."""
    return draw_boxes(draw_boxes(image, ignored, _GREY), persons)
