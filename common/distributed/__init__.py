"""Data-parallel training: joining a job, rank tables, and the exchange of values between ranks."""

from .ranks import Ranks
