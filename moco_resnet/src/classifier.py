"""A linear probe that is kept with its encoder, so that predict.py can name classes."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import special

from mszoo.common.files import result_file
from mszoo.common.log import log
from mszoo.toolkit.nn import named_parameters, to_arrays
from mszoo.toolkit.weights import kind_of, load_checkpoint, save_checkpoint

from .network import Encoder
from .probe import Linear

_ENTRY = "probe/weights"
_NAMED = 5  # classes for each image


@dataclass(frozen=True)
class Probe:
    linear: Linear
    classes: list[str]

    def name(self, features: np.ndarray) -> list[dict[str, object]]:
        """Return the likeliest classes of one image's backbone features, the likeliest first."""
        chances = special.softmax(self.linear(features[None])[0])
        best = np.argsort(-chances, kind="stable")[:_NAMED]
        return [{"name": self.classes[number], "probability": round(float(chances[number]), 4)} for number in best]


def save_with_probe(path: Path, encoder: Encoder, probe: Probe) -> None:
    arrays = to_arrays(named_parameters(encoder)) | {_ENTRY: probe.linear.weights.astype(np.float32)}
    header = {
        "model": Path(__file__).resolve().parents[1].name,
        "network": dataclasses.asdict(encoder.architecture),
        "classes": probe.classes,
    }
    with result_file(path) as draft:
        save_checkpoint(draft, arrays, header)
    log.info("wrote the encoder, and its probe for %d classes, to %s", len(probe.classes), path)


def stored_probe(path: Path) -> Probe | None:
    if kind_of(path) != "mindspore" or _ENTRY not in (checkpoint := load_checkpoint(path)).arrays:
        return None
    return Probe(Linear(checkpoint.arrays[_ENTRY]), checkpoint.header["classes"])
