"""Running the network on frames of any size."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
import psutil
from scipy.spatial import KDTree

from mszoo.common.errors import Diverged, UserError
from mszoo.toolkit.predict import Exported, fixed_size, infer_all

from .architecture import MAX_POSITIONS, MIN_SIDE, STRIDE, Architecture

if TYPE_CHECKING:
    from .network import RAFT

_PUBLISHED_ITERS = 12  # in training
_BYTES_PER_PIXEL = 2500  # the encoders' activations
_CGROUP_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


@dataclass
class Estimator:
    """A function from two frames of any size to their flow.

    The network runs uncompiled, so a new size costs nothing.
    """

    network: "RAFT | Exported[Architecture]"
    iters: int | None = None
    max_memory: float | None = None  # GB
    max_side: int | None = None

    def __post_init__(self) -> None:
        # Measured once: MindSpore keeps the memory of one pair for the next, and it would count as taken.
        self.budget = self.max_memory * 1e9 if self.max_memory is not None else _free_memory()

    def iterations(self, data_set: str | None = None, submission: bool = False) -> int:
        """Return the number of iterations to run on a dataset.

        RAFT's authors score with more iterations than they train with; GMA's only in a submission. A network that was
        trained with only a few gets worse with more.
        """
        architecture = self.network.architecture
        takes_more = architecture.iters >= _PUBLISHED_ITERS and (submission or architecture.model_name != "gma")
        if data_set is None or not takes_more or isinstance(self.network, Exported):
            return self.iters or architecture.iters
        return self.iters or (32 if data_set == "sintel" else 24)

    def __call__(
        self, first: np.ndarray, second: np.ndarray, data_set: str | None = None, start: np.ndarray | None = None
    ) -> tuple[np.ndarray, Callable[[], np.ndarray]]:
        """Return the flow of two uint8 RGB frames, and a function that gives a warm `start` for the pair after them."""
        height, width = self._working_size(first.shape)
        (top, bottom), (left, right) = padding(height, width, at_bottom=data_set in ("kitti", "kitti2012"))

        def prepare(frame: np.ndarray) -> np.ndarray:
            frame = cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA)
            return _batch(np.pad(frame, ((top, bottom), (left, right), (0, 0)), "edge"))

        warm = None if start is None else _batch(start)
        outputs = self._run(prepare(first), prepare(second), self.iterations(data_set), warm)
        flow, small = (output[0].transpose(1, 2, 0) for output in outputs)
        if not np.isfinite(flow).all():
            raise Diverged("the network's output is not finite; its training has diverged")
        flow = cv2.resize(flow[top : top + height, left : left + width], first.shape[1::-1])
        stretch = np.array([first.shape[1] / width, first.shape[0] / height], np.float32)
        return flow * stretch, functools.partial(push_forward, small)

    def check_size(self, shape: tuple[int, ...], source: object, advice: str | None = None) -> None:
        """Refuse a frame that cannot work, before the system kills the process over it."""
        height, width = self._working_size(shape)
        if (obstacle := self._obstacle(height, width)) is None:
            return
        shrink = next((s for s in 0.95 ** np.arange(200) if not self._obstacle(s * height, s * width)), 0)
        advice = advice or f"scale it down with --max_side {max(int(shrink * max(height, width)), MIN_SIDE)}"
        raise UserError(f"{source} is {width}x{height}, {obstacle}; {advice}")

    def memory_needed(self, height: float, width: float) -> float:
        """Estimate the bytes that a pair needs. Correlation and attention both grow with the square of the area."""
        architecture = self.network.architecture
        cells = math.ceil(height / STRIDE) * math.ceil(width / STRIDE)
        squares = 4 / 3 + 2 * (architecture.correlation == "softmax")  # logits and their exponentials
        if architecture.model_name == "gma":  # logits and weights, and with both kinds, two more logits
            squares += architecture.num_heads * (3 if architecture.attention == "both" else 2)
        return 4 * squares * cells**2 + _BYTES_PER_PIXEL * height * width

    def _run(self, first: np.ndarray, second: np.ndarray, iters: int, start: np.ndarray | None) -> list[np.ndarray]:
        """Return the flow at full size, and at an eighth of it."""
        if isinstance(self.network, Exported):
            flow = self.network(first, second)
            return [flow, flow[..., ::STRIDE, ::STRIDE] / STRIDE]
        return infer_all(self.network.estimate, first, second, iters, start)

    def _obstacle(self, height: float, width: float) -> str | None:
        if self.network.architecture.attention != "content" and max(height, width) > STRIDE * MAX_POSITIONS:
            return f"and attention by position stops at {STRIDE * MAX_POSITIONS} pixels"
        if (needed := self.memory_needed(height, width)) > self.budget:
            return f"which needs about {needed / 1e9:.1f} GB of the {self.budget / 1e9:.1f} GB available"
        return None

    def _working_size(self, shape: tuple[int, ...]) -> tuple[int, int]:
        if fixed := fixed_size(self.network):
            padded = np.add(shape[:2], np.sum(padding(shape[0], shape[1], at_bottom=False), axis=1))
            return (shape[0], shape[1]) if tuple(padded) == fixed else fixed
        shrink = min((self.max_side or math.inf) / max(shape[:2]), 1)
        return max(round(shape[0] * shrink), 1), max(round(shape[1] * shrink), 1)


def padding(height: int, width: int, at_bottom: bool) -> tuple[tuple[int, int], tuple[int, int]]:
    """Return ((top, bottom), (left, right)), up to a size that the network takes. KITTI pads `at_bottom`."""
    rows, columns = (max(-side % STRIDE, MIN_SIDE - side) for side in (height, width))
    top = 0 if at_bottom else rows // 2
    return (top, rows - top), (columns // 2, columns - columns // 2)


def push_forward(flow: np.ndarray) -> np.ndarray:
    """Move each vector along itself, and give every cell the one that lands nearest."""
    height, width = flow.shape[:2]
    cells = np.dstack(np.meshgrid(np.arange(width), np.arange(height)))
    landed = cells + flow
    inside = ((landed > 0) & (landed < (width, height))).all(axis=2)
    return flow[inside][KDTree(landed[inside]).query(cells)[1]] if inside.any() else np.zeros_like(flow)


def _batch(image: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(image.transpose(2, 0, 1)[None], np.float32)


def _free_memory() -> float:
    """Return the bytes that this process can still use. In a container, that may be less than the node has free."""
    limits = [path.read_text().strip() for path in _CGROUP_LIMITS if path.exists()]
    allowed = [int(limit) - psutil.Process().memory_info().rss for limit in limits if limit != "max"]
    return min([psutil.virtual_memory().available, *allowed])
