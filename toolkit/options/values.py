"""Giving Python's and JSON's values the types that a dataclass of options declares."""

import contextlib
import dataclasses
import difflib
import numbers
import os
import types
import typing
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mszoo.common.errors import UserError

from ..sources.download import download, is_address
from ..sources.shipped import PREFIX, find_shipped

_NUMBERS: dict[type, Any] = {int: numbers.Integral, float: numbers.Real}


def field_types(cls: type[Any]) -> dict[str, Any]:
    hints = typing.get_type_hints(cls)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def check_names(cls: type[Any], flags: Iterable[str], where: str = "") -> None:
    """Refuse a name that is no field of `cls`, and suggest the nearest one."""
    known = list(field_types(cls))
    for name in flags:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, n=1)
            advice = f"did you mean --{close[0]}?" if close else "--help lists the options"
            raise UserError(f"{where}unknown option --{name}; {advice}")


def local_path(name: str, hint: Any, text: str) -> str:
    """Find weights that are given by an address or a shipped name, and expand a ~ if the option holds paths.

    A shell leaves a ~ within quotes, after an =, or in a file.
    """
    names_weights = name.endswith(("ckpt_path", "pre_trained"))
    if names_weights and is_address(text):
        return str(download(text))
    if names_weights and text.startswith(PREFIX):
        return str(find_shipped(text.removeprefix(PREFIX)))
    holds_paths = Path in (hint, *typing.get_args(hint)) or name == "pre_trained"
    return os.path.expanduser(text) if holds_paths else text  # noqa: PTH111  # Path's own raises for ~scan.png


def typed_keywords(cls: type[Any], keywords: Mapping[str, object]) -> dict[str, Any]:
    """Check the options that a caller gives in Python. A list may stand for a tuple, and a string for a path."""
    check_names(cls, keywords)
    hints, values = field_types(cls), {}
    for name, value in keywords.items():
        try:
            values[name] = as_type(hints[name], _with_local_paths(name, hints[name], value))
        except TypeError:
            kind = hints[name].__name__ if type(hints[name]) is type else str(hints[name]).replace("typing.", "")
            raise UserError(f"{name} is {value!r}; it must be {kind}") from None
    return values


def as_type(hint: Any, value: Any) -> Any:
    """Return `value` as the type `hint`. Raises TypeError if it is another kind of thing."""
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        if type(None) in members and (value is None or (isinstance(value, str) and value == "None")):
            return None
        for member in members:
            with contextlib.suppress(TypeError):
                return as_type(member, value)
    elif origin is typing.Literal:
        for choice in members:
            if str(choice).lower() == str(value).lower():
                return choice
    elif origin is tuple:
        kinds = members[:1] * len(value) if ... in members else members
        if isinstance(value, list | tuple | np.ndarray) and len(value) == len(kinds):
            return tuple(map(as_type, kinds, value))
    elif hint in _NUMBERS:
        if isinstance(value, _NUMBERS[hint]) and not isinstance(value, bool):
            return hint(value)
    elif hint in (Path, str):
        return hint(os.fspath(value))
    elif isinstance(value, hint):
        return value
    raise TypeError(f"{value!r} is no {hint}")


def _with_local_paths(name: str, hint: Any, value: object) -> object:
    if isinstance(value, list | tuple):
        return [_with_local_paths(name, hint, item) for item in value]
    return local_path(name, hint, os.fspath(value)) if isinstance(value, str | os.PathLike) else value


def without_none(hint: Any) -> Any:
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return typing.get_args(hint)[0] if is_union else hint
