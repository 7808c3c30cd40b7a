"""The layers of a training run's options: defaults, a preset, the run resumed, a YAML file, flags and keywords."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from mszoo.common.errors import UserError, listing
from mszoo.common.log import log

from ..options.config_file import read_config_file
from ..options.early import read_training_flags
from ..options.flags import Translate, read_values, to_words
from ..options.shared import ALTERNATIVES, EARLIER_VALUES, PLACEMENT, TrainOptions
from ..options.values import as_type, check_names, field_types, typed_keywords
from .run_folder import RunFolder, read_continued

T = TypeVar("T", bound=TrainOptions)
Values = dict[str, Any]  # options by name, each of its declared type


def parse_training(
    cls: type[T],
    presets: Mapping[str, Mapping[str, object]],
    argv: Sequence[str] | None = None,
    translate: Translate | None = None,
    options_of_weights: Callable[[str], Mapping[str, object]] | None = None,
    preset_option: str | None = None,
    keywords: Mapping[str, object] | None = None,
    fine_tuning_options: Callable[[str], Mapping[str, object] | None] | None = None,
) -> T:
    """Read train.py's command line, and the `keywords` of a caller in Python, which count as flags do.

    `options_of_weights` gives the architecture of a --pre_trained file. Without --preset, the value of
    `preset_option` names one. `fine_tuning_options` gives what the finetune preset takes from such a file, or None
    if that holds only a backbone.
    """
    flags = read_training_flags(cls, presets, sys.argv[1:] if argv is None else argv, translate)
    typed = read_values(cls, flags) | typed_keywords(cls, keywords or {})
    from_file = _read_file(cls, typed["config"], translate, typed) if typed.get("config") else {}
    given = _merge(_earlier_values(cls, from_file), from_file, typed)
    if preset := cls.choose_preset(given):
        given["preset"] = preset

    stored = _stored_options(cls, given) if given.get("resume") else {}
    if given.get("continue_from") and not stored:
        stored = _continued_options(cls, given)
    chosen = _merge(_earlier_values(cls, stored), stored, cls.implied_by(given), given)

    source = None if stored else given.get("pre_trained")
    carried = fine_tuning_options(source) if fine_tuning_options and source else None
    if carried is not None:
        chosen.setdefault("val_at_start", True)
        if chosen.get("data_dir") and not any(name in given for name in ("preset", preset_option)):
            log.info("%s is a whole network, so this run takes --preset %s", source, cls.FINE_TUNING_PRESET)
            chosen["preset"] = cls.FINE_TUNING_PRESET
    recipe = _recipe(cls, presets, chosen, preset_option)
    if options_of_weights and source:
        recipe = _merge(recipe, _with_types(cls, options_of_weights(source)))
    if carried and recipe.get("preset") == cls.FINE_TUNING_PRESET:
        recipe = _merge(recipe, _with_types(cls, carried))

    config = cls(**_merge(recipe, chosen))
    for name, reason in config.unread().items():
        if name in typed and typed[name] != getattr(cls, name):
            raise UserError(f"--{name} has no effect with {reason}")
        if name in from_file and from_file[name] != recipe.get(name, getattr(cls, name)):
            log.warning("%s sets %s, which has no effect with %s", typed["config"], name, reason)
    return config


def _read_file(cls: type[Any], path: Path, translate: Translate | None, overruled: Values) -> Values:
    flags = read_config_file(cls, path, translate)
    try:
        return read_values(cls, {name: words for name, words in flags.items() if name not in overruled})
    except SystemExit:  # tyro has named the option, as if it were a flag
        log.error("that option is set in %s", path)
        raise


def _stored_options(cls: type[Any], given: Values) -> Values:
    """Return the options of the run that --resume carries on."""
    if not given.get("output"):
        raise UserError("--resume needs --output, the folder of the run")
    folder = RunFolder(given["output"])
    stored = _options_in(cls, folder.stored_header(), folder.path)
    # Before the first checkpoint there is no run to conflict with, so a new recipe replaces the old.
    has_recipe = any(given.get(name) for name in ("preset", "data_dir", "pre_trained", "continue_from"))
    if not stored and not has_recipe and folder.config.exists():
        stored = _read_file(cls, folder.config, None, given)
    return {name: value for name, value in stored.items() if name not in PLACEMENT}


def _continued_options(cls: type[Any], given: Values) -> Values:
    """Return the options of the run that --continue_from goes on from."""
    path = given["continue_from"]
    stored = _options_in(cls, read_continued(path).header, path)
    if given.get("preset") not in (None, stored.get("preset")):
        raise UserError("--preset has no effect with --continue_from, which brings its options; give the changes alone")
    if given.get("pre_trained") and not _is_stored(given):
        raise UserError("give --pre_trained or --continue_from, not both")
    return {name: value for name, value in stored.items() if name not in PLACEMENT}


def _options_in(cls: type[Any], header: Mapping[str, Any], place: Path) -> Values:
    if unknown := sorted(header.get("options", {}).keys() - field_types(cls).keys()):
        owner = header.get("model", "another model")
        raise UserError(f"{place} holds a run of {owner}, whose {listing(unknown, 3)} are no options here")
    return _with_types(cls, header.get("options", {}))


def _is_stored(options: Values) -> bool:
    """Tell a run's options from a person's. Only a run names them all."""
    return {"epsilon", "histograms", "keep_checkpoint_max"} <= options.keys()


def _earlier_values(cls: type[Any], options: Values) -> Values:
    """Return what a stored run did where it lacks a later option."""
    return {name: value for name, value in EARLIER_VALUES.items() if _is_stored(options) and name in field_types(cls)}


def _recipe(cls: type[Any], presets: Mapping[str, Mapping[str, object]], chosen: Values, option: str | None) -> Values:
    """Return the options of the preset in force. A run without data takes the demo's."""
    implied = str(chosen.get(option or "")).lower()
    usual = (implied if implied in presets else None) if chosen.get("data_dir") else "demo"
    preset = chosen.get("preset") or usual
    if preset is None:
        return {}
    if preset not in presets:
        raise UserError(f"--preset {preset} does not exist; choose from {', '.join(presets)}")
    # A copy may have narrowed an option that its presets still set, which does no harm where it is overruled.
    in_force = {name: value for name, value in presets[preset].items() if name not in chosen}
    return _with_types(cls, {**in_force, "preset": preset})


def _with_types(cls: type[Any], values: Mapping[str, object]) -> Values:
    """Give each value its option's declared type: JSON has no tuples or paths, and a preset may write 1 for 1.0."""
    check_names(cls, values)
    hints, typed = field_types(cls), {}
    for name, value in values.items():
        try:
            typed[name] = as_type(hints[name], value)
        except TypeError:  # a copy's preset may spell a value as a flag would
            typed |= read_values(cls, {name: to_words(value)})
    return typed


def _merge(*layers: Values) -> Values:
    merged: Values = {}
    for layer in layers:
        merged.update(layer)
        for pair in ALTERNATIVES:
            chosen = [name for name in pair if layer.get(name) is not None]
            if len(chosen) > 1:
                raise UserError(f"give --{pair[0]} or --{pair[1]}, not both")
            if chosen:
                merged |= {name: None for name in pair if name not in chosen}
    return merged
