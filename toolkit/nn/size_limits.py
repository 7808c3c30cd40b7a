"""Limits on a network's size, so that neither an option nor a file's header can ask for all the memory."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from mszoo.common.errors import UserError

from .parameters import Arrays

MAX_LAYER_WEIGHTS = 2**28
_SLACK = 2**24  # so that a file that lacks a few tensors gets an error that names them
_room: ContextVar[tuple[float, object]] = ContextVar("room", default=(math.inf, None))


def reserve(*shape: int) -> None:
    """Refuse a layer that is too large, or that the file being loaded cannot fill.

    Call it before making the weights.
    """
    count = math.prod(shape)
    if count > MAX_LAYER_WEIGHTS:
        raise UserError(f"a layer of {shape} weights is over the limit of {MAX_LAYER_WEIGHTS:,}; check the widths")
    left, source = _room.get()
    if count > left:
        raise UserError(f"{source} claims more than it holds: its network has more weights than the file")
    _room.set((left - count, source))


@contextmanager
def limited_to_file(arrays: Arrays, source: object) -> Iterator[None]:
    """Limit the networks built in this block to about as many weights as the file holds, whatever its header claims."""
    token = _room.set((sum(array.size for array in arrays.values()) + _SLACK, source))
    try:
        yield
    finally:
        _room.reset(token)
