"""Scoring a detector on labelled pictures, and choosing its thresholds."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from mszoo.common.distributed.ranks import Ranks
from mszoo.common.images import side_by_side
from mszoo.common.log import log
from mszoo.common.text.layouts import Page
from mszoo.common.text.scoring import Counts, count_matches, summarise

from .decode import Decoding, decode
from .detect import Detector, draw

THRESHOLDS, MIN_AREAS, MIN_SCORES = (0.0, 1.0, 2.0), (16, 100, 200, 300, 500, 800), (0.85, 0.9, 0.93, 0.95, 0.97)
_GREY = (160, 160, 160)


def detect_all(detector: Detector, pages: Sequence[Page], ranks: Ranks | None = None) -> list[list[np.ndarray]]:
    """The outlines in each page."""
    ranks = ranks or Ranks()
    with tqdm(total=len(pages), desc="detecting", leave=False, disable=bool(ranks.rank) or None) as bar:

        def outlines(page: Page) -> list[list[list[int]]]:
            bar.update(ranks.size)
            return [detection.points.tolist() for detection in detector(page.read_image())]

        return [[np.array(points) for points in found] for found in ranks.map(outlines, pages)]


def score_pages(pages: Sequence[Page], outlines: Sequence[Sequence[np.ndarray]]) -> dict[str, object]:
    return summarise([count_matches(page.words, found) for page, found in zip(pages, outlines, strict=True)])


def tune(detector: Detector, pages: Sequence[Page]) -> Decoding:
    """The thresholds with the best H-mean on `pages`, which must not be those that are then scored."""
    counts: dict[tuple[float, int, float], list[Counts]] = {}
    for page in tqdm(pages, desc="tuning", leave=False, disable=None):
        maps = detector.logits(page.read_image())
        for threshold in THRESHOLDS:
            found = decode(*maps, dataclasses.replace(detector.decoding, threshold=threshold, min_area=0, min_score=0))
            for area, score in itertools.product(MIN_AREAS, MIN_SCORES):
                kept = [each.points for each in found if each.area >= area and each.score >= score]
                counts.setdefault((threshold, area, score), []).append(count_matches(page.words, kept))
    hmeans = {choice: summarise(counted)["hmean"] for choice, counted in counts.items()}
    best = max(hmeans, key=lambda choice: hmeans[choice])
    log.info(
        "best on %d training pictures, with H-mean %.4f: --threshold %g --min_area %g --min_score %g",
        *(len(pages), hmeans[best], *best),
    )
    return dataclasses.replace(detector.decoding, threshold=best[0], min_area=best[1], min_score=best[2])


def sample_pictures(detector: Detector, pages: Sequence[Page]) -> dict[str, np.ndarray]:
    """Detections beside the truth, in which don't-care words are grey."""
    pictures = {}
    for page in pages[:3]:
        image = page.read_image()
        truth = draw(image, (word.points for word in page.words if word.ignored), _GREY)
        truth = draw(truth, (word.points for word in page.words if not word.ignored))
        pictures[page.picture.stem] = side_by_side([draw(image, (each.points for each in detector(image))), truth])
    return pictures
