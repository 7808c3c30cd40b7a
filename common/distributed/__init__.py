"""Data-parallel training: starting ranks, and what they say to each other."""
