"""Choosing a detector's thresholds for eval.py."""

import dataclasses
from collections.abc import Sequence

from mszoo.common.log import log
from mszoo.toolkit.text import Protocol, TextSample, choose_thresholds

from .decode import Decoding
from .detect import Detector


def tune(detector: Detector, pages: Sequence[TextSample], protocol: Protocol) -> Decoding:
    """Return the decoding whose thresholds give the best H-mean on `pages`, which must not be scored later."""
    best, scores = choose_thresholds(detector, pages, protocol)
    log.info(
        "best on %d training pictures, with H-mean %.4f: --threshold %g --min_area %g --min_score %g",
        *(len(pages), scores["hmean"], *best.values()),
    )
    return dataclasses.replace(detector.decoding, **best)
