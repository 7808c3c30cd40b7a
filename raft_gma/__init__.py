"""Optical flow: RAFT, and RAFT with global motion aggregation (GMA)."""
