"""Choosing a text detector's thresholds by its score on held-out images."""

import dataclasses
import itertools
import typing
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mszoo.common.distributed.ranks import Ranks

from .detection import Detection, draw_samples, evaluate
from .samples import TextSample
from .scoring import Protocol, Tally, score_tallies, tally

Thresholds = dict[str, Any]
"""Threshold values, by their names in a detector's decoding options."""
# The thresholds change only if that corrects about this many missed words and false detections. On one or two images,
# a smaller gain is often chance, and the new thresholds are then worse on other images.
MIN_CORRECTED_ERRORS = 3


class Tunable(typing.Protocol):
    """The interface of a tunable detector. It is a frozen dataclass whose `decoding` dataclass holds the thresholds."""

    @property
    def decoding(self) -> Any: ...

    def __call__(self, image: np.ndarray) -> Sequence[Detection]: ...

    def alternatives(
        self, image: np.ndarray, fixed: Collection[str]
    ) -> Iterator[tuple[Thresholds, Sequence[Detection]]]:
        """Yield each choice of thresholds with its detections, from one forward pass.

        The current thresholds come first.
        """


def threshold_grid(decoding: object, fixed: Collection[str], **candidates: Sequence[float]) -> list[Thresholds]:
    """List the current thresholds of `decoding`, then each combination of `candidates`.

    `fixed` names stay unchanged.
    """
    own = {name: getattr(decoding, name) for name in candidates}
    axes = [[own[name]] if name in fixed else values for name, values in candidates.items()]
    return [own, *(dict(zip(own, values, strict=True)) for values in itertools.product(*axes))]


def choose_thresholds(
    detector: Tunable,
    samples: Sequence[TextSample],
    protocol: Protocol,
    ranks: Ranks | None = None,
    fixed: Collection[str] = (),
) -> tuple[Thresholds, dict[str, Any]]:
    """Return the thresholds with the best H-mean on `samples`, and their scores.

    The current thresholds are kept unless others correct about three errors. On a tie, the smallest change is chosen.
    """

    def try_all(sample: TextSample) -> list[tuple[Thresholds, Tally]]:
        tried, known = [], {}
        for choice, found in detector.alternatives(sample.read_image(), fixed):
            polygons = [each.points for each in found]
            if (key := tuple(map(np.ndarray.tobytes, polygons))) not in known:  # many choices keep the same ones
                known[key] = tally(sample.words, polygons, protocol)
            tried.append((choice, known[key]))
        return tried

    scored = []
    for of_each_sample in zip(*(ranks or Ranks()).map(try_all, samples, "tuning"), strict=True):
        choices, tallies = zip(*of_each_sample, strict=True)
        scored.append((choices[0], score_tallies(tallies, protocol)))
    return best_of(scored)


def best_of(scored: Sequence[tuple[Thresholds, dict[str, Any]]]) -> tuple[Thresholds, dict[str, Any]]:
    """Return the pair of thresholds and scores with the best H-mean. The first pair has the current thresholds."""
    # On a few images, many choices tie. The most lenient of them would find much false text in other images.
    values = np.array([list(choice.values()) for choice, _ in scored], float)
    changes = (np.abs(values - values[0]) / np.ptp(values, axis=0).clip(1e-9)).sum(axis=1)
    best = max(range(len(scored)), key=lambda index: (scored[index][1]["hmean"], -changes[index]))
    current = scored[0][1]
    corrected = (scored[best][1]["hmean"] - current["hmean"]) * (current["words"] + current["detections"])
    return scored[best if corrected >= MIN_CORRECTED_ERRORS else 0]


@dataclass
class TextValidation:
    """The functions for a text detector's `Validation`. With `tunes`, it also searches for the best thresholds."""

    detector: Tunable
    samples: Sequence[TextSample]
    protocol: Protocol
    ranks: Ranks
    tunes: bool
    fixed: Collection[str] = ()  # the names of the thresholds that are not tuned
    chosen: Thresholds = dataclasses.field(default_factory=dict)

    def score(self) -> dict[str, Any]:
        """Score the detector on `samples`. With `tunes`, return the scores of the best thresholds."""
        if not self.tunes:
            return evaluate(self.detector, self.samples, self.protocol, self.ranks)
        self.chosen, scores = choose_thresholds(self.detector, self.samples, self.protocol, self.ranks, self.fixed)
        return scores

    def thresholds(self, scores: Mapping[str, Any]) -> Thresholds:
        """Return the thresholds that the last call of `score` chose."""
        return self.chosen

    def draw(self) -> dict[str, np.ndarray]:
        """Draw the detections on a few samples, with the chosen thresholds."""
        decoding = dataclasses.replace(self.detector.decoding, **self.chosen)
        return draw_samples(dataclasses.replace(self.detector, decoding=decoding), self.samples)  # type: ignore[type-var]
