"""The fields of a dataclass of options: their types, their other names, and where --help shows them."""

import dataclasses
import difflib
import typing
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

from mszoo.common.errors import UserError

T = TypeVar("T")

Rare = Annotated[T, "rare"]
"""Marks an option that few people set, as in `gamma: Rare[float] = 0.8`. Only --help_all shows it."""
Internal = Annotated[T, "internal"]
"""Marks a value that comes from a preset or a checkpoint. It is stored with a run, but it is not a flag."""
# Each pair is two ways to say one thing, so a later source that gives one also cancels the other.
ALTERNATIVES = (("num_steps", "epochs"), ("batch_size", "global_batch_size"))


def field_types(cls: type[Any]) -> dict[str, Any]:
    hints = typing.get_type_hints(cls)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def marked(cls: type[Any], mark: Any) -> set[str]:
    """Return the options that are `Rare`, or those that are `Internal`. A new default in a subclass keeps the mark."""
    (label,) = mark.__metadata__
    hints = (typing.get_type_hints(base, include_extras=True) for base in cls.__mro__)
    return {name for each in hints for name, hint in each.items() if label in getattr(hint, "__metadata__", ())}


def check_names(
    cls: type[Any],
    names: Iterable[str],
    where: str = "",
    advice: str = "--help_all lists the options",
    prefix: str = "--",
) -> None:
    """Refuse a name that is not an option of `cls`. Suggest the nearest option, or give `advice` if none is near."""
    known = list(field_types(cls))
    for name in names:
        if name not in known:
            if close := difflib.get_close_matches(name.lower(), known, n=1):
                advice = f"did you mean {prefix}{close[0]}?"
            raise UserError(f"{where}unknown option {prefix}{name}; {advice}")


def part_of(options: object, cls: type[T], **changes: object) -> T:
    """Build the dataclass `cls` from the attributes of `options` that have the same names. `changes` override them."""
    shared = {name: getattr(options, name) for name in field_types(cls) if hasattr(options, name)}
    return cls(**shared | changes)


def given_of(options: object, cls: type[Any]) -> dict[str, Any]:
    """Return the attributes of `options` that are also fields of `cls`, as a dictionary. None values are left out."""
    values = {name: getattr(options, name) for name in field_types(cls)}
    return {name: value for name, value in values.items() if value is not None}
