"""Faster operators for the CPU, compiled on first use. See README.md."""

from .operators import find, find_for_all
