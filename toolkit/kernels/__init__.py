"""Faster operators for the CPU, compiled on first use. See README.md."""
