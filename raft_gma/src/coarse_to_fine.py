"""Coarse-to-fine prediction, for a network that was trained briefly and on small crops.

Such a network has seen no large motion, and its flow lacks sub-pixel precision. An image pyramid handles the large
motion. Variational refinement, as in FlowNet (Dosovitskiy et al., 2015), adds the precision.
"""

from collections.abc import Callable

import cv2
import numpy as np

FlowFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from two frames to their flow

SMALLEST_SIDE = 160  # of the pyramid's top level; the training crops are about this size
_REDUCTIONS = (4, 4, 2, 2, 2, 1, 1, 1, 1)  # a pass corrects only about one pixel of its own scale, so scales repeat
_SMOOTHNESS = 12.0
_BRIGHTNESS_WEIGHT = 1.0  # low, because image gradients match better than brightness when the light changes
_SOLVER_ITERATIONS = 25


def pyramid_flow(
    network: FlowFunction, first: np.ndarray, second: np.ndarray, start: np.ndarray | None = None
) -> np.ndarray:
    """Return the flow of two frames. At each size, the network estimates only the motion that the size below leaves.

    A warm `start` of any size is the first guess at the smallest size, where a wrong one is easiest to correct.
    """
    height, width = first.shape[:2]
    if min(height, width) >= 2 * SMALLEST_SIDE:
        half = (width // 2, height // 2)
        halves = [cv2.resize(frame, half, interpolation=cv2.INTER_AREA) for frame in (first, second)]
        coarse = pyramid_flow(network, halves[0], halves[1], start)
    elif start is not None:
        coarse = start
    else:
        return network(first, second)
    coarse = resize_flow(coarse, height, width)
    rest = network(first, _warp(second, coarse))
    return rest + _warp(coarse, rest)


def refine_flow(first: np.ndarray, second: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Move each vector a little, so that the two uint8 RGB frames match and the flow stays smooth."""
    solver = cv2.VariationalRefinement.create()
    solver.setAlpha(_SMOOTHNESS)
    solver.setDelta(_BRIGHTNESS_WEIGHT)
    solver.setSorIterations(_SOLVER_ITERATIONS)
    height, width = flow.shape[:2]
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (first, second)]
    for reduction in _REDUCTIONS:
        rows, columns = max(height // reduction, 2), max(width // reduction, 2)
        frames = [cv2.resize(grey, (columns, rows), interpolation=cv2.INTER_AREA) for grey in greys]
        start = resize_flow(flow, rows, columns)
        # Only the correction is enlarged, so that a coarse pass keeps the detail that the flow has already.
        flow = flow + resize_flow(solver.calc(frames[0], frames[1], start.copy()) - start, height, width)
    return flow


def resize_flow(flow: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize a flow, and scale its vectors to the new pixels."""
    interpolation = cv2.INTER_AREA if height < flow.shape[0] else cv2.INTER_LINEAR
    stretch = np.array([width / flow.shape[1], height / flow.shape[0]], np.float32)
    return cv2.resize(flow, (width, height), interpolation=interpolation) * stretch


def _warp(image: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Sample an image at the place that the flow takes each pixel to."""
    height, width = flow.shape[:2]
    pixels = np.dstack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)))
    return cv2.remap(image, pixels + flow, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
