"""Running the network on whole images."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mszoo.toolkit.predict import Exported, fixed_size, infer
from mszoo.toolkit.text import Thresholds, threshold_grid

from .decode import Decoding, Region, decode, first_scale, largest_scale, prepare
from .scale import zoom_to_text

if TYPE_CHECKING:
    from .network import PSENet

THRESHOLDS, MIN_AREAS = (0.0, 1.0, 2.0), (16, 100, 200, 300, 500, 800)
MIN_SCORES = (0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97)
_SHARP_EDGE = 1.5  # at a threshold of 0, the blurred masks of tiny words are a third taller than the words


@dataclass(frozen=True)
class Detector:
    network: "PSENet | Exported"
    decoding: Decoding

    def logits(self, image: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
        """Return the logits of an RGB image, and the height and width of it that they cover."""
        output = self._logits_at(image, scale := first_scale(image.shape[:2], self.decoding))
        if self.decoding.fit != "text" or fixed_size(self.network):
            return output
        # These thresholds are fixed, so that choosing the others does not change the scale.
        measuring = Decoding(threshold=_SHARP_EDGE, min_seed_area=4, decode_stride=self.decoding.decode_stride)
        words = decode(*output, measuring)
        better = zoom_to_text((word.points for word in words), scale)
        if not words and scale < 0.5:  # its text may have shrunk to nothing
            better = 2 * scale
        limit = largest_scale(image.shape[:2], self.decoding)
        return output if min(better, limit) == min(scale, limit) else self._logits_at(image, better)

    def _logits_at(self, image: np.ndarray, scale: float) -> tuple[np.ndarray, tuple[int, int]]:
        scaled, covered = prepare(image, self.decoding, scale)
        if isinstance(self.network, Exported):
            scaled, (height, width) = self.network.fit(scaled)
            return self.network(scaled.transpose(2, 0, 1)[None])[0, :, :height, :width], covered
        run = self.network if self.decoding.decode_stride == 1 else self.network.coarse_logits
        return infer(run, scaled.transpose(2, 0, 1)[None])[0], covered

    def __call__(self, image: np.ndarray) -> list[Region]:
        return decode(*self.logits(image), self.decoding)

    def alternatives(self, image: np.ndarray, fixed: Collection[str] = ()) -> Iterator[tuple[Thresholds, list[Region]]]:
        """Yield the words for this detector's current thresholds, and then for each combination in a grid."""
        output = self.logits(image)
        grid = threshold_grid(self.decoding, fixed, threshold=THRESHOLDS, min_area=MIN_AREAS, min_score=MIN_SCORES)
        candidates = {threshold: self._candidates(output, threshold) for threshold in {c["threshold"] for c in grid}}
        for choice in grid:
            large = [each for each in candidates[choice["threshold"]] if each.area >= choice["min_area"]]
            yield choice, [each for each in large if each.score >= choice["min_score"]]

    def why_none(self, image: np.ndarray) -> str:
        """Explain why an image has no words, by naming the threshold that removed the best candidate."""
        output, own = self.logits(image), self.decoding
        candidates = self._candidates(output, own.threshold)
        if scores := [each.score for each in candidates if each.area >= own.min_area]:
            return f"the best candidate scores {max(scores):.3f}, under --min_score {own.min_score:g}"
        if candidates:
            largest = max(each.area for each in candidates)
            return f"the largest candidate has {largest:g} pixels, under --min_area {own.min_area:g}"
        if (peak := output[0].min(axis=0).max()) > own.threshold:
            return f"every candidate is smaller than --min_seed_area {own.min_seed_area:g}"
        return f"the best candidate has a logit of {peak:.2f}, under --threshold {own.threshold:g}"

    def _candidates(self, output: tuple[np.ndarray, tuple[int, int]], threshold: float) -> list[Region]:
        return decode(*output, replace(self.decoding, threshold=threshold, min_area=0, min_score=0))
