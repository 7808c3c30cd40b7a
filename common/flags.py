"""From a command line to a dataclass of options.

tyro converts the values and writes the help. This module first brings the forms that people type
(`--a-b`, `--switch 1`, an old script's names) into the one form that tyro is given.
"""

import dataclasses
import difflib
import inspect
import re
import sys
import types
import typing
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar

import tyro

from .errors import UserError

T = TypeVar("T")
Flags = dict[str, list[str]]  # an option's name, and the words that follow it
Translate = Callable[[Flags], None]  # rewrites an old script's flags in place; its docstring joins the help

_SWITCH_WORDS = {**dict.fromkeys(("1", "true", "yes", "on"), True), **dict.fromkeys(("0", "false", "no", "off"), False)}
_LOOSE = ""  # the name under which words that follow no option are kept


def parse(cls: type[T], argv: Sequence[str] | None = None, translate: Translate | None = None) -> T:
    """Fill the dataclass `cls` from a command line. A field named `inputs` takes the positional words."""
    return build(cls, read_flags(cls, argv, translate))


def read_flags(cls: type[Any], argv: Sequence[str] | None, translate: Translate | None, notes: str = "") -> Flags:
    words = list(sys.argv[1:] if argv is None else argv)
    if {"-h", "--help"} & set(words):
        about = [inspect.getdoc(cls), notes, translate and inspect.getdoc(translate)]
        _tyro(cls, ["--help"], description="\n\n".join(filter(None, about)))
    flags: Flags = {}
    loose: list[str] = []
    for name, values in _group(words):
        if "inputs" in _hints(cls) or name == _LOOSE:
            own = _count_own_values(_hints(cls).get(name), name, values)
            values, loose = values[:own], loose + values[own:]
        if name != _LOOSE:
            flags[name] = values
    if loose and "inputs" not in _hints(cls):
        raise UserError(f"{loose[0]!r} follows no option; --help lists the options")
    if loose:
        flags["inputs"] = loose
    if translate:
        translate(flags)
    return flags


def build(cls: type[T], flags: Flags) -> T:
    hints = _hints(cls)
    check_names(cls, flags)
    words, inputs = [], flags.get("inputs", [])
    for name, values in flags.items():
        if hints[name] is bool:
            words.append(f"--{name}={switch(name, values)}")
        elif _without_none(hints[name]) is Path and values == [""]:  # an unset shell variable, not "here"
            raise UserError(f"--{name} is empty; give a path, or leave the option out")
        elif name != "inputs":
            values = _normalise(hints[name], values)
            words += [f"--{name}={values[0]}"] if len(values) == 1 else [f"--{name}", *values]
    return _tyro(cls, [f"./{word}" if word.startswith("-") else word for word in inputs] + words)


def check_names(cls: type[Any], flags: Flags, where: str = "") -> None:
    known = list(_hints(cls))
    for name in flags:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, n=1)
            advice = f"did you mean --{close[0]}?" if close else "--help lists the options"
            raise UserError(f"{where}unknown option --{name}; {advice}")


def switch(name: str, values: list[str]) -> bool:
    """The value of a switch, which may stand alone."""
    word = " ".join(values).lower() or "true"
    if word not in _SWITCH_WORDS:
        raise UserError(f"--{name} is a switch: give it alone, or with true or false, not {word!r}")
    return _SWITCH_WORDS[word]


def rename(flags: Flags, **new_names: str) -> None:
    """Let each old name stand for a new one."""
    for old, new in new_names.items():
        if old in flags and flags.setdefault(new, flags[old]) != flags.pop(old):
            raise UserError(f"--{old} and --{new} are the same option; give one of them")


def drop_if(flags: Flags, name: str, value: str, reason: str) -> None:
    """Accept an old flag with the one value that is true here, and refuse any other."""
    given = flags.pop(name, [value])
    if value in ("true", "false"):
        same = switch(name, given) == (value == "true")
    else:
        same = [*map(_plain, numbers(given))] == [*map(_plain, numbers([value]))]
    if not same:
        raise UserError(f"--{name} can only be {value}: {reason}")


def allow_fraction(flags: Flags, name: str) -> None:
    if name in flags:
        text = " ".join(flags[name])
        try:
            flags[name] = [str(float(Fraction(text) if "/" in text else text))]
        except (ValueError, ZeroDivisionError, OverflowError):
            raise UserError(f"--{name} is {text!r}; give a number or a fraction, such as 1/3") from None


def refuse_modelarts(flags: Flags) -> None:
    drop_if(flags, "enable_modelarts", "false", "copy the data to the machine, and name it in --data_dir")
    drop_if(flags, "enable_profiling", "false", "use --profile START:STOP")


def refuse_resuming_a_file(flags: Flags) -> None:
    if any(Path(word).suffix for word in flags.get("resume", [])):
        raise UserError("only a run's folder can be resumed, with --resume --output DIR; a file is for --pre_trained")


def numbers(words: list[str]) -> list[str]:
    """The items of a list, however it was typed: `3 4`, `3,4` or `[3, 4]`."""
    return re.findall(r"[^\s,()\[\]]+", " ".join(words))


def to_words(value: object) -> list[str]:
    """A Python value as it would be typed."""
    return [str(item) for item in value] if isinstance(value, list | tuple) else [str(value)]


def _plain(word: str) -> str:
    return word.lower().removesuffix(".0")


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
    """How many of the words after an option are its own, and not input files."""
    if name == _LOOSE:
        return 0
    if hint is bool:
        return int(bool(values) and values[0].lower() in _SWITCH_WORDS)
    if typing.get_origin(hint := _without_none(hint)) is tuple:
        return len(values) if ... in typing.get_args(hint) else len(typing.get_args(hint))
    return 1


def _normalise(hint: Any, values: list[str]) -> list[str]:
    hint = _without_none(hint)
    if typing.get_origin(hint) is typing.Literal:  # --device_target cpu
        spellings = {str(choice).lower(): str(choice) for choice in typing.get_args(hint)}
        return [spellings.get(value.lower(), value) for value in values]
    if typing.get_origin(hint) is tuple and typing.get_args(hint)[0] in (int, float):
        return numbers(values)
    return values


def _without_none(hint: Any) -> Any:
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return typing.get_args(hint)[0] if is_union else hint


def _hints(cls: type[Any]) -> dict[str, Any]:
    hints = typing.get_type_hints(cls)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def _tyro(cls: type[T], words: list[str], description: str | None = None) -> T:
    return tyro.cli(
        cls, args=words, description=description, use_underscores=True, config=(tyro.conf.FlagConversionOff,)
    )
