"""Faster operators for the CPU, compiled on first use. See README.md."""

from .operators import find_for_all

__all__ = ["find_for_all"]
