"""Recognising a data folder, and pairing its pictures by name. README.md shows the layouts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mszoo.common.errors import UserError
from mszoo.common.log import log
from mszoo.toolkit.data import (
    Origin,
    Split,
    choose_split,
    choose_validation,
    hold_out,
    keep_good,
    readable,
    report,
    splits_of,
)
from mszoo.toolkit.images import find_images, is_hidden
from mszoo.toolkit.options import part_of

from .config import Config, DataOptions, EvalConfig
from .metrics import SSIM_WINDOW, Protocol
from .pairs import Pair
from .partners import find_partners

_DIV2K_HIGH = ("div2k_train_hr", "div2k_valid_hr")
_DIV2K_TRAINING, _DIV2K_VALIDATION = range(1, 801), range(801, 901)


@dataclass(frozen=True)
class ValidationSet:
    name: str
    pairs: list[Pair]
    protocol: Protocol


def files_in(sets: Sequence[ValidationSet]) -> list[Path]:
    return [pair.high for data in sets for pair in data.pairs]


def training_pairs(data_dir: Path, config: Config) -> list[Pair]:
    pairs = []
    for folder in _set_folders(data_dir, config.data_train, "data_train"):
        found = _of_split(_find_pairs(folder, config, config.scale, _div2k_numbers(config)[0]), folder, "train")
        if not found:
            raise UserError(f"{folder} holds no training pictures; check --data_dir and --data_range")
        pairs += found
    return pairs


def _without_scored(pairs: list[Pair], held_out: Sequence[ValidationSet]) -> list[Pair]:
    scored = {pair.high.resolve() for data in held_out for pair in data.pairs}
    others = [pair for pair in pairs if pair.high.resolve() not in scored]
    if 0 < len(others) < len(pairs):  # where none is left, the loop warns that the scores show fitting
        log.info("%d training images are also for validation, and are not trained on", len(pairs) - len(others))
    return others or pairs


def validation_sets(
    data_dir: Path, options: DataOptions, scale: int, whole: bool, split: Split = "val"
) -> list[ValidationSet]:
    """Find the validation sets.

    With `whole` all of the folder is for validation; otherwise only its `split` is.
    """
    required = whole or options.data_test is not None
    sets = []
    for folder in _set_folders(data_dir, options.data_test, "data_test", must_be_set=required):
        div2k = _is_div2k(folder)
        if div2k and split == "test" and not required:  # its test images are not public
            continue
        pairs = (
            _find_pairs(folder, options, scale, _div2k_numbers(options)[1])
            if div2k or required or _has_splits(folder)
            else []
        )
        pairs = _of_split(pairs, folder, split, or_rest=required) or pairs * required
        if not pairs and (required or "/" in (options.data_range or "")):
            raise UserError(f"{folder} holds no validation pictures" + "; check --data_range" * div2k)
        if options.data_range and not div2k and not isinstance(options, Config):
            log.warning("--data_range is for DIV2K; all of %s is scored", folder)
        if pairs:
            sets.append(_validation_set(folder, pairs, options, scale))
    return sets


def find_data(data_dir: Path, config: Config) -> tuple[list[Pair], list[ValidationSet], Origin]:
    """Return what train.py trains on, what it validates on, and where that comes from."""
    if config.val_fraction and config.data_test:
        raise UserError("give --val_fraction or --data_test, not both")
    pairs = training_pairs(data_dir, config)

    def divide(fraction: float) -> tuple[list[Pair], list[ValidationSet]]:
        training, held_out = hold_out(pairs, lambda pair: pair.high, fraction, config.split_version)
        return training, [_validation_set(data_dir, held_out, config, config.scale)]

    def find(split: Split) -> list[ValidationSet]:
        folder = config.eval_data_dir or data_dir
        return validation_sets(folder, config, config.scale, whole=bool(config.eval_data_dir), split=split)

    training, sets, origin = choose_validation(config, pairs, divide, find)
    return training if origin.val_fraction else _without_scored(training, sets), sets, origin


def scored_sets(data_dir: Path, config: EvalConfig, scale: int) -> list[ValidationSet]:
    """Return what eval.py scores."""
    if not config.val_fraction:
        return validation_sets(data_dir, config, scale, whole=True, split=config.split or "test")
    unnamed = replace(config, data_test=None, data_range=None)  # with --val_fraction, these name training data
    if config.split == "test" and (test := validation_sets(data_dir, unnamed, scale, whole=False, split="test")):
        return test
    options: dict[str, Any] = vars(part_of(config, DataOptions)) | {"data_train": config.data_test, "data_test": None}
    options |= {"val_fraction": config.val_fraction, "split_version": config.split_version, "scale": scale}
    return find_data(data_dir, Config(**options))[1]


def _validation_set(folder: Path, pairs: list[Pair], options: DataOptions, scale: int) -> ValidationSet:
    usual = "div2k" if _is_div2k(folder) else "benchmark"
    name, protocol = folder.resolve().name, Protocol(usual if options.protocol == "auto" else options.protocol, scale)
    if options.save_dir and (options.save_dir / name).resolve().is_relative_to(folder.resolve()):
        raise UserError(f"--save_dir {options.save_dir} would write into {folder}; choose another")

    def check(pair: Pair) -> Pair:
        if min(pair.low_size()) * scale < 2 * protocol.border + SSIM_WINDOW:
            raise UserError(f"{pair.high} is too small to score by the protocol {protocol}; remove it")
        return pair

    if not (good := list(readable(keep_good(check, pairs), Pair.read))):
        raise UserError(f"none of the validation pictures in {folder} can be scored")
    return ValidationSet(name, good, protocol)


def _set_folders(data_dir: Path, names: str | None, option: str, must_be_set: bool = True) -> list[Path]:
    if not data_dir.is_dir():
        raise UserError(f"{data_dir} is not a folder; check --data_dir and --eval_data_dir")
    if names is None:
        folder = _unwrap(data_dir)
        inner = [path for path in _subfolders(folder).values() if _is_laid_out(path)]
        if not inner or _is_laid_out(folder):
            return [folder]
        if div2k := [path for path in inner if _is_div2k(path)]:  # the MindSpore model zoo's default
            return div2k[:1]
        if all(splits_of(inner, folder).values()):  # such as train/HR and val/HR
            return [folder]
        if must_be_set:  # read as plain pictures, its low-resolution ones would pass for truth
            raise UserError(f"{folder} holds datasets, such as {inner[0].name}; choose with --{option}")
        return []
    folders = []
    for name in names.split("+"):
        places = [data_dir / name, data_dir / "benchmark" / name]
        if data_dir.resolve().name == name or (name == "DIV2K" and _is_div2k(data_dir)):
            places.append(data_dir)
        if not (existing := [place for place in places if place.is_dir()]):
            raise UserError(f"--{option} names {name}, but {data_dir / name} does not exist")
        folders.append(_unwrap(existing[0]))
    return folders


def _unwrap(folder: Path) -> Path:
    """Step into an archive that was unpacked inside a folder of its own."""
    entries = [path for path in folder.iterdir() if not is_hidden(path.name)]
    wraps = len(entries) == 1 and entries[0].is_dir() and not _is_laid_out(folder)
    return _unwrap(entries[0]) if wraps else folder


def _subfolders(folder: Path) -> dict[str, Path]:
    entries = sorted(folder.iterdir())
    return {path.name.lower(): path for path in entries if not is_hidden(path.name) and path.is_dir()}


def _has_splits(folder: Path) -> bool:
    return any(splits_of({picture.parent for picture in find_images(folder)}, folder).values())


def _is_div2k(folder: Path) -> bool:
    return any(name in _DIV2K_HIGH for name in [folder.resolve().name.lower(), *_subfolders(folder)])


def _is_laid_out(folder: Path) -> bool:
    return _is_div2k(folder) or _high_prefix(folder) is not None


def _high_prefix(folder: Path) -> str | None:
    """Return the prefix of the originals' folder: empty for HR, `flickr2k_` for Flickr2K_HR, None without just one."""
    prefixes = [name.removesuffix("hr") for name in _subfolders(folder) if name == "hr" or name.endswith("_hr")]
    return prefixes[0] if len(prefixes) == 1 else None


def _div2k_numbers(options: DataOptions) -> tuple[range, range]:
    if options.data_range is None:
        return _DIV2K_TRAINING, _DIV2K_VALIDATION
    match = re.fullmatch(r"(\d+)-(\d+)(?:/(\d+)-(\d+))?", options.data_range)
    if match is None:
        raise UserError(f"--data_range is {options.data_range!r}; write it like 1-800/801-810")
    first = range(int(match[1]), int(match[2]) + 1)
    if match[3] is None:
        if not isinstance(options, Config):  # eval.py has no training range
            return range(0), first
        return first, range(max(first.stop, _DIV2K_VALIDATION.start), _DIV2K_VALIDATION.stop)
    second = range(int(match[3]), int(match[4]) + 1)
    if max(first.start, second.start) < min(first.stop, second.stop):
        raise UserError(f"--data_range {options.data_range} would train on its validation pictures")
    return first, second


def _find_pairs(folder: Path, options: DataOptions, scale: int, div2k_numbers: range) -> list[Pair]:
    if not _is_div2k(folder):
        subfolders, prefix = _subfolders(folder), _high_prefix(folder)
        if prefix is not None:
            low = subfolders.get(f"{prefix}lr_{options.track}") or subfolders.get(f"{prefix}lr")
            return _pair_up(subfolders[f"{prefix}hr"], low, options.track, scale)
        return _plain_pairs(folder, options.track, scale)

    if folder.resolve().name.lower() in _DIV2K_HIGH:
        folder = folder.resolve().parent
    subfolders = _subfolders(folder)
    pairs: dict[str, Pair] = {}
    for name in subfolders.keys() & set(_DIV2K_HIGH):
        track = "x8" if scale == 8 and options.track == "bicubic" else options.track
        low = subfolders.get(name.replace("_hr", f"_lr_{track}"))
        for pair in _pair_up(_unwrap_same(subfolders[name]), low, options.track, scale, div2k_numbers):
            # A merged folder may stand beside the download that it was merged from.
            pairs[pair.name] = min(pair, pairs.get(pair.name, pair), key=lambda either: either.high)
    return [pairs[name] for name in sorted(pairs)]


def _plain_pairs(folder: Path, track: str, scale: int) -> list[Pair]:
    pairs: dict[str, Pair] = {}
    partners = find_partners(folder, find_images(folder), track, scale)
    for high, low in partners.items():
        name = _name(high, folder)
        name += high.suffix * (name in pairs)
        pairs[name] = Pair(name, high, low, scale)
    if paired := [pair for pair in pairs.values() if pair.low]:
        log.info("%s has %d pairs, such as %s with %s", folder, len(paired), paired[0].high, paired[0].low)
    elif track != "bicubic":
        raise UserError(f"there are no x{scale} pictures of --track {track} for {folder}")
    return list(pairs.values())


def _of_split(pairs: list[Pair], folder: Path, split: Split, or_rest: bool = False) -> list[Pair]:
    """DIV2K's pictures are divided by their numbers, and all others by their folders."""
    if _is_div2k(folder):
        return pairs
    chosen = set(choose_split(splits_of(dict.fromkeys(pair.high.parent for pair in pairs), folder), split, or_rest))
    return [pair for pair in pairs if pair.high.parent in chosen]


def _unwrap_same(folder: Path) -> Path:
    return folder / folder.name if (folder / folder.name).is_dir() else folder


def _pair_up(high: Path, low: Path | None, track: str, scale: int, numbers: range | None = None) -> list[Pair]:
    if low is not None:
        by_scale = {n: path for n, path in _subfolders(_unwrap_same(low)).items() if re.fullmatch(r"x\d", n)}
        low = by_scale.get(f"x{scale}") if by_scale else _unwrap_same(low)
    if low is None and track != "bicubic":
        raise UserError(f"there are no x{scale} pictures of --track {track} for {high}")
    partners = {_name(path, low).lower(): path for path in find_images(low)} if low else {}

    pairs: dict[str, Pair] = {}
    for path in find_images(high):
        name = _name(path, high)
        if numbers is not None and not path.stem.isdecimal():
            raise UserError(f"{path} is not named by a number, as DIV2K's pictures are; move it")
        if numbers is not None and int(path.stem) not in numbers:
            continue
        spellings = (f"{name}x{scale}", f"{name}x{scale}{track[0]}", f"{name}_x{scale}", name, f"{name}_lr")
        as_low = re.sub(r"(?i)(?<![a-z])hr(?![a-z])", "lr", name)
        partner = next((partners[key] for key in map(str.lower, (*spellings, as_low)) if key in partners), None)
        if low and partner is None:
            report(f"{path} has no partner such as {path.stem}x{scale}.png in {low}; add it")
            continue
        if name in pairs and low:
            raise UserError(f"{path} and {pairs[name].high} both claim {partner}; remove one")
        name += path.suffix * (name in pairs)
        pairs[name] = Pair(name, path, partner, scale)
    return list(pairs.values())


def _name(path: Path, folder: Path) -> str:
    return path.relative_to(folder).with_suffix("").as_posix()
