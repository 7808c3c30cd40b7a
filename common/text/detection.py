"""Running a detector over pictures, and showing what it finds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ..datasets.images import side_by_side
from ..datasets.outputs import finish_good_files, refuse_foreign_files
from ..datasets.video import FrameRange, is_video
from ..distributed.ranks import Ranks
from ..errors import UserError
from ..inference.courier import Courier
from ..inference.media import Annotated, annotate
from .layouts import Page
from .results import write_results
from .scoring import Protocol, score
from .strips import write_strips

__all__ = ["MAX_INPUT_SIDE", "Detect", "Detection", "draw", "evaluate", "sample_pictures", "write_predictions"]

MAX_INPUT_SIDE = 4096  # a long strip is scaled to this, whatever its short side
_GREEN, _GREY = (0, 220, 0), (160, 160, 160)


@dataclass(frozen=True)
class Detection:
    points: np.ndarray  # integer (n, 2), x and y, clockwise on screen, in the picture's own pixels
    score: float


Detect = Callable[[np.ndarray], Sequence[Detection]]  # it takes a uint8 RGB picture


def evaluate(
    detect: Detect,
    pages: Sequence[Page],
    protocol: Protocol,
    ranks: Ranks | None = None,
    submission: Path | None = None,
) -> dict[str, object]:
    """Score a detector on `pages`. Those that are only for a `submission` need no words."""

    def find(page: Page) -> list[np.ndarray]:
        return [detection.points for detection in detect(page.read_image())]

    outlines = (ranks or Ranks()).map(find, pages, "detecting")
    if submission:
        write_results(submission, [page.picture for page in pages], outlines, protocol)
    truth = [page.words for page in pages]
    return score(truth, outlines, protocol) if any(truth) else {"pictures": len(pages)}


def sample_pictures(detect: Detect, pages: Sequence[Page]) -> dict[str, np.ndarray]:
    """Draw detections beside the truth, in which don't-care words are grey."""
    pictures = {}
    for page in pages[:3]:
        image = page.read_image()
        truth = draw(image, (word.points for word in page.words if word.ignored), _GREY)
        truth = draw(truth, (word.points for word in page.words if not word.ignored))
        pictures[page.picture.stem] = side_by_side([draw(image, (each.points for each in detect(image))), truth])
    return pictures


def write_predictions(
    detect: Detect,
    outputs: Mapping[Path, Path],
    frames: FrameRange = None,
    crops: bool = False,
    why_none: Callable[[np.ndarray], str] | None = None,
) -> None:
    """Write each picture or video with its outlines drawn, and JSON beside it."""

    def write(source: Path) -> None:
        def look(image: np.ndarray) -> Annotated:
            found = detect(image)
            records = [{"points": each.points.tolist(), "score": each.score} for each in found]
            if crops:
                names = write_strips(image, [each.points for each in found], outputs[source], list(outputs))
                records = [{**record, "crop": name} for record, name in zip(records, names, strict=True)]
            return draw(image, (each.points for each in found)), records

        annotate(source, outputs[source], look, "outlines", frames, why_none, courier)

    pictures = [source for source in outputs if not is_video(source)]
    if crops and len(pictures) < len(outputs):
        raise UserError("--crops takes pictures, and no video")
    refuse_foreign_files([outputs[picture].with_suffix(".json") for picture in pictures], outputs)
    with Courier(outputs) as courier:
        finish_good_files(write, outputs)


def draw(image: np.ndarray, outlines: Iterable[np.ndarray], colour: tuple[int, int, int] = _GREEN) -> np.ndarray:
    thickness = max(round(max(image.shape) / 640), 1)
    polygons = [points.astype(np.int32) for points in outlines]
    return cv2.polylines(image.copy(), polygons, True, colour, thickness, cv2.LINE_AA)
