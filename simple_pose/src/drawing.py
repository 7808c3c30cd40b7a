"""Drawing a skeleton onto an image."""

import cv2
import numpy as np

from .skeleton import Skeleton

_BONE = (255, 255, 255)
_JOINT = {0: (255, 220, 0), 1: (0, 220, 0), -1: (255, 60, 60)}  # unpaired, and the first and second of a pair


def draw_pose(image: np.ndarray, points: np.ndarray, shown: np.ndarray, skeleton: Skeleton) -> np.ndarray:
    image, places = image.copy(), np.rint(points).astype(int).tolist()
    thickness = max(round(np.ptp(points[shown], axis=0).max() / 120), 1) if shown.any() else 1
    for one, other in skeleton.links:
        if shown[one] and shown[other]:
            cv2.line(image, places[one], places[other], _BONE, thickness, cv2.LINE_AA)
    for joint in np.flatnonzero(shown):
        side = np.sign(skeleton.mirror[joint] - joint) if skeleton.mirror else 0
        cv2.circle(image, places[joint], thickness + 1, _JOINT[side], cv2.FILLED, cv2.LINE_AA)
    return image
