"""A long list that loader processes can share."""

import io
import pickle
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class Packed(Sequence[T]):
    """A read-only list whose items are pickled into one block of bytes, so that forked workers share its memory.

    Merely reading a Python object writes to its page, so each worker would end up with its own copy of a plain list.
    The block is never stored, and so only holds what this process put there.
    """

    def __init__(self, items: Iterable[T]) -> None:
        block = io.BytesIO()
        self.starts = np.cumsum([0, *(block.write(pickle.dumps(item)) for item in items)])
        self.block = block.getvalue()

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        if isinstance(index, range):
            return [self[each] for each in index]
        return pickle.loads(self.block[self.starts[index] : self.starts[index + 1]])
