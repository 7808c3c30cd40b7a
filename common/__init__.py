"""Callbacks, learning-rate generators and distributed helpers. common/README.md describes the files."""

from .errors import UserError
