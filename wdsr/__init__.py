"""WDSR: wide activation for single-image super-resolution."""
