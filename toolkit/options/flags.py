"""From a command line to a dataclass of options.

tyro converts the values. This module first brings the forms that people type
(`--a-b`, `--switch 1`, an old script's names) into the one form that tyro is given.
"""

import dataclasses
import inspect
import re
import sys
import typing
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import tyro

from mszoo.common.errors import UserError

from .help import print_help
from .values import check_names, field_types, local_path, without_none

T = TypeVar("T")
Flags = dict[str, list[str]]  # an option's name, and the words that follow it
Translate = Callable[[Flags], None]  # rewrites an old script's flags in place; its docstring joins the help

_SWITCH_WORDS = {**dict.fromkeys(("1", "true", "yes", "on"), True), **dict.fromkeys(("0", "false", "no", "off"), False)}
_LOOSE = ""  # the name under which words that follow no option are kept


def parse(cls: type[T], argv: Sequence[str] | None = None, translate: Translate | None = None) -> T:
    """Fill the dataclass `cls` from a command line. A field named `inputs` takes the positional words."""
    return build(cls, read_flags(cls, argv, translate))


def read_flags(cls: type[Any], argv: Sequence[str] | None, translate: Translate | None, notes: str = "") -> Flags:
    """Sort the words of a command line under the names of their options. With --help, print it and exit."""
    words = list(sys.argv[1:] if argv is None else argv)
    if {"-h", "--help"} & set(words):
        about = [inspect.getdoc(cls), notes, translate and inspect.getdoc(translate)]
        print_help(cls, "\n\n".join(filter(None, about)))
    flags: Flags = {}
    loose: list[str] = []
    for name, values in _group(words):
        if "inputs" in field_types(cls) or name == _LOOSE:
            own = _count_own_values(field_types(cls).get(name), name, values)
            values, loose = values[:own], loose + values[own:]
        if name != _LOOSE:
            flags[name] = values
    if loose and "inputs" not in field_types(cls):
        raise UserError(f"{loose[0]!r} follows no option; --help lists the options")
    if loose:
        flags["inputs"] = loose
    if translate:
        translate(flags)
    return flags


def build(cls: type[T], flags: Flags) -> T:
    """Fill the dataclass `cls` from flags."""
    hints = field_types(cls)
    check_names(cls, flags)
    flags = {name: [local_path(name, hints[name], word) for word in values] for name, values in flags.items()}
    words, inputs = [], flags.get("inputs", [])
    for name, values in flags.items():
        if hints[name] is bool:
            words.append(f"--{name}={switch(name, values)}")
        elif without_none(hints[name]) is Path and values == [""]:  # an unset shell variable, not "here"
            raise UserError(f"--{name} is empty; give a path, or leave the option out")
        elif name != "inputs":
            values = _normalise(hints[name], values, getattr(cls, "SPELLINGS", {}))
            words += [f"--{name}={values[0]}"] if len(values) == 1 else [f"--{name}", *values]
    return _tyro(cls, [f"./{word}" if word.startswith("-") else word for word in inputs] + words)


def read_values(cls: type[Any], flags: Flags) -> dict[str, Any]:
    """Turn each flag's words into a value of its option's type. Options that have no flag are left out."""
    check_names(cls, flags)
    hints = field_types(cls)
    given = [(name, hints[name], dataclasses.field(default=tyro.MISSING_NONPROP)) for name in flags]
    subset = dataclasses.make_dataclass("Options", given, namespace={"SPELLINGS": getattr(cls, "SPELLINGS", {})})
    return dict(vars(build(subset, flags))) if flags else {}


def switch(name: str, values: list[str]) -> bool:
    """Return the value of a switch, which may stand alone."""
    word = " ".join(values).lower() or "true"
    if word not in _SWITCH_WORDS:
        raise UserError(f"--{name} is a switch: give it alone, or with true or false, not {word!r}")
    return _SWITCH_WORDS[word]


def numbers(words: list[str]) -> list[str]:
    """Return the items of a list, however it was typed: `3 4`, `3,4` or `[3, 4]`."""
    return re.findall(r"[^\s,()\[\]]+", " ".join(words))


def to_words(value: object) -> list[str]:
    """Return a Python value as it would be typed."""
    return [str(item) for item in value] if isinstance(value, list | tuple) else [str(value)]


def _group(words: list[str]) -> list[tuple[str, list[str]]]:
    groups: list[tuple[str, list[str]]] = [(_LOOSE, [])]
    for position, word in enumerate(words):
        if word == "--":
            return [*groups, (_LOOSE, words[position + 1 :])]
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            groups.append((name.replace("-", "_"), [value] if equals else []))
        else:
            groups[-1][1].append(word)
    return groups


def _count_own_values(hint: Any, name: str, values: list[str]) -> int:
    """Count the words after an option that are its own, and not input files."""
    if name == _LOOSE:
        return 0
    if hint is bool:
        return int(bool(values) and values[0].lower() in _SWITCH_WORDS)
    if typing.get_origin(hint := without_none(hint)) is tuple:
        return len(values) if ... in typing.get_args(hint) else len(typing.get_args(hint))
    return 1


def _normalise(hint: Any, values: list[str], other_spellings: Mapping[str, str]) -> list[str]:
    hint = without_none(hint)
    if typing.get_origin(hint) is typing.Literal:  # --device_target cpu
        spellings = {**other_spellings, **{str(choice).lower(): str(choice) for choice in typing.get_args(hint)}}
        return [spellings.get(value.lower(), value) for value in values]
    if typing.get_origin(hint) is tuple and typing.get_args(hint)[0] in (int, float):
        return numbers(values)
    return values


def _tyro(cls: type[T], words: list[str]) -> T:
    return tyro.cli(cls, args=words, use_underscores=True, config=(tyro.conf.FlagConversionOff,))
