"""A script's --help, in groups, with the model's own options first."""

import dataclasses
import typing
from typing import Annotated, Any

import docstring_parser
import tyro

from .shared import DeviceOptions, RankOptions, ReportOptions, RunOptions, SteeringOptions, StepOptions

_OWN = "model"
_SHARED = {
    "run": RunOptions,
    "step": StepOptions,
    "steering": SteeringOptions,
    "report": ReportOptions,
    "device": DeviceOptions,
    "distributed": RankOptions,
}


def print_help(cls: type[Any], description: str) -> None:
    """Print the help of the dataclass `cls`, and exit. tyro draws a box for each nested dataclass."""
    hints, helps = typing.get_type_hints(cls, include_extras=True), _field_docstrings(cls)
    groups: dict[str, list[Any]] = {title: [] for title in (_OWN, *_SHARED)}
    for field in dataclasses.fields(cls):
        shared = (title for title, group in _SHARED.items() if issubclass(cls, group) and hasattr(group, field.name))
        parts = hints[field.name], tyro.conf.arg(help=helps.get(field.name, ""))
        hint: Any = Annotated[parts]
        default = dataclasses.field(default=field.default, default_factory=field.default_factory)
        groups[next(shared, _OWN)].append((field.name, hint, default))
    boxes = [(title, _dataclass(fields)) for title, fields in groups.items() if fields]
    settings = (tyro.conf.FlagConversionOff, tyro.conf.OmitArgPrefixes)
    tyro.cli(_dataclass(boxes), args=["--help"], description=description, use_underscores=True, config=settings)


def _dataclass(fields: list[Any]) -> type:
    return dataclasses.make_dataclass("Options", fields, kw_only=True)


def _field_docstrings(cls: type[Any]) -> dict[str, str]:
    """Return the string that stands under each field. A subclass's replaces that of its base."""
    documented = (base for base in reversed(cls.__mro__) if dataclasses.is_dataclass(base))
    fields = (field for base in documented for field in docstring_parser.parse_from_object(base).params)
    return {field.arg_name: field.description for field in fields if field.description}
