"""Reading CIFAR's binary files, class folders, and plain folders. A held-out split is never used for training."""

import dataclasses
import math
import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from typing_extensions import Self

from mszoo.common.distributed import Ranks
from mszoo.common.errors import UserError
from mszoo.common.files import check_size
from mszoo.common.log import log

from ..data.packed import Packed
from ..data.splits import Split, hold_out, readable
from ..images.files import image_size, read_reduced, read_rgb
from ..images.finding import find_files
from ..labels.class_folders import read_class_folders
from ..labels.parsing import read_lines

_CIFAR_NAMES = {"train": r"data_batch_\d+\.bin|train\.bin", "test": r"test_batch\.bin|test\.bin"}
_CIFAR_CLASS_LISTS = {"batches.meta.txt": 10, "fine_label_names.txt": 100}
_MAX_CIFAR_BYTES = 2 * 2**30
_PIXELS = 3 * 32 * 32
_BATCH_SIZE = 32


@dataclass(frozen=True)
class ImageSet:
    """The images of one split. `images[n]` reads one of them."""

    source: Path
    items: np.ndarray | Sequence[str | Path]  # CIFAR's pixels as (n, 3, 32, 32), or the paths of the files
    labels: np.ndarray | None = None  # each image's class: its folder's name, or CIFAR's number
    folders: tuple[Path, ...] = ()  # the folders of the files, with links resolved

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> np.ndarray:
        """Return one image as uint8 RGB."""
        item = self.items[index]
        return read_rgb(Path(item)) if isinstance(item, str | Path) else np.ascontiguousarray(item.transpose(1, 2, 0))

    def at_most(self, count: int) -> Self:
        """Return a random subset of at most `count` images. The subset is the same on every call."""
        if len(self) <= count:
            return self
        return self.subset(np.sort(np.random.default_rng(0).permutation(len(self))[:count]))

    def subset(self, chosen: Sequence[int] | np.ndarray) -> Self:
        """Return the images with the `chosen` indices."""
        indices = np.asarray(chosen, int)
        items = self.items[indices] if isinstance(self.items, np.ndarray) else Packed(self.items[i] for i in indices)
        labels = None if self.labels is None else self.labels[indices]
        return dataclasses.replace(self, items=items, labels=labels, folders=())

    def reduced(self, index: int, area: float) -> np.ndarray:
        """Return one image.

        For speed, a JPEG may be decoded at a smaller size that still has at least `area` pixels.
        """
        if isinstance(self.items, np.ndarray):
            return self[index]
        path = Path(self.items[index])
        return read_reduced(path, math.sqrt(math.prod(image_size(path)) / area))[0]

    def map_batches(self, function: Callable[[Iterator[np.ndarray]], np.ndarray], ranks: Ranks) -> np.ndarray:
        """Call `function` on batches of the images, and join the rows that it returns. The ranks share the work."""

        def call(start: int) -> np.ndarray:
            return function(self[index] for index in range(start, min(start + _BATCH_SIZE, len(self))))

        return np.concatenate(ranks.map(call, range(0, len(self), _BATCH_SIZE), "batches"))

    def files(self) -> list[str]:
        """Return a name for each image: its path, or its checksum if it has no file of its own, as in CIFAR."""
        if isinstance(self.items, np.ndarray):
            # Checkpoints hold checksums of these names, so their wording cannot change.
            return [f"{self.source}{os.sep}picture {zlib.crc32(planes.tobytes()):08x}" for planes in self.items]
        return list(map(str, self.items))

    def class_names(self) -> list[str]:
        """Return the class names, sorted by their labels as strings. For CIFAR, read them from its list of names."""
        assert self.labels is not None
        labels = np.unique(self.labels.astype(str)).tolist()
        lists = [path for name in _CIFAR_CLASS_LISTS if (path := self.source / name).is_file()]
        if not lists or not isinstance(self.items, np.ndarray):
            return labels
        names, most = [name for _, name in read_lines(lists[0])], _CIFAR_CLASS_LISTS[lists[0].name]
        if not self.labels.max() < len(names) <= most:
            raise UserError(
                f"{lists[0]} has {len(names)} lines, which does not match the labels; write one line for each class"
            )
        return [names[int(label)] for label in labels]

    def divide(self, fraction: float, version: int = 3) -> tuple[Self, Self]:
        """Return the training images, and the `fraction` that is held out for validation."""
        files, labels = self.files(), self.labels
        trained, held_out = hold_out(
            range(len(self)),
            lambda index: Path(files[index]),
            fraction,
            version,
            classes_of=None if labels is None else lambda index: [labels[index]],
        )
        return self.subset(trained), self.subset(held_out)

    def without_bad(self) -> Self:
        """With --skip_bad, leave out the images that cannot be read."""
        good = readable(range(len(self)), self.__getitem__)
        return self if len(good) == len(self) else self.subset(good)


def training_images(root: Path) -> ImageSet:
    """Return the training split, or all images if there are no splits."""
    images = find_split(root, ["train"], or_rest=True)
    if images is None:
        pickled = any(root.rglob("data_batch_1")) or any(root.rglob("cifar-100-python"))
        advice = (
            "this is CIFAR's Python version, whose pickle files can run code; download the binary version"
            if pickled
            else "check --data_dir"
        )
        raise UserError(f"{root} has no training images, and no data_batch_1.bin or train.bin; {advice}")
    return images


def held_out_images(
    data_dir: Path, eval_data_dir: Path | None, wanted: Sequence[Split] = ("val", "test")
) -> ImageSet | None:
    """Return the first of the `wanted` splits that exists, from `eval_data_dir` if it is given, or else `data_dir`.

    If `eval_data_dir` has no split folders, return all its images.
    """
    if eval_data_dir:
        wanted = [*wanted, "val", "test"]
    images = find_split(eval_data_dir or data_dir, wanted, or_rest=eval_data_dir is not None)
    if eval_data_dir and not images:
        raise UserError(
            f"--eval_data_dir {eval_data_dir} has no held-out images, test_batch.bin or test.bin; check the path"
        )
    return images


def find_split(root: Path, wanted: Sequence[Split], or_rest: bool) -> ImageSet | None:
    """Return the first of the `wanted` splits that exists. With `or_rest`, return all images if there are no splits."""
    binaries = find_files(root, [".bin"])
    named = {name: [f for f in binaries if re.fullmatch(_CIFAR_NAMES[name], f.name.lower())] for name in _CIFAR_NAMES}
    if named["train"] or named["test"]:
        images = next((_read_cifar(root, named[split]) for split in wanted if named.get(split)), None)
    else:
        images = _read_folders(root, wanted, or_rest)
    if images:
        classes = "no labels" if images.labels is None else f"{len(np.unique(images.labels))} classes"
        purpose = "training" if "train" in wanted else "scoring"
        log.info("%s: %d images for %s, %s", images.source, len(images), purpose, classes)
    return images


def _read_cifar(root: Path, files: Sequence[Path]) -> ImageSet:
    if len({file.parent for file in files}) > 1:
        raise UserError(
            f"{root} holds several datasets, in {files[0].parent} and {files[-1].parent}; give the folder of one of "
            "them"
        )
    planes, labels = [], []
    for file in files:
        # CIFAR-100 has a coarse label before the fine one.
        label_bytes, classes = (1, 10) if "batch" in file.name.lower() else (2, 100)
        check_size(file, file.stat().st_size, _MAX_CIFAR_BYTES)
        content, length = np.fromfile(file, np.uint8), label_bytes + _PIXELS
        if not len(content) or len(content) % length or content[label_bytes - 1 :: length].max() >= classes:
            raise UserError(
                f"{file} is truncated, or is not CIFAR-{classes} (records of {length} bytes); download it again"
            )
        records = content.reshape(-1, length)
        planes.append(records[:, label_bytes:].reshape(-1, 3, 32, 32))
        labels.append(records[:, label_bytes - 1])
    return ImageSet(files[0].parent, np.concatenate(planes), np.concatenate(labels))


def _read_folders(root: Path, wanted: Sequence[Split], or_rest: bool) -> ImageSet | None:
    for split in wanted:
        if found := read_class_folders(root, split, or_rest):
            # Sorted, since a set would pickle differently in each process.
            return ImageSet(found.folder, found.images, found.classes, tuple(sorted(found.real_folders)))
    return None
