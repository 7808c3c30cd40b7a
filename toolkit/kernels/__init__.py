"""Faster operators for the CPU, compiled on first use. See README.md."""

from .operators import find as find_kernel
from .operators import find_for_prediction as find_prediction_kernel

__all__ = ["find_kernel", "find_prediction_kernel"]
