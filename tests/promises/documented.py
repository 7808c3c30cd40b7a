"""How the tests of the two promises reach the zoo: only through what the user docs show."""

import dataclasses
import importlib
import os
import shlex
from pathlib import Path

RELEASED_MODELS = {
    "bb1b5a6": ["ctpn", "moco_resnet", "psenet", "raft_gma", "simple_pose", "wdsr"],
    "97b67a2": ["crowd_det", "ctpn", "moco_resnet", "psenet", "raft_gma", "simple_pose", "wdsr"],
}
MODELS = RELEASED_MODELS["97b67a2"]
STORED_RUNS = [(release, model) for release, models in RELEASED_MODELS.items() for model in models]


def train_module(model):
    return importlib.import_module(f"mszoo.{model}.train")


def run(model, script, line):
    """Run `python MODEL/SCRIPT.py LINE` in this process."""
    importlib.import_module(f"mszoo.{model}.{script}").main(shlex.split(line))


def load(model, weights=None, **options):
    return importlib.import_module(f"mszoo.{model}").load(weights, **options)


def options_from_line(model, line):
    """Return the options that train.py makes of a command line."""
    return _as_dict(train_module(model).configure(shlex.split(line)))


def options_from_keywords(model, **keywords):
    return _as_dict(train_module(model).configure(**keywords))


def changes(before, after):
    """Return the options that differ in `after`."""
    return {name: value for name, value in after.items() if before[name] != value}


def as_flags(options):
    """Write options as a user types them."""
    words = []
    for name, value in options.items():
        words += [f"--{name}", *map(str, value if isinstance(value, list) else [value])]
    return shlex.join(words)


def _as_dict(config):
    return {name: _plain(value) for name, value in dataclasses.asdict(config).items()}


def _plain(value):
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return os.path.relpath(value) if isinstance(value, Path) else value
