"""A script's --help and --help_all."""

import dataclasses
import importlib
import importlib.machinery
import importlib.util
import inspect
import re
import sys
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import docstring_parser
import tyro

from .fields import ALTERNATIVES, Internal, Rare, marked
from .model_files import OPTIONS_OF_SCRIPT, from_model, translator_of
from .script import entry_point
from .values import as_flags, metavar_of

HELP_FLAGS = frozenset({"-h", "--help", "--help_all", "--help-all"})
_PRESETS_OVERRIDE_DEFAULTS = (
    "A preset overrides the defaults below. To see its values, give --preset NAME --help. "
    "A run on demo data or with --pre_trained may choose a preset itself, and logs its name. "
    "A --pre_trained file sets the architecture and some other options. The run's config.yaml has the final values."
)


def start_script(model: Path, script: str) -> str:
    """Register the directory `model` as a package, and return the package's name. Its __init__.py does not run.

    If the command line has --help, print the help from config.py and exit, without the slow import of MindSpore.
    """
    spec = importlib.machinery.ModuleSpec("_model", None, is_package=True)
    spec.submodule_search_locations = [str(model)]
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if HELP_FLAGS & set(sys.argv[1:]) and script in OPTIONS_OF_SCRIPT:
        config = importlib.import_module(f"{spec.name}.src.config")
        if cls := getattr(config, OPTIONS_OF_SCRIPT[script], None):
            entry_point(lambda _: print_help(cls, sys.argv[1:]))()
    return spec.name


def print_help(cls: type[Any], words: Sequence[str]) -> None:
    """Print the options of the dataclass `cls` in their groups, and exit."""
    shows_all = any(word in ("--help_all", "--help-all") for word in words)
    rare = marked(cls, Rare)
    paragraphs = [inspect.getdoc(cls)]
    presets = from_model(cls, "presets", "PRESETS", {}) if hasattr(cls, "preset") else {}
    if presets:
        paragraphs.append(f"Presets: {', '.join(presets)}.")
        paragraphs.append(_PRESETS_OVERRIDE_DEFAULTS)
    if shows_all and (translator := translator_of(cls)):
        paragraphs.append(inspect.getdoc(translator))
    if rare and not shows_all:
        paragraphs.append(f"To see {len(rare)} more options, give --help_all.")
    hidden = marked(cls, Internal) | (set() if shows_all else rare)
    chosen = re.search(r"--preset[ =](\S+)", " ".join(words))
    preset = presets.get(chosen[1], {}) if chosen else {}
    try:
        tyro.cli(
            _grouped(cls, hidden, preset),
            args=["--help"],
            description="\n\n".join(filter(None, paragraphs)),
            use_underscores=True,
            config=(tyro.conf.FlagConversionOff, tyro.conf.OmitArgPrefixes),
        )
    finally:
        sys.stdout.flush()  # now, while a closed pipe can still be handled


def help_of(cls: type[Any], name: str) -> str:
    """Return the help text of one option, on one line."""
    return " ".join(_field_docstrings(cls).get(name, "").split())


def _grouped(cls: type[Any], hidden: set[str], preset: Mapping[str, object]) -> type:
    """Return a dataclass with a nested dataclass for each group, since tyro draws a box round each of those."""
    hints, texts = typing.get_type_hints(cls, include_extras=True), _field_docstrings(cls)
    titles = getattr(cls, "HELP_GROUPS", {})
    title_of = {name: title for title, names in titles.items() for name in names.split()}
    groups: dict[str, list[Any]] = {title: [] for title in (*titles, "model")}
    notes = {name: f"(in this preset: {' '.join(words)})" for name, words in as_flags(preset).items()}
    for pair in ALTERNATIVES:
        if len(unset := set(pair) - preset.keys()) == 1:
            notes[unset.pop()] = "(not set in this preset)"
    for field in dataclasses.fields(cls):
        if field.name not in hidden:
            appearance = _appearance(hints[field.name], field.default, texts.get(field.name, ""), notes.get(field.name))
            hint: Any = Annotated[hints[field.name], appearance]
            default = dataclasses.field(default=field.default, default_factory=field.default_factory)
            groups[title_of.get(field.name, "model")].append((field.name, hint, default))
    if not titles:  # a command that runs no model, such as `mszoo compare`
        return _dataclass(groups["model"])
    return _dataclass([(title, _dataclass(fields)) for title, fields in groups.items() if fields])


def _appearance(hint: Any, default: object, text: str, note: str | None) -> Any:
    """Return how tyro shows an option. It hides None as a choice, an empty default, and the values of a switch.

    A `note` is shown instead of the default.
    """
    has_no_default = default is False or default in (None, (), dataclasses.MISSING)
    return tyro.conf.arg(
        help=" ".join(text.split()),
        metavar="" if default is False else metavar_of(hint),
        help_behavior_hint=note or ("" if has_no_default else None),
    )


def _dataclass(fields: list[Any]) -> type:
    return dataclasses.make_dataclass("Options", fields, kw_only=True)


def _field_docstrings(cls: type[Any]) -> dict[str, str]:
    """Return the docstring under each field. A subclass that only changes a default keeps the docstring of its base."""
    bases = (base for base in reversed(cls.__mro__) if dataclasses.is_dataclass(base))
    fields = (field for base in bases for field in docstring_parser.parse_from_object(base).params)
    return {field.arg_name: field.description for field in fields if field.description}
