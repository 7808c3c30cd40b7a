"""The steps from which a model's legacy.py translates the flags of the script that it replaces.

Each one changes `flags` in place.
"""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

from mszoo.common.errors import UserError
from mszoo.common.log import log

from .options.values import Flags, rename, split_list, switch


def rename_switch(flags: Flags, old: str, new: str, off: str, on: str) -> None:
    """Let an old switch choose between two values of a new option."""
    if old in flags:
        flags[old] = [on if switch(old, flags[old]) else off]
        rename(flags, **{old: new})


def pop_switch(flags: Flags, name: str) -> bool:
    """Take an old switch out, and return whether it was on."""
    return switch(name, flags.pop(name, ["false"]))


def drop_empty(flags: Flags, *names: str) -> None:
    """Drop those of the named flags that are empty, which is how old scripts leave a path out."""
    for name in names:
        if flags.get(name) == [""]:
            del flags[name]


def empty_means_none(flags: Flags, name: str) -> None:
    """Let an empty value turn off what a preset has set."""
    if flags.get(name) == [""]:
        flags[name] = ["None"]


def drop_with_warning(flags: Flags, names: Iterable[str]) -> None:
    """Drop the named flags, which have no effect in the zoo, and list them in one warning."""
    if dropped := [name for name in list(names) if flags.pop(name, None) is not None]:
        log.warning("these keys of the replaced script have nothing to set here: %s", ", ".join(dropped))


def drop_placeholder(flags: Flags, name: str, placeholder: str) -> None:
    """Drop a path that is still the `placeholder` from the old script's config file, and log that."""
    if flags.get(name) == [placeholder]:
        del flags[name]
        log.warning("%s is still the placeholder %s, and so is not used", name, placeholder)


def drop_if(flags: Flags, name: str, value: str, reason: str) -> None:
    """Drop an old flag if it has `value`, the only one that the zoo supports. Refuse any other, with the `reason`."""
    given = flags.pop(name, [value])
    if value in ("true", "false"):
        same = switch(name, given) == (value == "true")
    else:
        same = [*map(_plain, split_list(given))] == [*map(_plain, split_list([value]))]
    if not same:
        raise UserError(f"--{name} can only be {value}: {reason}")


def allow_fraction(flags: Flags, name: str) -> None:
    """Accept a value such as 1/3."""
    if name in flags:
        text = " ".join(flags[name])
        try:
            flags[name] = [str(float(Fraction(text) if "/" in text else text))]
        except (ValueError, ZeroDivisionError, OverflowError):
            raise UserError(f"--{name} is {text!r}; give a number or a fraction, such as 1/3") from None


def refuse_modelarts(flags: Flags) -> None:
    """Refuse --enable_modelarts and --enable_profiling unless they are false, and say what to do instead."""
    drop_if(flags, "enable_modelarts", "false", "copy the data to the machine, and name it in --data_dir")
    drop_if(flags, "enable_profiling", "false", "use --profile START:STOP")


def refuse_resuming_a_file(flags: Flags) -> None:
    """Refuse `--resume FILE`, because only a run folder can be resumed."""
    if any(Path(word).suffix for word in flags.get("resume", [])):
        raise UserError("only a run's folder can be resumed, with --resume --output DIR; a file is for --pre_trained")


def _plain(word: str) -> str:
    return word.lower().removesuffix(".0")
