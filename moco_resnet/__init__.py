"""Contrastive pre-training of a ResNet: MoCo v1 and v2, and AVA."""

from ._standalone import find_shared_code

find_shared_code()

from .src.predictor import load

__all__ = ["load"]
