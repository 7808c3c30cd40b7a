"""Weights in 16 or 8 bits, for files that are small enough to hand out. Networks still compute in float32."""

from typing import Literal

import numpy as np

from ..nn.parameters import Arrays

Bits = Literal[8, 16]
_STEP = "step/"  # before the name of an 8-bit tensor: what 1 stands for in each of its filters
_LEVELS = 127


def round_weights(arrays: Arrays, bits: Bits) -> Arrays:
    """Round the filters. Biases and batch statistics are few, and stay exact."""
    rounded = dict(arrays)
    for name, array in arrays.items():
        if array.dtype != np.float32 or array.ndim < 2 or array.size == len(array):
            continue
        largest = np.abs(array).max(axis=tuple(range(1, array.ndim)), keepdims=True)
        if bits == 8:
            step = np.maximum(largest / _LEVELS, np.finfo(np.float32).tiny)
            rounded[name], rounded[_STEP + name] = np.rint(array / step).astype(np.int8), step
        elif largest.max() <= np.finfo(np.float16).max:
            rounded[name] = array.astype(np.float16)
    return rounded


def restore_weights(rounded: Arrays) -> Arrays:
    """Return the float32 tensors that `round_weights` stands for."""
    arrays = {name: array for name, array in rounded.items() if not name.startswith(_STEP)}
    for name, array in arrays.items():
        if _STEP + name in rounded or array.dtype == np.float16:
            arrays[name] = array.astype(np.float32) * rounded.get(_STEP + name, 1)
    return arrays
