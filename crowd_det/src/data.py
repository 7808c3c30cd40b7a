"""Finding a dataset's labels and pictures, and dividing them into those that train and those that are scored."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mszoo.common.errors import UserError, listing
from mszoo.toolkit.data import (
    Origin,
    Split,
    choose_split,
    choose_validation,
    hold_out,
    keep_good,
    named_split,
    readable,
    splits_of,
)
from mszoo.toolkit.images import find_files, find_images
from mszoo.toolkit.labels import UnknownFormat, fits_upright, read_labelled, read_without_images

from .architecture import Task
from .config import Config, EvalConfig
from .exports import choose_category, scene_of
from .odgt import read_odgt
from .samples import BoxSample


def find_data(data_dir: Path, config: Config) -> tuple[Sequence[BoxSample], Sequence[BoxSample], Origin]:
    """Return the scenes that train, those that validate, and where the latter come from."""
    _refuse_idle_options(data_dir, config.labels, config)
    scenes, category = find_scenes(data_dir, "train", config.labels, config)
    if not any(len(scene.persons) for scene in scenes):
        raise UserError(f"{config.labels or data_dir} has no box to train on")

    def find(split: Split) -> list[BoxSample]:
        named = bool(config.eval_data_dir or config.eval_labels)
        task = Task(box=config.box, category=category)
        return find_scenes(config.eval_data_dir or data_dir, split, config.eval_labels, task, named)[0]

    def divide(fraction: float) -> tuple[list[BoxSample], list[BoxSample]]:
        return hold_out(scenes, lambda scene: scene.image_path, fraction, config.split_version, _has_boxes)

    training, held_out, origin = choose_validation(config, scenes, divide, find)
    return training, readable(held_out), origin


def scored_scenes(data_dir: Path | None, config: EvalConfig, task: Task) -> list[BoxSample]:
    """Return the scenes that eval.py scores."""
    _refuse_idle_options(data_dir, config.labels, config)
    if not config.val_fraction:
        return find_scenes(data_dir, config.split or "val", config.labels, task)[0]
    if data_dir and config.split == "test" and (test := find_scenes(data_dir, "test", None, task, required=False)[0]):
        return test
    scenes, _ = find_scenes(data_dir, "train", config.labels, task)
    return hold_out(scenes, lambda scene: scene.image_path, config.val_fraction, config.split_version, _has_boxes)[1]


def find_scenes(
    folder: Path | None, split: Split, annotations: Path | None, task: Task, required: bool = True
) -> tuple[list[BoxSample], str | None]:
    """Return the scenes of a split, and the class that was read from a tool's export."""
    if _is_odgt(folder, annotations):
        files = [annotations] if annotations else _odgt_files(folder or Path(), split, or_rest=required)
        scenes, category = [scene for file in files for scene in _read_with_pictures(file, folder, task)], None
    else:
        scenes, category = _read_export(folder, split, annotations, task, required)
    if required and not scenes:
        raise UserError(f"{annotations or folder} has no labelled {split} pictures")
    return keep_good(_checked, scenes) if folder else scenes, category


def _has_boxes(scene: BoxSample) -> bool:
    return len(scene.persons) > 0


def _is_odgt(folder: Path | None, annotations: Path | None) -> bool:
    return annotations.suffix.lower() == ".odgt" if annotations else bool(folder and find_files(folder, [".odgt"]))


def _refuse_idle_options(folder: Path | None, annotations: Path | None, config: Config | EvalConfig) -> None:
    if _is_odgt(folder, annotations):
        if config.category not in (None, "person"):
            raise UserError("an .odgt file has only persons, so --category has no effect")
    elif config.box not in (None, "full"):
        raise UserError("only an .odgt file has three boxes for a person, so --box has no effect")


def _read_export(
    folder: Path | None, split: Split, annotations: Path | None, task: Task, required: bool
) -> tuple[list[BoxSample], str | None]:
    try:
        if folder:
            labelled = read_labelled(folder, split, annotations or (folder if required else None), "--labels")
        else:
            labelled = read_without_images(annotations or Path())
    except UnknownFormat as error:
        raise UserError(f"{error}, or CrowdHuman's .odgt") from None
    if not labelled:
        return [], None
    category = choose_category(labelled, task.category)
    return [scene_of(each, category) for each in labelled], category


def _checked(scene: BoxSample) -> BoxSample:
    """Refuse boxes that do not fit their picture, and settle whether they follow its EXIF rotation."""
    corners = list(np.vstack([scene.persons, scene.ignored]).reshape(-1, 2, 2))
    declared = scene.size[::-1] if scene.size else None
    return dataclasses.replace(scene, upright=fits_upright(scene.image_path, corners, declared, scene.upright))


def _odgt_files(folder: Path, split: Split, or_rest: bool) -> list[Path]:
    """Only the files nearest to the top count, so that other sets may be kept in folders below."""
    files = find_files(folder, [".odgt"])
    top = min((len(file.parts) for file in files), default=0)
    return choose_split(splits_of([file for file in files if len(file.parts) == top], folder), split, or_rest)


def _read_with_pictures(file: Path, folder: Path | None, task: Task) -> list[BoxSample]:
    """An ID is the stem of a picture anywhere in `folder`. Of namesakes, the one in the labels' own split is meant."""
    scenes = read_odgt(file, task.box)
    if not folder:
        return scenes
    by_stem = defaultdict(list)
    for picture in find_images(folder):
        by_stem[picture.stem].append(picture)
    splits = splits_of({picture.parent for found in by_stem.values() for picture in found}, folder)

    def locate(scene: BoxSample) -> BoxSample:
        found = by_stem[scene.image_path.stem]
        if not found:
            raise UserError(f"{file} labels {scene.image_path.stem}, but {folder} has no picture of that name")
        meant = found if len(found) == 1 else [each for each in found if splits[each.parent] == named_split(file.name)]
        if len(meant) != 1:
            raise UserError(
                f"{scene.image_path.stem} in {file} could be any of {listing(list(map(str, found)))}; keep one"
            )
        return dataclasses.replace(scene, image_path=meant[0])

    return keep_good(locate, scenes)
