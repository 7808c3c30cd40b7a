"""Reading a command line into a dataclass of options."""

import dataclasses
import os
import sys
from collections.abc import Mapping
from typing import Any, TypeVar

from mszoo.common.errors import UserError

from ..sources.catalog import PUBLISHED, download_published
from ..sources.download import download, is_url
from ..sources.shipped import PREFIX, find_shipped
from .fields import Internal, check_names, field_types, marked
from .help import HELP_FLAGS, help_of, print_help
from .model_files import from_model, translator_of
from .script import Argv
from .values import SWITCH_WORDS, Flags, as_flags, convert, rename, spec_of

T = TypeVar("T")


def parse(cls: type[T], argv: Argv = None) -> T:
    """Fill the dataclass `cls` from a command line. A field called `inputs` takes the positional arguments."""
    return build(cls, read_given(cls, read_command_line(cls, argv)))


def from_keywords(cls: type[T], keywords: Mapping[str, object]) -> T:
    """Fill the dataclass `cls` from keyword arguments. They are converted and checked in the same way as flags."""
    flags = as_flags(keywords)
    rename(flags, **getattr(cls, "ALIASES", {}))
    choices = sorted(field_types(cls).keys() - marked(cls, Internal) - {"ckpt_path"})
    check_names(cls, flags, advice=f"the keywords are {', '.join(choices)}", prefix="")
    return build(cls, read_given(cls, flags))


def read_command_line(cls: type[Any], argv: Argv) -> Flags:
    """Group the words of a command line by option. With --help, print the help and exit."""
    short_flags = from_model(cls, "legacy", "SHORT_FLAGS", {})
    words = [short_flags.get(word, word) for word in (sys.argv[1:] if argv is None else argv)]
    if HELP_FLAGS & set(words):
        print_help(cls, words)
    flags, positional = _split(cls, words)
    if positional and "inputs" not in field_types(cls):
        raise UserError(f"unexpected argument {positional[0]!r}: it follows no option; --help lists the options")
    if positional:
        flags["inputs"] = positional
    if translate := translator_of(cls):
        translate(flags)
    if internal := sorted(flags.keys() & marked(cls, Internal)):
        raise UserError(
            f"--{internal[0]} is not a flag; set it in a preset or a --config file, or let the checkpoint set it"
        )
    return flags


def read_given(cls: type[Any], flags: Flags, where: str = "") -> dict[str, Any]:
    """Convert the options that a user gave. URLs, `shipped:NAME` and `published:NAME` become local files."""
    flags = dict(flags)
    rename(flags, **getattr(cls, "ALIASES", {}))
    check_names(cls, flags, where)  # before a download
    for name in flags:
        if name.endswith(("ckpt_path", "pre_trained")):
            flags[name] = [_local_weights(word) for word in flags[name]]
    return convert(cls, flags, where)


def build(cls: type[T], values: dict[str, Any]) -> T:
    """Build the dataclass `cls` from converted values. Raise UserError if a required option is missing."""
    for field in dataclasses.fields(cls):  # type: ignore[arg-type]
        if field.name not in values and field.default is field.default_factory is dataclasses.MISSING:
            needed = "at least one input" if field.name == "inputs" else f"--{field.name}"
            raise UserError(f"{needed} is required. {help_of(cls, field.name)}".strip())
    return cls(**values)


def _local_weights(name: str) -> str:
    if is_url(name):
        return str(download(name))
    if name.startswith(PUBLISHED):
        return str(download_published(name))
    if name.startswith(PREFIX):
        return str(find_shipped(name.removeprefix(PREFIX)))
    return os.path.expanduser(name)  # noqa: PTH111  # Path's own raises for a name such as ~weights.ckpt


def _split(cls: type[Any], words: list[str]) -> tuple[Flags, list[str]]:
    """Return each option's words, and the positional arguments. `--a-b`, `--a_b` and `--a_b=1` are the same option."""
    hints = field_types(cls)
    flags: Flags = {}
    positional: list[str] = []
    name = None
    for position, word in enumerate(words):
        if word == "--":
            return flags, positional + words[position + 1 :]
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            name = name.replace("-", "_")
            flags[name] = [value] if equals else []
        elif name and ("inputs" not in hints or _takes(hints.get(name, str), flags[name], word)):
            flags[name].append(word)
        else:
            positional.append(word)
            name = None
    return flags, positional


def _takes(hint: Any, taken: list[str], word: str) -> bool:
    """Tell whether `word` is one more value of an option, and not an input file."""
    if hint in (bool, bool | None):
        return not taken and (word.lower() in SWITCH_WORDS or word == "None")
    counts = spec_of(hint).nargs
    if taken == ["None"]:
        return False
    return counts == "*" or len(taken) < (counts if isinstance(counts, int) else max(counts))
