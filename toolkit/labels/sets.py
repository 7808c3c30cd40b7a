"""The one way from a folder to labelled images: find the labels, find their images, and apply the split."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mszoo.common.errors import UserError, listing
from mszoo.common.log import log, warn_once

from ..data.problems import keep_good, report, reported
from ..data.splits import Split, choose_split, named_split, splits_of
from ..images.finding import find_images
from . import data_yaml
from .declared import declared_splits
from .fit import fit_to_images
from .formats import TOOL_FORMATS, Format, _format_of, find_labels
from .matching import ImageIndex
from .parsing import LabelFile
from .records import Labelled


def read_labelled(
    root: Path,
    split: Split,
    labels: Path | None = None,
    flag: str = "--labels",
    formats: Sequence[Format] = TOOL_FORMATS,
    or_rest: bool = False,
) -> list[Labelled]:
    """Return the labelled images of one split of the dataset in `root`. The list is empty if it has no such split.

    `labels` is a file, folder or zip to read instead of the labels in `root`, and `flag` is the option that names it.
    With `labels` or `or_rest`, val and test stand in for each other, and a dataset without splits is taken whole.
    """
    return _Dataset(root, labels, flag, formats).read(split, or_rest or labels is not None)


def read_without_images(source: Path, formats: Sequence[Format] = TOOL_FORMATS) -> list[Labelled]:
    """Read labels alone, which is enough to score results."""
    kind, files = find_labels(source, formats, "--annotations")
    labelled = kind.read(files, source if source.is_dir() else source.parent)
    if any(shape.is_normalized and not each.size for each in labelled for shape in each.shapes):
        raise UserError(f"{source} has labels that are fractions of their images; give the images in --data_dir")
    return [replace(each, shapes=[s.in_pixels(each.size or (1, 1)) for s in each.shapes]) for each in labelled]


class _Dataset:
    """The images and label files in a folder, and the split that the name of each gives it."""

    def __init__(self, root: Path, labels: Path | None, flag: str, formats: Sequence[Format]) -> None:
        is_yaml = labels and labels.suffix.lower() in data_yaml.SUFFIXES
        self.root, self.flag = root, flag
        self.settings = labels if labels and is_yaml else root
        self.source = root if is_yaml or not labels else labels
        self.images = find_images(root)
        if not self.images:
            raise UserError(f"{root} holds no images; give the dataset's folder")
        self.format, self.files = find_labels(self.source, formats, flag, self.images)
        # One image's file is named after that image, so only its folder can name a split.
        places = {_path(file): _path(file).parent if self.format.per_image else _path(file) for file in self.files}
        inside = {place for place in [*places.values(), self.source] if place.is_relative_to(root)}
        self.named = splits_of(inside | {image.parent for image in self.images}, root)
        outside = set(places.values()) - inside
        self.named |= splits_of({place for place in outside if place.is_relative_to(self.source)}, self.source)
        self.file_splits = {path: self.named.get(place) for path, place in places.items()}
        self.index = ImageIndex(self.images, self.named, self.format.key)

    def read(self, split: Split, or_rest: bool) -> list[Labelled]:
        declared = declared_splits(self.root, self.settings, self.images, self.index, is_training=split == "train")
        files, is_one_split = self._files_of(split, or_rest, bool(declared))
        if not files:
            return []
        problems = len(reported())
        everything = self._find_images(self.format.read(files, self.settings), split)
        samples = everything if is_one_split else self._choose(everything, declared, split, or_rest)
        self._refuse_repeats(samples)
        samples += self._without_labels(samples, everything, files, declared)
        if self.format.per_image:
            order = {image: number for number, image in enumerate(self.images)}
            samples.sort(key=lambda each: order.get(each.image_path, 0))
        fitted = fit_to_images(samples)
        if not fitted and (samples or not everything) and (causes := reported()[problems:]):
            raise UserError(f"{self.source} has no usable {split} image. The first problem is: {causes[0]}")
        return fitted

    def _files_of(self, split: Split, or_rest: bool, is_declared: bool) -> tuple[list[LabelFile], bool]:
        """Return the label files to read, and whether all of their images belong to the split."""
        if self._split_of_source():  # the user has named the labels of one split
            return self.files, True
        files, is_one_split = self.files, False
        if any(self.file_splits.values()) and not (is_declared and self.format.per_image):
            chosen = set(choose_split(self.file_splits, split, or_rest))
            files = [file for file in files if _path(file) in chosen]
            is_one_split = any(self.file_splits[path] for path in chosen)
        for pattern in self.format.preferred:
            files = [file for file in files if re.search(pattern, file.name.lower())] or files
        return files, is_one_split

    def _split_of_source(self) -> Split | None:
        return None if self.source == self.root else self.named.get(self.source) or named_split(self.source.name)

    def _find_images(self, labelled: Sequence[Labelled], split: Split) -> list[Labelled]:
        """Replace each written name by its image. A file for one image is passed over if that image is gone."""
        usual = self._split_of_source() or (None if self.source == self.root else split)
        orphans = []

        def find(each: Labelled) -> Labelled | None:
            file, name = _path(each.file), each.image_path
            own_split, per_image = self.file_splits[file], self.format.per_image
            if per_image and self.index.has(Path(file.stem)):  # renaming leaves the name inside the file stale
                name = name.parent / file.stem
            image = self.index.find(name, file, own_split or usual, trust_name=not per_image)
            if per_image and (not image or len({own_split, self.named[image.parent]} - {None}) > 1):
                orphans.append(file.name)
                return None
            if not image and not (file.parent / name).is_file():  # which may lie outside the dataset
                raise UserError(f"{file} labels the image {name}, which is not in {self.root}")
            return replace(each, image_path=image or file.parent / name)

        found = [each for each in keep_good(find, labelled) if each]
        if orphans and not found:
            raise UserError(f"{self.root} has no image for any of the label files: {listing(orphans)}")
        if orphans:
            warn_once(f"{len(orphans)} label files have no image, and are left out: {listing(orphans)}")
        return found

    def _choose(
        self, labelled: Sequence[Labelled], declared: Mapping[Path, Split], split: Split, or_rest: bool
    ) -> list[Labelled]:
        """A declaration wins. The name of a folder counts only for a split that nothing declares."""
        splits: dict[Path, Split | None] = {}
        declared_kinds = set(declared.values())
        for each in labelled:
            named = self.file_splits[_path(each.file)] or self.named.get(each.image_path.parent)
            splits[each.image_path] = each.split or declared.get(
                each.image_path, None if named in declared_kinds else named
            )
        chosen = set(choose_split(splits, split, or_rest))
        return [each for each in labelled if each.image_path in chosen]

    def _refuse_repeats(self, samples: Sequence[Labelled]) -> None:
        seen: dict[Path, Labelled] = {}
        for each in samples:
            if (first := seen.setdefault(each.image_path, each)) is not each:
                fix = "keep one of them" if first.file is each.file else f"name one in {self.flag}"
                raise UserError(f"{each.image_path} is labelled twice, in {first.file} and in {each.file}; {fix}")

    def _without_labels(
        self,
        samples: Sequence[Labelled],
        everything: Sequence[Labelled],
        files: Sequence[LabelFile],
        declared: Mapping[Path, Split],
    ) -> list[Labelled]:
        """Deal with the split's images that have no labels. Return them if the format means them as background."""
        key, labelled = self.format.key, {each.image_path for each in everything}
        of_bad_files = {key(file.stem) for file in files} - {key(each.file.stem) for each in everything}
        # A folder that no split names may also hold images of the files that were not read.
        folders = {each.image_path.parent for each in samples}
        folders = {folder for folder in folders if self.named.get(folder) or len(files) == len(self.files)}
        splits = {declared.get(each.image_path) for each in samples}
        images = [
            image
            for image in self.images
            if declared.get(image) in splits and (image in declared or image.parent in folders)
            if image not in labelled and key(image.stem) not in of_bad_files
        ]
        names = listing([image.name for image in images])
        if images and self.format.unlabelled == "background":
            log.info("%d images have no label file, and so are background: %s", len(images), names)
            return [Labelled(image, [], self.source) for image in images]
        if images and self.format.unlabelled == "an error":
            report(f"{self.source} has no labels for {names}; an image without objects needs an empty file")
        elif images:
            warn_once(f"{len(images)} images have no labels, and are left out: {names}")
        return []


def _path(file: LabelFile) -> Path:
    return file if isinstance(file, Path) else Path(str(file))


def format_of(file: Path) -> str | None:
    return kind.name if (kind := _format_of(file)) else None
