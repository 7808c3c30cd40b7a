"""The rule that divides a dataset into training, validation and test data. docs/data.md states it for users."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from mszoo.common.errors import UserError
from mszoo.common.log import log
from mszoo.common.progress import with_progress

from ..options.evaluation import EvalOptions
from ..options.training import TrainOptions
from .class_cover import cover_classes
from .problems import is_tolerant, keep_good, leave_out

Split = Literal["train", "val", "test"]
"""The name of a dataset's split."""
Item = TypeVar("Item")
Training = TypeVar("Training")
Scored = TypeVar("Scored")
DEFAULT_VAL_FRACTION = 0.1
_SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "eval", "minival"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_JOINED = re.compile(r"([a-z]+?)(trainval|train|validation|valid|val|test)")
# Words that say what a folder holds, and not what its images show.
_PLAIN_WORDS = re.compile(
    r"(image|img|picture|pic|photo|frame|label|annotation|ann|gt|groundtruth|data|dataset|set|split|list|file|txt|json"
    r"|xml|box|poly|polygon|word|line|text|det|ch|challenge|task|icdar|ic|mlt|coco|localization|transcription|obj"
    r"|part|batch|hr|lr|hq|lq|v|x)s?"
)


@dataclass(frozen=True)
class Origin:
    """Where a run's validation data comes from. This decides whether its scores may choose best.ckpt and thresholds."""

    val_fraction: float | None = None  # the fraction of the training set that was held out, if any
    is_test: bool = False  # the data is a test split, so its scores are only logged


def named_split(name: str) -> Split | None:
    """Return the split that a whole word in `name` names. `train_val` and `trainval` count as "train"."""
    named = {_SPLIT_WORDS[word] for word in _words(name) if word in _SPLIT_WORDS}
    order: tuple[Split, ...] = ("train", "val", "test")
    return next((split for split in order if split in named), None)


def splits_of(paths: Iterable[Path], root: Path, version: int = 2) -> dict[Path, Split | None]:
    """Guess the split of each folder or label file below `root` from its path. The deepest split name is used.

    A folder name may also contain generic words, such as `images` in `train_images`. If the extra word is not generic,
    a second split must exist too: `seg_train` is a split only if `seg_test` or `seg_val` also exists. So
    `train_station` is not a split.
    """
    parts = {path: path.relative_to(root).parts for path in paths}
    names = {name for each in parts.values() for name in each}
    named = {name: split for name in names if (split := named_split(name))}
    topics = {name: _topic(name) for name in named}
    topics_of = {split: [topics[name] for name in named if named[name] == split] for split in named.values()}

    def counts(name: str) -> bool:
        others = [topic for split, each in topics_of.items() if split != named[name] for topic in each]
        is_clear = named[name] == "val" or _words(name)[-1] in _SPLIT_WORDS
        return not topics[name] or topics[name] in others or (is_clear and bool(others))

    files = {path.name for path in parts if path.name in named and path != root and path.is_file()}
    kept = {name: named[name] for name in named if name in files or counts(name)}
    kept |= {name: split for name, split in _joined_names(names - named.keys()).items() if split not in kept.values()}
    chains = {path: [kept[name] for name in parts[path] if name in kept] for path in parts}
    # In val/train/, the inner name is a class, or what CVAT calls every export. That holds unless val/test/ exists too.
    inner = {chain[-1] for chain in chains.values() if len(chain) > 1 and chain[0] != "train"}
    place = 0 if inner == {"train"} and version > 1 else -1
    return {path: chain[place if chain[-1] == "train" else -1] if chain else None for path, chain in chains.items()}


def choose_split(splits: Mapping[Path, Split | None], wanted: Split, or_rest: bool = False) -> list[Path]:
    """List the paths that belong to the `wanted` split.

    If "train" is wanted and missing, return the paths that belong to no split. With `or_rest`, "test" replaces a
    missing "val", and "val" replaces a missing "test". If both are missing, return the paths that belong to no split.
    """
    rest = [path for path, split in splits.items() if split is None]
    for split in (wanted, "val", "test") if or_rest and wanted != "train" else (wanted,):
        if chosen := [path for path in splits if splits[path] == split]:
            leave_out("files or folders belong to no split", rest if wanted == "train" else [])
            return chosen
    return rest if or_rest or wanted == "train" else []


def choose_validation(
    options: TrainOptions,
    training: Training,
    divide: Callable[[float], tuple[Training, Scored]] | None,
    find: Callable[[Split], Scored],
) -> tuple[Training, Scored, Origin]:
    """Return the training data, the validation data, and the `Origin` of the validation data.

    - Your `divide(fraction)` must split `training` into a training part and a held-out part. Pass `divide=None` if
      training samples cannot be used for validation, for example because they have no labels.
    - Your `find("val")` must return the data in --eval_data_dir if that is given, and otherwise the validation split.
      `find("test")` must return the test split. Both must return an empty value if there is no such data.
    """
    if divide and options.val_fraction:
        return *divide(options.val_fraction), Origin(options.val_fraction)
    if validation := find("val"):
        return training, validation, Origin()
    if options.split_version == 1:
        return training, find("test"), Origin()
    if options.eval_data_dir:
        raise UserError(f"no validation data was found in --eval_data_dir {options.eval_data_dir}; check its layout")
    if divide and options.val_fraction is None and (options.val_at_start or options.patience):
        try:
            return *divide(DEFAULT_VAL_FRACTION), Origin(DEFAULT_VAL_FRACTION)
        except UserError as error:
            log.warning("no images can be held out for validation: %s", error)
    return training, find("test"), Origin(is_test=True)


def choose_scored(
    options: EvalOptions,
    find: Callable[[Split], Scored | None],
    find_held_out: Callable[[float], Scored | None],
    find_default: Callable[[], Scored | None],
) -> Scored:
    """Return the data that eval.py scores. Each of your three functions returns an empty value if it finds nothing.

    - `find(split)` returns the "val" or the "test" split. If that split does not exist, it returns an empty value.
    - `find_held_out(fraction)` returns the part of the training data that train.py held out.
    - `find_default()` returns the data to score if the user names no split, and the run held out nothing.
    """
    dataset = options.data_dir or "the dataset"
    if options.split:
        if not (found := find(options.split)):
            raise UserError(f"{dataset} has no labelled {options.split} split; leave out --split, or check --data_dir")
    elif options.val_fraction:
        test = find("test") if options.preferred_split == "test" else None
        found = test or find_held_out(options.val_fraction)
    else:
        found = find_default()
    if not found:
        raise UserError(f"{dataset} has no validation or test images; check --data_dir, or give --val_fraction")
    return found


def hold_out(
    items: Sequence[Item],
    image_of: Callable[[Item], Path | str],
    fraction: float,
    version: int = 3,
    is_labelled: Callable[[Item], object] | None = None,
    classes_of: Callable[[Item], Iterable[Hashable]] | None = None,
) -> tuple[list[Item], list[Item]]:
    """Split samples into a training list and a held-out list. All samples of one image go into the same list.

    `image_of(sample)` returns the sample's image path. To keep related images in one list, such as the frames of a
    video, return the same name for all of them. Images are chosen by a hash of their names, so the choice does not
    depend on the seed or on the dataset's location. A new model can leave `version` at its default.

    If some samples have no labelled objects, pass `is_labelled`. Each list then gets at least one labelled sample.
    With `classes_of`, each list also gets every class, as far as the fraction and the numbers of images allow.
    """
    names = _stable_names([image_of(item) for item in items], version)
    draws = {name: int.from_bytes(hashlib.sha256(os.fsencode(name)).digest()[:8], "big") / 2**64 for name in names}
    if len(draws) < 2:
        raise UserError("--val_fraction needs two images or more")
    count = sum(draw < fraction for draw in draws.values()) if version == 1 else round(fraction * len(draws))
    held = set(sorted(draws, key=draws.__getitem__)[: min(max(count, 1), len(draws) - 1)])
    if is_labelled and version > 1:
        labelled = {name for item, name in zip(items, names, strict=True) if is_labelled(item)}
        if len(labelled) < 2:
            raise UserError("--val_fraction needs two images or more that have labelled objects")
        first, *_, last = sorted(labelled, key=draws.__getitem__)
        held = (held | {first}) - {last}
    if classes_of and version > 2:
        classes: dict[str, tuple[Hashable, ...]] = {}
        for item, name in zip(items, names, strict=True):
            classes[name] = tuple({*classes.get(name, ()), *classes_of(item)})
        held = cover_classes(sorted(draws, key=draws.__getitem__), held, classes)
    log.info("held-out images: %d of %d", len(held), len(draws))
    sides: tuple[list[Item], list[Item]] = [], []
    for item, name in zip(items, names, strict=True):
        sides[name in held].append(item)
    return sides


def readable(items: Sequence[Item], read: Callable[[Item], object]) -> Sequence[Item]:
    """With --skip_bad, drop the items for which `read` raises UserError. Without --skip_bad, return all items."""
    if not is_tolerant():
        return items

    def check(item: Item) -> Item:
        read(item)
        return item

    return keep_good(check, with_progress(items, "checking validation images", "image"))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _joined_names(names: Iterable[str]) -> dict[str, Split]:
    """Find split names without a separator, such as myval.json.

    The prefix must be a generic word, or also appear with another split. So `festival` is not a split.
    """
    joined = {name: match for name in names for word in _words(name) if (match := _JOINED.fullmatch(word))}
    starts = Counter(start for start, _ in {(match[1], _SPLIT_WORDS[match[2]]) for match in joined.values()})
    return {
        name: _SPLIT_WORDS[match[2]]
        for name, match in joined.items()
        if match[1] == "my" or _PLAIN_WORDS.fullmatch(match[1]) or starts[match[1]] > 1
    }


def _topic(name: str) -> list[str]:
    return [word for word in _words(name) if word not in _SPLIT_WORDS and not _PLAIN_WORDS.fullmatch(word)]


def _stable_names(images: Sequence[Path | str], version: int) -> list[str]:
    """Name each image by its file. Where several folders have a file of that name, add the folder."""
    places = [os.path.split(image) if isinstance(image, Path) else ("", image) for image in images]
    # Roboflow's augmented copies of an image differ only after `.rf.`, and must not fall on both sides.
    places = [(folder, name.partition(".rf.")[0]) for folder, name in places]
    uses = Counter(name for _, name in set(places))
    folders = {folder: Path(folder).absolute() for folder in {folder for folder, name in places if uses[name] > 1}}
    if version == 1 or not folders:
        return [name for _, name in places]
    root = os.path.commonpath(list(folders.values()))
    return [f"{folders[folder].relative_to(root)}/{name}" if uses[name] > 1 else name for folder, name in places]
