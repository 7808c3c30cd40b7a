"""From the words of an option to its value.

Flags, YAML files, presets, stored runs and Python keywords are all written as words first, so they share one
conversion and one set of messages.
"""

import os
import re
import typing
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tyro.constructors import ConstructorRegistry, PrimitiveConstructorSpec, PrimitiveTypeInfo

from mszoo.common.errors import UserError

from .fields import check_names, field_types

Flags = dict[str, list[str]]
"""Options before conversion: each name, without its dashes, and the words that follow it."""

SWITCH_WORDS = {**dict.fromkeys(("1", "true", "yes", "on"), True), **dict.fromkeys(("0", "false", "no", "off"), False)}


def convert(cls: type[Any], flags: Flags, where: str = "") -> dict[str, Any]:
    """Convert each flag to the type that the dataclass `cls` declares. `where` is a prefix for error messages."""
    check_names(cls, flags, where)
    hints, spellings = field_types(cls), getattr(cls, "SPELLINGS", {})
    try:
        return {name: _convert(name, hints[name], words, spellings.get(name, {})) for name, words in flags.items()}
    except UserError as error:
        raise UserError(f"{where}{error}") from None


def as_flags(values: Mapping[str, object]) -> Flags:
    """Write Python values as a user would type them."""
    flags = {}
    for name, value in values.items():
        items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        flags[name] = [os.fspath(item) if isinstance(item, os.PathLike) else str(item) for item in items]
    return flags


def switch(name: str, words: list[str]) -> bool:
    """Return the value of a switch. A switch with no value is on."""
    word = " ".join(words).lower() or "true"
    if word not in SWITCH_WORDS:
        raise UserError(f"--{name} is a switch: give it alone, or with true or false, not {word!r}")
    return SWITCH_WORDS[word]


def rename(flags: Flags, **new_names: str) -> None:
    """Rename flags from their old names to their new ones, as in `rename(flags, gclip="clip")`."""
    for old, new in new_names.items():
        if old in flags and flags.setdefault(new, flags[old]) != flags.pop(old):
            raise UserError(f"--{old} and --{new} are the same option; give one of them")


def split_list(words: list[str]) -> list[str]:
    """Return the items of a list of numbers, however it was typed: `3 4`, `3,4` or `[3, 4]`."""
    return re.findall(r"[^\s,()\[\]]+", " ".join(words))


def metavar_of(hint: Any) -> str:
    """Return the placeholder for an option's values, such as PATH or {cosine,step}. None is not shown as a choice."""
    metavar = spec_of(hint).metavar.replace("{None}|", "").replace("None,", "").replace(",None", "")
    return re.sub(r"^\{([A-Z ]+)\}$", r"\1", metavar)  # braces are for choices, and not for INT INT


def spec_of(hint: Any) -> PrimitiveConstructorSpec[Any]:
    """Return tyro's description of a type: how many words it takes, its choices, and how to build a value."""
    spec = ConstructorRegistry.get_primitive_spec(PrimitiveTypeInfo.make(hint, set()))
    if not isinstance(spec, PrimitiveConstructorSpec):
        raise TypeError(f"an option cannot have the type {hint}")
    return spec


def _convert(name: str, hint: Any, words: list[str], spellings: Mapping[str, str]) -> Any:
    if hint is bool or (hint == bool | None and words != ["None"]):
        return switch(name, words)
    spec, leaves = spec_of(hint), _leaf_types(hint)
    if spec.choices:  # --device_target cpu
        choices = {**spellings, **{choice.lower(): choice for choice in spec.choices}}
        words = [choices.get(word.lower(), word) for word in words]
    elif Path in leaves:
        if "" in words:  # an unset shell variable must not mean the working directory
            raise UserError(f"--{name} is empty; give a path, or leave the option out")
        words = [os.path.expanduser(word) for word in words]  # noqa: PTH111  # Path's own raises for ~scan.png
    elif spec.nargs != 1 and str not in leaves:
        words = split_list(words)
    try:
        if spec.nargs == 1 and len(words) != 1:
            raise ValueError
        return spec.instance_from_str(words)
    except ValueError:
        given = repr(" ".join(words)) if words else "empty"
        raise UserError(f"--{name} is {given}; it takes {metavar_of(hint)}") from None


def _leaf_types(hint: Any) -> set[Any]:
    members = typing.get_args(hint)
    return {leaf for member in members for leaf in _leaf_types(member)} if members else {hint}
