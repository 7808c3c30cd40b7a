"""Other people's weights: the classifiers of torchvision, timm and transformers. Another task can delete this file."""

from pathlib import Path

from mszoo.toolkit.weights import Checkpoint, Weights, import_classifier

from .config import Architecture


def import_weights(checkpoint: Checkpoint, source: str | Path) -> Weights[Architecture] | None:
    return import_classifier(checkpoint, source, Architecture)
