"""A digest of everything that the compiler may read from a training step: its objects, their code and its globals."""

import hashlib
import os
import sys
import sysconfig
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

import mindspore as ms
import numpy as np

__all__ = ["fingerprint"]

Opened = tuple[str, list[Any]]  # a description of an object itself, and the objects in it
_PLAIN = (type(None), bool, int, float, str, bytes, np.generic, Path)
_HELD = ("func", "args", "keywords", "fget", "__func__")  # by partial functions, properties and static methods
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def fingerprint(*inputs: object) -> str:
    """Return a name that differs wherever the graph may. The numbers in parameters play no part in it."""
    digest, seen = hashlib.sha256(), dict[int, tuple[int, object]]()
    switches = sorted(item for item in os.environ.items() if item[0].startswith("MS_DEV"))
    waiting, of_any_cell = [sys.version, ms.__version__, switches, *inputs], set(vars(ms.nn.Cell()))
    while waiting:
        value = waiting.pop()
        if isinstance(value, _PLAIN):
            label, parts = repr(value), list[Any]()
        elif id(value) in seen:
            label, parts = f"as {seen[id(value)][0]}", []
        else:
            seen[id(value)] = len(seen), value  # kept alive, so that no other object gets its id
            label, parts = _open_cell(value, of_any_cell) if isinstance(value, ms.nn.Cell) else _open(value)
        digest.update(f"{type(value).__name__} {len(parts)} {label}\n".encode(errors="backslashreplace"))
        waiting += parts
    return digest.hexdigest()[:32]


def _open_cell(cell: ms.nn.Cell, of_any_cell: set[str]) -> Opened:
    own = {name: value for name, value in vars(cell).items() if name not in of_any_cell}
    parameters = list(cell.parameters_and_names(expand=False))
    return str(cell.training), [type(cell), own, cell.get_flags(), dict(cell.name_cells()), parameters]


def _open(value: Any) -> Opened:
    if isinstance(value, ms.Parameter):  # a graph takes these by name
        return f"{value.name} {value.shape} {value.dtype} {value.requires_grad}", []
    if isinstance(value, ms.Tensor | np.ndarray):
        array = value if isinstance(value, np.ndarray) else value.asnumpy()
        return f"{array.shape} {array.dtype} {hashlib.sha256(array.tobytes()).hexdigest()}", []
    if isinstance(value, dict):
        return "", [part for item in value.items() for part in item]
    if isinstance(value, list | tuple | set | frozenset):
        return "", sorted(value, key=repr) if isinstance(value, set | frozenset) else list(value)
    if isinstance(value, MethodType):
        return "", [value.__func__, value.__self__]
    if isinstance(value, ModuleType):
        file = getattr(value, "__file__", None)
        if _is_library(value):
            return f"{value.__name__} {file and Path(file).stat().st_mtime_ns}", []
        return "", [file and Path(file).read_bytes(), _members(value)]
    if isinstance(value, FunctionType | type):
        module = sys.modules.get(value.__module__)
        if isinstance(value, type):
            return value.__qualname__, [module, *([] if _is_library(module) else [_members(value), value.__bases__])]
        held = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__qualname__, [module, held, value.__defaults__, value.__kwdefaults__]
    if isinstance(value, ms.ops.Primitive) or not _is_library(sys.modules.get(type(value).__module__)):
        return "", [type(value), getattr(value, "__dict__", None) or repr(value)]
    # Any other object of a library. Where its description is only an address, its attributes say more.
    if " at 0x" not in repr(value):
        return repr(value), []
    return "", [type(value), getattr(value, "__dict__", None), [getattr(value, name, None) for name in _HELD]]


def _members(owner: object) -> dict[str, object]:
    return {name: value for name, value in vars(owner).items() if not name.startswith("__")}


def _is_library(module: ModuleType | None) -> bool:
    """Tell whether a module changes only by being installed again."""
    file = getattr(module, "__file__", None)
    return module is None or file is None or (file.startswith(_LIBRARIES) and not module.__name__.startswith("mszoo"))
