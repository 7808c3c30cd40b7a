"""Faster operators for the CPU, compiled on first use. See toolkit/kernels/README.md."""

from .operators import find, find_for_all
