"""Choosing a detector's thresholds for eval.py."""

import dataclasses
from collections.abc import Sequence

from mszoo.common.log import log
from mszoo.toolkit.text import Protocol, TextSample, choose_thresholds

from .decode import Decoding
from .detect import Detector


def tune(detector: Detector, samples: Sequence[TextSample], protocol: Protocol) -> Decoding:
    """Return the decoding whose thresholds give the best H-mean on `samples`, which must not be scored later."""
    best, scores = choose_thresholds(detector, samples, protocol)
    log.info(
        "best on %d training images, with H-mean %.4f: --threshold %g --min_area %g --min_score %g",
        *(len(samples), scores["hmean"], *best.values()),
    )
    return dataclasses.replace(detector.decoding, **best)
