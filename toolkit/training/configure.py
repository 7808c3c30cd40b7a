"""The options of a training run. In order of increasing priority: the preset, a checkpoint, --config, the flags."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from mszoo.common.errors import UserError, listing
from mszoo.common.log import log

from ..options.command_line import read_command_line, read_given
from ..options.config_file import read_config_file
from ..options.fields import ALTERNATIVES, field_types
from ..options.model_files import from_model
from ..options.script import Argv
from ..options.training import PLACEMENT, TrainOptions
from ..options.values import Flags, as_flags, convert
from ..sources.header import Header
from ..upgrade import is_whole_run, upgrade
from ..weights.readers import read_weights
from .launcher_arguments import name_launcher_arguments
from .run_folder import RunFolder, read_continued

T = TypeVar("T", bound=TrainOptions)
Values = dict[str, Any]
Presets = Mapping[str, Mapping[str, object]]


def parse_training(
    cls: type[T], presets: Presets, argv: Argv = None, keywords: Mapping[str, object] | None = None
) -> T:
    """Parse train.py's command line into the dataclass `cls`. A Python caller's `keywords` count as flags.

    If --pre_trained is a checkpoint of this zoo, it sets the architecture options. To read third-party files, or to
    inherit more options, the model's weights.py may define two functions that take the file's name:
    - `options_of_weights` returns the options that build the file's network or backbone.
    - `fine_tuning_options` returns the options that fine-tuning inherits from a full checkpoint, or None for a
      backbone.
    """
    words = name_launcher_arguments(cls, sys.argv[1:] if argv is None else argv)
    flags = read_command_line(cls, words) | as_flags(keywords or {})
    from_flags = read_given(cls, flags)
    from_file = _read_file(cls, from_flags["config"], flags) if from_flags.get("config") else {}
    from_file = _for_given_data(from_file, from_flags)
    given = _merge(from_file, from_flags)
    implied = cls.implied_by(given)

    from_checkpoint = _of_resumed_run(cls, given) or _for_given_data(_of_continued_run(cls, given), given)
    preset = given.get("preset") or from_checkpoint.get("preset") or implied.get("preset")
    if not from_checkpoint and given.get("pre_trained"):
        preset, from_checkpoint = _of_pre_trained(cls, presets, preset, given)
    if not (preset or (from_checkpoint | given).get("data_dir")):
        preset = "demo"
    if preset and preset not in presets:
        raise UserError(f"--preset {preset} does not exist; choose from {', '.join(presets)}")

    recipe = _merge(presets[preset] if preset else {}, from_checkpoint, implied)
    recipe = convert(cls, as_flags({name: value for name, value in recipe.items() if name not in from_flags}))
    config = cls(**_merge(recipe, given, {"preset": preset}))
    for name, reason in config.unread().items():
        if name in from_flags and from_flags[name] != getattr(cls, name):
            raise UserError(f"--{name} has no effect with {reason}")
        if name in from_file and from_file[name] != recipe.get(name, getattr(cls, name)):
            log.warning("%s sets %s, which has no effect with %s", from_flags["config"], name, reason)
    return config


def _read_file(cls: type[Any], path: Path, flags: Flags) -> Values:
    """Return the options of a YAML file, except those that the command line's `flags` overrule."""
    in_file = read_config_file(cls, path, flags)
    overruled = {cls.ALIASES.get(name, name) for name in flags} - {"data_dir"}  # to compare it with the flag's
    return read_given(cls, {name: words for name, words in in_file.items() if name not in overruled}, f"{path}: ")


def _of_resumed_run(cls: type[Any], given: Values) -> Values:
    """Return the options of the run that --resume resumes, if it has begun."""
    if not given.get("resume"):
        return {}
    if not given.get("output"):
        raise UserError("--resume needs --output, the folder of the run")
    folder = RunFolder(given["output"])
    stored = _stored_in(cls, folder.stored_header(), folder.path)
    # Before the first checkpoint there is no run to conflict with, so a new recipe replaces the old one.
    has_recipe = any(given.get(name) for name in ("preset", "data_dir", "pre_trained", "continue_from"))
    if not stored and not has_recipe and folder.config.exists():
        stored = _read_file(cls, folder.config, as_flags(given))
    return {name: value for name, value in stored.items() if name not in PLACEMENT}


def _of_continued_run(cls: type[Any], given: Values) -> Values:
    """Return the options of the run that --continue_from names."""
    if not (path := given.get("continue_from")):
        return {}
    stored = _stored_in(cls, read_continued(path).header, path)
    if given.get("preset") not in (None, stored.get("preset")):
        raise UserError(
            "--preset has no effect with --continue_from, which uses the checkpoint's options; give only the options "
            "to change"
        )
    if given.get("pre_trained") and not is_whole_run(given):
        raise UserError("give --pre_trained or --continue_from, not both")
    return {name: value for name, value in stored.items() if name not in PLACEMENT}


def _for_given_data(earlier: Values, given: Values) -> Values:
    """Return an earlier run's options, without its way of splitting data if the user has named other data."""
    options = dict(earlier)
    if given.get("data_dir") and given["data_dir"].resolve() != Path(options.get("data_dir") or "").resolve():
        options.pop("split_version", None)
        if options.get("val_fraction_is_automatic"):
            options.pop("val_fraction", None)
    if given.get("val_fraction") is not None:
        options.pop("val_fraction_is_automatic", None)
    if given.get("eval_data_dir") or given.get("eval_labels"):
        options.pop("val_fraction", None)
    return options


def _stored_in(cls: type[Any], header: Header, place: Path) -> Values:
    options = upgrade(header.get("options", {}), cls)
    if unknown := sorted(options.keys() - field_types(cls).keys()):
        owner = header.get("model", "another model")
        raise UserError(
            f"{place} holds a run of {owner}, with options that this model does not have: {listing(unknown, 3)}"
        )
    return options


def _of_pre_trained(cls: type[Any], presets: Presets, preset: str | None, given: Values) -> tuple[str | None, Values]:
    """Return the preset of a run that starts from --pre_trained, and the options that the file sets."""
    source = given["pre_trained"]
    options_of = from_model(cls, "weights", "options_of_weights")
    fine_tuning_of = from_model(cls, "weights", "fine_tuning_options")
    options = options_of(source) if options_of else _stored_architecture(cls, source)
    carried = fine_tuning_of(source) if fine_tuning_of else {}
    if carried is None:  # only a backbone
        return preset, options
    if not preset and given.get("data_dir") and cls.FINE_TUNING_PRESET in presets:
        preset = cls.FINE_TUNING_PRESET
        log.info("to fine-tune %s, this run uses --preset %s", source, preset)
    return preset, options | (carried if preset == cls.FINE_TUNING_PRESET else {}) | {"val_at_start": True}


def _stored_architecture(cls: type[Any], source: str) -> Values:
    settings = upgrade(read_weights(Path(source)).header.get("network", {}), cls)
    return {name: value for name, value in settings.items() if name in field_types(cls)}


def _merge(*sources: Mapping[str, Any]) -> Values:
    merged: Values = {}
    for source in sources:
        merged.update(source)
        for first, second in ALTERNATIVES:
            if source.get(first) is not None and source.get(second) is not None:
                raise UserError(f"give --{first} or --{second}, not both")
            if source.get(first) is not None:
                merged[second] = None
            if source.get(second) is not None:
                merged[first] = None
    return merged
