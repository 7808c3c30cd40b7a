"""The layers of a training run's options: defaults, a preset, the run resumed, a YAML file, flags."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml

from .errors import UserError, first_line
from .flags import Flags, Translate, build, check_names, read_flags, switch, to_words
from .log import log
from .options import ALTERNATIVES, PLACEMENT, TrainOptions
from .run_folder import RunFolder

T = TypeVar("T", bound=TrainOptions)
MAX_CONFIG_BYTES = 64 * 1024
MAX_BRACKETS = 200  # the parser's time grows with the square of their depth


def parse_training(
    cls: type[T],
    presets: Mapping[str, Mapping[str, object]],
    argv: Sequence[str] | None = None,
    translate: Translate | None = None,
    options_of_weights: Callable[[str], Mapping[str, object]] | None = None,
    preset_option: str | None = None,
) -> T:
    """Read train.py's command line.

    `options_of_weights` gives the architecture of a --pre_trained file. Without --preset, the value of
    `preset_option` names one.
    """
    typed = read_flags(cls, argv, translate, notes="Presets: " + ", ".join(presets) + ".")
    check_names(cls, typed)
    config_file = _text(typed, "config")
    from_file = _read_yaml(cls, Path(config_file), translate) if config_file else {}
    given = _merge(from_file, typed)

    stored: Flags = {}
    if switch("resume", given.get("resume", ["false"])):
        if (output := _text(given, "output")) is None:
            raise UserError("--resume needs --output, the folder of the run")
        # Before the first checkpoint there is no run to conflict with, so a new recipe replaces the old.
        has_recipe = any(_text(given, name) for name in ("preset", "data_dir", "pre_trained"))
        folder = RunFolder(Path(output))
        stored = _as_flags(folder.stored_options())
        if not stored and not has_recipe and folder.config.exists():
            stored = _read_yaml(cls, folder.config, None)
        stored = {name: words for name, words in stored.items() if name not in PLACEMENT}

    chosen = _merge(stored, given)
    implied = (_text(chosen, preset_option) or "").lower() if preset_option else None
    usual = (implied if implied in presets else None) if _text(chosen, "data_dir") else "demo"
    preset = _text(chosen, "preset") or usual
    if preset is not None and preset not in presets:
        raise UserError(f"--preset {preset} does not exist; choose from {', '.join(presets)}")
    layers = [_as_flags({**presets[preset], "preset": preset})] if preset else []
    if options_of_weights and not stored and (weights := _text(given, "pre_trained")):
        layers.append(_as_flags(options_of_weights(weights)))

    lengths_and_batches = {name for pair in ALTERNATIVES for name in pair}
    defaults = {f.name: f.default for f in dataclasses.fields(cls) if f.name in lengths_and_batches}
    try:
        config = build(cls, _merge(_as_flags(defaults), *layers, chosen))
    except SystemExit:
        if config_file:
            log.error("options were also read from %s", config_file)
        raise
    for name, reason in config.unread().items():
        if name in typed and getattr(config, name) != getattr(cls, name):
            raise UserError(f"--{name} has no effect with {reason}")
    return config


def _merge(*layers: Flags) -> Flags:
    merged: Flags = {}
    for layer in layers:
        merged.update(layer)
        for one, other in ALTERNATIVES:
            if _text(layer, one) and _text(layer, other):
                raise UserError(f"give --{one} or --{other}, not both")
            if _text(layer, one) or _text(layer, other):
                merged[other if _text(layer, one) else one] = ["None"]
    return merged


def _text(flags: Flags, name: str) -> str | None:
    words = flags.get(name, [])
    return words[0] if words and words[0] != "None" else None


def _as_flags(values: Mapping[str, object]) -> Flags:
    return {name: to_words(value) for name, value in values.items()}


def _read_yaml(cls: type[Any], path: Path, translate: Translate | None) -> Flags:
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise UserError(f"{path} is over {MAX_CONFIG_BYTES // 1024} KB; is it the right file?")
    content = path.read_bytes()
    if content.count(b"[") + content.count(b"{") > MAX_BRACKETS:
        raise UserError(f"{path} opens over {MAX_BRACKETS} brackets; options have no nesting")
    try:
        document = yaml.compose(content, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise UserError(f"{where}: not valid YAML ({first_line(error)})") from None
    if not isinstance(document, yaml.MappingNode):
        raise UserError(f"{path} must hold lines of the form `option: value`")

    # Values stay the text that was typed: YAML 1.1 would read 10:15 as 615 and 010 as 8.
    flags: Flags = {}
    for key, value in document.value:
        where = f"{path}, line {key.start_mark.line + 1}"
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        if not all(isinstance(node, yaml.ScalarNode) for node in [key, *items]):
            raise UserError(f"{where}: an option takes a value or a list of values, with no nesting")
        name = key.value.replace("-", "_")
        if name in flags:
            raise UserError(f"{where}: {name} is set a second time")
        flags[name] = ["None" if item.tag.endswith(":null") else item.value for item in items]
    if translate:
        translate(flags)
    check_names(cls, flags, where=f"{path}: ")
    if _text(flags, "config"):
        raise UserError(f"{path}: one config file cannot name another")
    return flags
