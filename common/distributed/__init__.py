"""Data-parallel training: starting ranks, and what they say to each other."""

from .ranks import Ranks

__all__ = ["Ranks"]
