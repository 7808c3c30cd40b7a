"""Running a detector over pictures, and showing what it finds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from mszoo.common.distributed.ranks import Ranks
from mszoo.common.errors import UserError
from mszoo.common.log import log

from ..images.files import side_by_side
from ..images.video import FrameRange, is_video
from ..predict.media import Annotated, annotate
from ..predict.outputs import refuse_foreign_files
from .results import write_results
from .samples import TextSample
from .scoring import Protocol, score
from .strips import crop_folder, write_crops

MAX_INPUT_SIDE = 4096  # a long strip is scaled to this, whatever its short side
_GREEN, _GREY = (0, 220, 0), (160, 160, 160)


@dataclass(frozen=True)
class Detection:
    points: np.ndarray  # integer (n, 2), x and y, clockwise on screen, in the picture's own pixels
    score: float


Detect = Callable[[np.ndarray], Sequence[Detection]]  # it takes a uint8 RGB picture


def evaluate(
    detect: Detect,
    pages: Sequence[TextSample],
    protocol: Protocol,
    ranks: Ranks | None = None,
    submission: Path | None = None,
) -> dict[str, object]:
    """Score a detector on `pages`. Those that are only for a `submission` need no words."""

    def find(page: TextSample) -> list[np.ndarray]:
        return [detection.points for detection in detect(page.read_image())]

    outlines = (ranks or Ranks()).map(find, pages, "detecting")
    if submission:
        write_results(submission, [page.image_path for page in pages], outlines, protocol)
    truth = [page.words for page in pages]
    return score(truth, outlines, protocol) if any(truth) else {"pictures": len(pages)}


def sample_pictures(detect: Detect, pages: Sequence[TextSample]) -> dict[str, np.ndarray]:
    """Draw detections beside the truth, in which don't-care words are grey."""
    pictures = {}
    for page in pages[:3]:
        image = page.read_image()
        truth = draw(image, (word.points for word in page.words if word.ignored), _GREY)
        truth = draw(truth, (word.points for word in page.words if not word.ignored))
        pictures[page.image_path.stem] = side_by_side([draw(image, (each.points for each in detect(image))), truth])
    return pictures


def write_predictions(
    detect: Detect,
    outputs: Mapping[Path, Path],
    frames: FrameRange = None,
    crops: bool = False,
    why_none: Callable[[np.ndarray], str] | None = None,
) -> None:
    """Write each image or video with its polygons drawn, and JSON beside it. `crops` also cuts out an image's text."""
    cropped = {source for source in outputs if crops and not is_video(source)}
    if crops and not cropped:
        raise UserError("--crops takes images, and no video")
    if crops and len(cropped) < len(outputs):
        log.warning("--crops cuts the text out of the images, and not out of the videos")
    refuse_foreign_files([path for source in cropped for path in crop_folder(outputs[source]).glob("*.png")], outputs)

    def find_text(source: Path, image: np.ndarray) -> Annotated:
        found = detect(image)
        records = [{"points": each.points.tolist(), "score": each.score} for each in found]
        if source in cropped:
            names = write_crops(image, [each.points for each in found], crop_folder(outputs[source]))
            records = [{**record, "crop": name} for record, name in zip(records, names, strict=True)]
        return draw(image, (each.points for each in found)), records

    annotate(outputs, find_text, "outlines", frames, why_none)


def draw(image: np.ndarray, outlines: Iterable[np.ndarray], colour: tuple[int, int, int] = _GREEN) -> np.ndarray:
    thickness = max(round(max(image.shape) / 640), 1)
    polygons = [points.astype(np.int32) for points in outlines]
    return cv2.polylines(image.copy(), polygons, True, colour, thickness, cv2.LINE_AA)
