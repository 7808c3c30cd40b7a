"""Choosing the image pairs for training and for scoring."""

from dataclasses import dataclass, replace
from pathlib import Path

from mszoo.common.errors import UserError
from mszoo.common.log import log
from mszoo.common.progress import with_progress
from mszoo.toolkit.data import RunData, Split, choose_scored, choose_validation, hold_out, keep_good
from mszoo.toolkit.demo import demo_folder

from .config import Config, EvalConfig
from .demo import write_demo_data
from .folders import dataset_folders, is_div2k, pairs_of_split
from .metrics import SSIM_WINDOW, Protocol
from .pairs import Pair


@dataclass(frozen=True)
class ValidationSet:
    name: str
    pairs: list[Pair]
    protocol: Protocol


def find_data(config: Config) -> RunData[list[Pair], list[ValidationSet]]:
    """Return what train.py trains on, and what it validates on."""
    if config.val_fraction and config.data_test:
        raise UserError("give --val_fraction or --data_test, not both")
    data_dir = config.data_dir or demo_folder(write_demo_data)
    pairs = _training_pairs(data_dir, config.data_train, config, config.scale)

    def divide(fraction: float) -> tuple[list[Pair], list[ValidationSet]]:
        training, held_out = hold_out(pairs, lambda pair: pair.high, fraction, config.split_version)
        return training, [_validation_set(data_dir, held_out, config, config.scale)]

    def find(split: Split) -> list[ValidationSet]:
        is_named = bool(config.eval_data_dir or config.data_test)
        return _validation_sets(config.eval_data_dir or data_dir, split, config, config.scale, required=is_named)

    def find_test_files() -> list[Path]:
        unnamed = replace(config, data_test=None, data_range=None)
        return files_in(_validation_sets(data_dir, "test", unnamed, config.scale, required=False))

    training, sets, origin = choose_validation(config, pairs, divide, find)
    scored = {path.resolve() for path in files_in(sets)}
    others = [pair for pair in training if pair.high.resolve() not in scored]
    if 0 < len(others) < len(training):  # where none is left, the loop warns that the scores show fitting
        log.info(
            "%d training images are also validation images, so they are not trained on", len(training) - len(others)
        )
    return RunData(others or training, sets, origin, files_in(sets), find_test_files)


def scored_sets(config: EvalConfig, scale: int) -> list[ValidationSet]:
    """Return what eval.py scores."""
    data_dir = config.data_dir or demo_folder(write_demo_data)
    scored = config
    if config.val_fraction:  # then --data_test and --data_range name the training data
        scored = replace(config, data_test=None, data_range=None)
    elif config.data_range and "/" not in config.data_range:  # a single range is the one to score
        scored = replace(config, data_range=f"0-0/{config.data_range}")

    def find_held_out(fraction: float) -> list[ValidationSet]:
        pairs = _training_pairs(data_dir, config.data_test, config, scale)
        _, held_out = hold_out(pairs, lambda pair: pair.high, fraction, config.split_version)
        return [_validation_set(data_dir, held_out, config, scale)]

    return choose_scored(
        config,
        lambda split: _validation_sets(data_dir, split, scored, scale, required=False),
        find_held_out,
        lambda: _validation_sets(data_dir, config.preferred_split or "test", scored, scale, required=True),
    )


def files_in(sets: list[ValidationSet]) -> list[Path]:
    return [pair.high for data in sets for pair in data.pairs]


def _training_pairs(data_dir: Path, names: str | None, config: Config | EvalConfig, scale: int) -> list[Pair]:
    pairs = []
    for folder in dataset_folders(data_dir, names, "data_train" if isinstance(config, Config) else "data_test"):
        if not (found := pairs_of_split(folder, "train", config, scale, required=True)):
            raise UserError(f"{folder} holds no training images that can be used; check --data_dir and --data_range")
        pairs += found
    return pairs


def _validation_sets(
    data_dir: Path, split: Split, config: Config | EvalConfig, scale: int, required: bool
) -> list[ValidationSet]:
    sets = []
    for folder in dataset_folders(data_dir, config.data_test, "data_test", required):
        has_range = "/" in (config.data_range or "")
        if has_range and not is_div2k(folder):
            log.warning("--data_range is for DIV2K, and does not apply to %s", folder)
        if pairs := pairs_of_split(folder, split, config, scale, required):
            sets.append(_validation_set(folder, pairs, config, scale))
        elif required or has_range:
            raise UserError(f"{folder} holds no validation images; check the folder, and DIV2K's --data_range")
    return sets


def _validation_set(folder: Path, pairs: list[Pair], config: Config | EvalConfig, scale: int) -> ValidationSet:
    usual = "div2k" if is_div2k(folder) else "benchmark"
    name, protocol = folder.resolve().name, Protocol(usual if config.protocol == "auto" else config.protocol, scale)
    if config.save_dir and (config.save_dir / name).resolve().is_relative_to(folder.resolve()):
        raise UserError(f"--save_dir {config.save_dir} would write into {folder}; choose another")

    def check(pair: Pair) -> Pair:
        if min(pair.low_size()) * scale < 2 * protocol.border + SSIM_WINDOW:
            raise UserError(f"{pair.high} is too small to score with the protocol {protocol}; remove it")
        if isinstance(config, Config):  # a truncated file should not wait for the first validation to be found
            pair.decode()
        return pair

    if not (good := keep_good(check, with_progress(pairs, f"checking {name}", "image"))):
        check(pairs[0])  # every pair is bad, so end on the cause
    return ValidationSet(name, good, protocol)
