"""Helpers for a model's legacy.py, which translates the flags of the script that the model replaces.

Each function changes `flags` in place.
"""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

from mszoo.common.errors import UserError
from mszoo.common.log import log

from .options.values import Flags, rename, split_list, switch


def rename_switch(flags: Flags, old: str, new: str, off: str, on: str) -> None:
    """Translate the switch `old` into the option `new`, with the value `on` or `off`."""
    if old in flags:
        flags[old] = [on if switch(old, flags[old]) else off]
        rename(flags, **{old: new})


def pop_switch(flags: Flags, name: str) -> bool:
    """Remove an old switch from `flags`, and return whether it was on."""
    return switch(name, flags.pop(name, ["false"]))


def drop_empty(flags: Flags, *names: str) -> None:
    """Remove the named flags if they are empty. Old scripts use an empty string for a path that is not set."""
    for name in names:
        if flags.get(name) == [""]:
            del flags[name]


def empty_means_none(flags: Flags, name: str) -> None:
    """Change an empty value to None, so that it overrides the preset's value."""
    if flags.get(name) == [""]:
        flags[name] = ["None"]


def drop_with_warning(flags: Flags, names: Iterable[str]) -> None:
    """Drop the named flags, which have no effect in the zoo, and list them in one warning."""
    if dropped := [name for name in list(names) if flags.pop(name, None) is not None]:
        log.warning(
            "these options of the original script have no effect in mszoo, and are ignored: %s", ", ".join(dropped)
        )


def drop_placeholder(flags: Flags, name: str, placeholder: str) -> None:
    """Drop a path that is still the `placeholder` from the old script's config file, and log that."""
    if flags.get(name) == [placeholder]:
        del flags[name]
        log.warning("%s is still the placeholder %s, so it is ignored", name, placeholder)


def drop_if(flags: Flags, name: str, value: str, reason: str) -> None:
    """Remove an old flag if it has `value`, the only supported one. Otherwise raise UserError with the `reason`."""
    given = flags.pop(name, [value])
    if value in ("true", "false"):
        same = switch(name, given) == (value == "true")
    else:
        same = [*map(_plain, split_list(given))] == [*map(_plain, split_list([value]))]
    if not same:
        raise UserError(f"--{name} can only be {value}: {reason}")


def allow_fraction(flags: Flags, name: str) -> None:
    """Convert a flag's value from a fraction, such as 1/3, to a decimal number."""
    if name in flags:
        text = " ".join(flags[name])
        try:
            flags[name] = [str(float(Fraction(text) if "/" in text else text))]
        except (ValueError, ZeroDivisionError, OverflowError):
            raise UserError(f"--{name} is {text!r}; give a number or a fraction, such as 1/3") from None


def refuse_modelarts(flags: Flags) -> None:
    """Refuse --enable_modelarts and --enable_profiling unless they are false, and say what to do instead."""
    drop_if(flags, "enable_modelarts", "false", "copy the data to this machine, and give its folder in --data_dir")
    drop_if(flags, "enable_profiling", "false", "use --profile START:STOP")


def refuse_resuming_a_file(flags: Flags) -> None:
    """Refuse `--resume FILE`, because only a run folder can be resumed."""
    if any(Path(word).suffix for word in flags.get("resume", [])):
        raise UserError(
            "--resume does not take a file; give --resume --output DIR to resume a run, or --pre_trained FILE to "
            "start from its weights"
        )


def _plain(word: str) -> str:
    return word.lower().removesuffix(".0")
