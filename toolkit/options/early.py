"""Answering --help and a mistyped flag before a script's own imports, which take seconds."""

import contextlib
import importlib
import importlib.util
from collections.abc import Mapping, Sequence
from typing import Any

from mszoo.common.errors import UserError
from mszoo.common.log import console_log, log, quiet

from .flags import Flags, Translate, read_flags
from .launcher_arguments import USAGE, name_launcher_arguments
from .values import check_names

OPTIONS = {"train": "Config", "eval": "EvalConfig", "predict": "PredictConfig", "export": "ExportConfig"}


def answer_early(package: str, script: str, words: Sequence[str]) -> None:
    """Exit with the help, or with the name of an unknown option. Every other command line is left to the script.

    The options are those of the model `package`'s src/config.py, and the old flags those of its src/legacy.py.
    """
    if script not in OPTIONS or not (cls := _find(package, "config", OPTIONS[script])):
        return
    translate, flags = _find(package, "legacy", f"translate_{script}_flags"), {}
    with quiet(), contextlib.suppress(UserError, OSError):  # the script reads them again, and says the rest then
        if script == "train":
            flags = read_training_flags(cls, _find(package, "config", "PRESETS") or {}, words, translate)
        else:
            flags = read_flags(cls, words, translate)
    try:
        check_names(cls, flags)
    except UserError as error:
        with console_log():
            log.error("%s", error)
        raise SystemExit(error.status) from None


def read_training_flags(
    cls: type[Any], presets: Mapping[str, object], words: Sequence[str], translate: Translate | None
) -> Flags:
    notes = f"Presets: {', '.join(presets)}.\n\n{USAGE}"
    return read_flags(cls, name_launcher_arguments(cls, words), translate, notes)


def _find(package: str, module: str, name: str) -> Any:
    """Return a name from a module of the model's src/, or None in a copy that has done away with either."""
    path = f"{package}.src.{module}"
    return getattr(importlib.import_module(path), name, None) if importlib.util.find_spec(path) else None
