"""Callbacks, learning-rate generators and distributed helpers. README.md is the map."""

from .errors import UserError
