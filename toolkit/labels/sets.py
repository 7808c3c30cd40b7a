"""From a folder to labelled images: find the labels, find their images, and apply the split."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mszoo.common.errors import UserError, listing
from mszoo.common.progress import with_progress

from ..data.problems import give_notice, keep_good, leave_out, report, reported
from ..data.splits import Split, choose_split, named_split, splits_of
from ..images.finding import find_images
from .data_yaml import YAML_SUFFIXES
from .declared import declared_splits
from .fit import fit_to_images
from .formats import TOOL_FORMATS, Format, find_labels
from .matching import ImageIndex
from .parsing import LabelFile
from .records import Labelled


class LabelledFolder:
    """The images in `root` with their labels.

    `labels` is a file, folder or zip to read instead of the labels in `root`, or the data.yaml to follow. `version` is
    the run's split_version. Version 1 ignores declared splits and background images.
    """

    def __init__(
        self, root: Path, labels: Path | None = None, formats: Sequence[Format] = TOOL_FORMATS, version: int = 2
    ) -> None:
        if labels:
            labels = next(
                (path for path in (labels, root / "annotations" / labels, root / labels) if path.exists()), labels
            )
        self.root = self.source = self.settings = root
        if labels and labels.suffix.lower() in YAML_SUFFIXES:
            self.settings = labels
        elif labels:
            self.source = labels
        self.version, self.images = version, find_images(root)
        if not self.images:
            raise UserError(f"{root} holds no images; give the dataset's folder")
        self.format, self.files = find_labels(self.source, formats, self.images)

        # A file for one image is named after that image, so only its folder can name a split.
        places = {_path(file): _path(file).parent if self.format.per_image else _path(file) for file in self.files}
        inside = {place for place in [*places.values(), self.source] if place.is_relative_to(root)}
        outside = {place for place in places.values() if place not in inside and place.is_relative_to(self.source)}
        self.named = splits_of(inside | {image.parent for image in self.images}, root, version)
        self.named |= splits_of(outside, self.source, version)
        self.file_splits = {path: self.named.get(place) for path, place in places.items()}
        self.source_split = (
            None if self.source == root else self.named.get(self.source) or named_split(self.source.name)
        )
        self.index = ImageIndex(self.images, self.named, self.format.key)
        self._declared: dict[Path, Split] | None = None if version > 1 else {}
        self._read: dict[tuple[Path, ...], list[Labelled]] = {}  # one file may hold all splits

    def read(self, split: Split, or_rest: bool = False) -> list[Labelled]:
        """Return the labelled images of one split. The list is empty if the dataset has no such split.

        With `or_rest`, val and test replace each other, and a dataset without splits is returned in full.
        """
        if self._declared is None:
            self._declared = declared_splits(self.root, self.settings, self.images, self.index, split == "train")
        declared = self._declared
        files, is_one_split = self._files_of(split, or_rest, bool(declared))
        problems = len(reported())
        if (paths := tuple(map(_path, files))) not in self._read:
            self._read[paths] = self._with_images(self.format.read(files, self.settings) if files else [], split)
        everything = self._read[paths]
        samples = everything if is_one_split else self._choose(everything, declared, split, or_rest)
        _refuse_repeats(samples)
        samples = samples + self._without_labels(samples, everything, files, declared)
        if self.format.per_image:
            order = {image: number for number, image in enumerate(self.images)}
            samples.sort(key=lambda each: order[each.image_path])
        fitted = fit_to_images(samples)
        if not fitted and (samples or not everything) and (causes := reported()[problems:]):
            raise UserError(f"{self.source} has no usable {split} image. The first problem is: {causes[0]}")
        if not fitted and not declared:
            leave_out(
                f"{split} images have no labels", [each for each in self.images if self.named[each.parent] == split]
            )
        return fitted

    def _files_of(self, split: Split, or_rest: bool, is_declared: bool) -> tuple[list[LabelFile], bool]:
        """Return the label files to read, and whether all of their images belong to the split."""
        files, is_one_split = self.files, False
        if self.source_split:  # the user has named the labels of one split, so its name does not matter
            files, is_one_split = files if or_rest or split == "train" else [], True
        elif any(self.file_splits.values()) and not (is_declared and self.format.per_image):
            chosen = set(choose_split(self.file_splits, split, or_rest))
            files = [file for file in files if _path(file) in chosen]
            is_one_split = any(self.file_splits[path] for path in chosen)
        if self.format.per_image and any(self.index.name_for(file.stem) for file in files):
            leave_out("label files have no image", [file for file in files if not self.index.name_for(file.stem)])
            files = [file for file in files if self.index.name_for(file.stem)]
        return self.format.select(files), is_one_split

    def _with_images(self, labelled: Sequence[Labelled], split: Split) -> list[Labelled]:
        """Replace each written name by the path of its image."""
        per_image, orphans = self.format.per_image, []
        # Where train/1.jpg and test/1.jpg both exist, labels that name no split are taken to be for this one.
        likely: Split | None = self.source_split or (
            split if self.source != self.root else "train" if per_image else None
        )

        def find(each: Labelled) -> Labelled | None:
            file, name = _path(each.file), each.image_path
            if per_image and (own := self.index.name_for(file.stem)):  # renaming leaves the name inside the file stale
                name = name.parent / own
            image = self.index.find(name, file, self.file_splits[file] or likely, trust_name=not per_image)
            if image and not (per_image and len({self.file_splits[file], self.named[image.parent]} - {None}) > 1):
                return replace(each, image_path=image)
            if not per_image and (file.parent / name).is_file():  # outside the dataset
                return replace(each, image_path=file.parent / name)
            if not per_image and each.has_objects:
                raise UserError(
                    f"{file} labels the image {name}, which is not in {self.root}; add the image, or remove its labels"
                )
            orphans.append(str(file if per_image else name))
            return None

        found = [each for each in keep_good(find, with_progress(labelled, "finding images", "image")) if each]
        if orphans and len(orphans) == len(labelled):
            raise UserError(f"{self.root} has no image for any of these labels: {listing(orphans)}; check --data_dir")
        leave_out("label files have no image" if per_image else "images without objects are missing", orphans)
        return found

    def _choose(
        self, labelled: Sequence[Labelled], declared: Mapping[Path, Split], split: Split, or_rest: bool
    ) -> list[Labelled]:
        """Return the images of one split.

        A declared split has priority, and folder names are used for the other splits.
        """
        splits: dict[Path, Split | None] = {}
        declared_kinds = set(declared.values())
        for each in labelled:
            named = self.file_splits[_path(each.file)] or self.named.get(each.image_path.parent)
            own = declared.get(each.image_path, None if named in declared_kinds else named)
            splits[each.image_path] = each.split if each.split and self.version > 1 else own
        chosen = set(choose_split(splits, split, or_rest))
        return [each for each in labelled if each.image_path in chosen]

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
        # A folder that names no split may also hold the images of label files that belong to another.
        has_one_split = len(set(self.file_splits.values())) == 1 or len(files) == len(self.files)
        folders = {
            each.image_path.parent for each in samples if has_one_split or self.named.get(each.image_path.parent)
        }
        splits = {declared.get(each.image_path) for each in samples}
        images = [
            image
            for image in self.images
            if declared.get(image) in splits and (image in declared or image.parent in folders)
            if image not in labelled and key(image.stem) not in of_bad_files
        ]
        names = listing([image.name for image in images])
        if images and self.format.unlabelled == "background" and self.version > 1:
            give_notice("these images have no label file, so they are used as background images", images)
            return [Labelled(image, [], self.source) for image in images]
        if images and self.format.unlabelled == "an error":
            report(f"{self.source} has no labels for {names}; for an image without objects, add an empty label file")
        leave_out("images have no labels", images)
        return []


def read_without_images(source: Path, formats: Sequence[Format], split: Split, or_rest: bool = True) -> list[Labelled]:
    """Read labels alone, which is enough to score results. `or_rest` means the same as in `LabelledFolder.read`."""
    kind, files = find_labels(source, formats)
    or_rest = or_rest or named_split(source.name) == split
    if source.is_dir():
        places = [_path(file).parent if kind.per_image else _path(file) for file in files]
        chosen = set(choose_split(splits_of(set(places), source), split, or_rest))
        files = [file for file, place in zip(files, places, strict=True) if place in chosen]
    if not files or not (or_rest or source.is_dir()):
        raise UserError(f"{source} has no {split} split; check --labels and --split")
    labelled = kind.read(kind.select(files), source if source.is_dir() else source.parent)
    if any(shape.is_normalized and not each.size for each in labelled for shape in each.shapes):
        raise UserError(
            f"{source} has normalized coordinates, so the image sizes are needed; give the images in --data_dir"
        )
    return [replace(each, shapes=[s.in_pixels(each.size or (1, 1)) for s in each.shapes]) for each in labelled]


def _refuse_repeats(samples: Sequence[Labelled]) -> None:
    seen: dict[Path, Labelled] = {}
    for each in samples:
        if (first := seen.setdefault(each.image_path, each)) is not each:
            fix = "keep one of them" if first.file is each.file else "choose one file or folder with --labels"
            raise UserError(f"{each.image_path} is labelled twice, in {first.file} and in {each.file}; {fix}")


def _path(file: LabelFile) -> Path:
    return file if isinstance(file, Path) else Path(str(file))
