"""Finding the pictures of a text dataset, and the labels of each. Names decide, in any letter case."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TypeVar

import numpy as np

from mszoo.common.errors import UserError, listing
from mszoo.common.files import check_size
from mszoo.common.log import log, warn_once

from ..data.problems import keep_good, report
from ..data.splits import Split, choose_split, splits_of
from ..images.files import image_size, is_turned, read_rgb
from ..images.finding import find_files, find_images, is_hidden
from ..labels import FORMATS, Labelled, read_labelled
from ..labels.fit import check_inside, fits_upright
from ..labels.sets import format_of
from .labels import (
    MAX_LIST_BYTES,
    SUFFIXES,
    LabelFile,
    LabelFormat,
    Word,
    is_paddle_list,
    read_good_files,
    read_paddle_list,
)
from .tidying import tidy, untwist

File = TypeVar("File", bound=LabelFile)
_KNOWN_FORMATS = ", ".join(["ICDAR", "SROIE", "CTW1500", "Total-Text", "PaddleOCR", *FORMATS])


class NoLabels(UserError):
    """Pictures were found, but nothing that labels them."""

    def __init__(self, message: str, pictures: Sequence[Path]) -> None:
        super().__init__(message)
        self.pictures = pictures


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    label_format: LabelFormat = "auto"
    """What a line of a label file holds. auto goes by all lines of the set."""
    labels_upright: bool = False
    """Labels were made on pictures turned by their EXIF tag. Default: their tool, size or fit decides."""


@dataclass(frozen=True)
class TextSample:
    image_path: Path
    words: list[Word]
    upright: bool = False

    def read_image(self) -> np.ndarray:
        return read_rgb(self.image_path, self.upright)


def key_of(file: LabelFile) -> str:
    """Return the key that pairs a picture with its label and result files.

    img_7.jpg, gt_img_7.txt and res_img_7.txt share a key, and so do 1001.jpg and 0001001.txt.
    """
    return re.sub(r"^(poly_gt_|gt_|res_)*(0+(?=\d+$))?", "", file.stem.casefold())


def by_key(files: Iterable[File]) -> dict[str, File]:
    found: dict[str, File] = {}
    for file in files:
        if found.setdefault(key_of(file), file) is not file:
            raise UserError(f"{found[key_of(file)]} and {file} stand for the same picture; rename or remove one")
    return found


def list_files(source: Path) -> list[LabelFile]:
    """List the label or result files in a folder or a zip."""
    if source.is_dir():
        return _without_stray_tables(find_files(source, SUFFIXES))
    try:
        archive = zipfile.ZipFile(source)
    except zipfile.BadZipFile:
        raise UserError(f"{source} is neither a folder nor a whole zip file") from None
    names = [PurePosixPath(name) for name in sorted(archive.namelist())]
    wanted = [name for name in names if name.suffix.lower() in SUFFIXES and not any(map(is_hidden, name.parts))]
    check_size(source, sum(member.file_size for member in archive.infolist()), MAX_LIST_BYTES)
    return _without_stray_tables([zipfile.Path(archive, str(name)) for name in wanted])


def find_held_out(root: Path, options: LabelOptions, split: Split = "val") -> list[TextSample]:
    """Return the pages of the val or the test split, or none if `root` lacks that split."""
    survey = _Survey(root)
    if survey.is_export:
        return _pages_of_export(read_labelled(root, split), root, options)
    if split not in survey.named_splits:
        return []
    try:
        return find_pages(root, split, None, options)
    except NoLabels:
        log.warning("the %s images in %s are not scored: no labels were found (see --eval_labels)", split, root)
        return []


def find_pages(root: Path, split: Split, labels: Path | None, options: LabelOptions) -> list[TextSample]:
    """Return the pages of one split, or all of them if `root` has no splits. val and test stand in for each other."""
    survey = _Survey(root)
    if _is_export(labels) if labels else survey.is_export:
        if not (labelled := read_labelled(root, split, labels or root)):
            raise UserError(f"{labels or root} has no labelled {split} pictures")
        return _pages_of_export(labelled, labels or root, options)
    if split != "train" and split not in survey.named_splits:
        split = "test" if split == "val" else "val"
    folders = {picture.parent: survey.splits[picture.parent] for picture in survey.pictures}
    chosen = set(choose_split({f: own for f, own in folders.items() if own in (split, None)}, split, or_rest=True))
    pictures = [picture for picture in survey.pictures if picture.parent in chosen]
    sources = [labels] if labels else survey.find_labels(split, pictures)
    if sources[0].suffix.lower() == ".txt":
        pages, kind = [], "PaddleOCR"
        for source in sources:
            listed = _pages_in_list(source, root, pictures)
            if not labels and not survey.splits[source]:  # one list for all splits
                listed = [page for page in listed if folders.get(page.image_path.parent) in (split, None)]
            pages += listed
    elif not pictures:
        raise UserError(f"{root} has no {split} pictures")
    else:
        pages, kind = _pages_in_files(sources, pictures, options.label_format)
    by_ppocrlabel = sources[0].name == "Label.txt" or None  # which shows pictures turned
    pages = keep_good(lambda page: _settle(page, options, by_ppocrlabel), pages)
    _announce([page.words for page in pages], sources[0], kind)
    return pages


def find_truth(root: Path, labels: Path | None, options: LabelOptions, split: Split = "test") -> dict[str, list[Word]]:
    """Return a split's words by each image's key. Images need not be there: `root` may be the labels themselves."""
    if root.is_dir() and find_images(root):
        pages = find_pages(root, split, labels, options)
        return dict(zip(by_key(page.image_path for page in pages), (tidy(page.words) for page in pages), strict=True))
    source = labels or root
    if source.suffix.lower() == ".txt":
        entries = read_paddle_list(source)
        keys = list(by_key(Path(name) for name, _, _ in entries))
        words, kind = [each for _, each, _ in entries], "PaddleOCR"
    else:
        files = by_key(list_files(source))
        good, kind = read_good_files(list(files.values()), options.label_format)
        keys, words = [key for index, key in enumerate(files) if index in good], list(good.values())
    _announce(words, source, kind)
    return dict(zip(keys, map(tidy, words), strict=True))


class _Survey:
    """The pictures and label files below a folder, and the split of each."""

    def __init__(self, root: Path) -> None:
        self.root = root
        # Total-Text keeps masks, which are pictures too, among its labels.
        self.pictures = [p for p in find_images(root) if "groundtruth" not in str(p.parent.relative_to(root)).lower()]
        if not self.pictures:
            raise UserError(f"{root} holds no pictures; name the dataset's folder")
        keys = {key_of(picture) for picture in self.pictures}
        files = [f for f in find_files(root, (*SUFFIXES, ".json")) if not f.name.lower().startswith("res_")]
        exported = {(file.parent, file.suffix) for file in files if format_of(file)}
        files = [f for f in files if f.suffix.lower() in SUFFIXES and (f.parent, f.suffix) not in exported]
        self.files = [file for file in files if key_of(file) in keys]
        self.lists = [f for f in files if key_of(f) not in keys and f.suffix.lower() == ".txt" and is_paddle_list(f)]
        self.is_export = bool(exported) and not (self.lists or any(file.stat().st_size for file in self.files))
        named = {picture.parent for picture in self.pictures} | set(self.lists)
        self.splits = splits_of(named | {file.parent for file in self.files}, root)
        self.named_splits = {self.splits[path] for path in named}

    def find_labels(self, split: Split, pictures: Sequence[Path]) -> list[Path]:
        """Find the folders that have labels for the pictures, or else PaddleOCR lists: one for each batch."""
        flag = "--labels" if split == "train" else "--labels, or train.py's --eval_labels"
        keys, matches = {key_of(picture) for picture in pictures}, defaultdict(set)
        for file in self.files:
            if key_of(file) in keys and self.splits[file.parent] in (split, None):
                matches[file.parent].add(key_of(file))
        if len(matches) > 1 and sum(map(len, matches.values())) == len(set().union(*matches.values())):
            return list(matches)  # no two of them label the same picture
        if matches:
            merits = {folder: (len(found), self.splits[folder] == split) for folder, found in matches.items()}
            best = [folder for folder in merits if merits[folder] == max(merits.values())]
            if len(best) > 1:
                raise UserError(
                    f"{best[0]} and {best[1]} both have labels for the {split} pictures; name one in {flag}"
                )
            return best
        lists = choose_split({f: self.splits[f] for f in self.lists if self.splits[f] in (split, None)}, split, True)
        if len(lists) > 1 and len({file.name for file in lists}) > 1:
            raise UserError(
                f"{self.root} has several label lists, {listing(list(map(str, lists)))}; name one in {flag}"
            )
        if not pictures and not lists:
            raise NoLabels(f"{self.root} has no {split} pictures; check --data_dir, or give {flag}", pictures)
        if not lists:
            raise NoLabels(
                f"{self.root} has no labels for its {split} pictures, such as gt_{pictures[0].stem}.txt, or they are "
                f"of an unknown format. Known are {_KNOWN_FORMATS}; check --data_dir, or give {flag}",
                pictures,
            )
        return lists


def _is_export(labels: Path) -> bool:
    files = find_files(labels, (*SUFFIXES, ".json")) if labels.is_dir() else [labels]
    formats = [format_of(file) for file in files if file.stat().st_size]
    return any(formats) and 2 * formats.count(None) <= len(formats) + 1


def _without_stray_tables(files: Sequence[LabelFile]) -> list[LabelFile]:
    """Keep .csv files only where they are the labels, and not a table that lies among them."""
    others = [file for file in files if file.suffix.lower() != ".csv"]
    return others if 2 * len(others) >= len(files) else list(files)


def _pages_of_export(labelled: Sequence[Labelled], source: Path, options: LabelOptions) -> list[TextSample]:
    def page_of(each: Labelled) -> TextSample:
        words = [
            Word(shape.points, shape.text or shape.name, shape.ignored or "###" in (shape.text, shape.name))
            for shape in each.shapes
        ]
        return _settle(TextSample(each.image_path, words), options, True, each.size)

    if pages := keep_good(page_of, labelled):
        _announce([page.words for page in pages], source, "a tool's export")
    return pages


def _settle(
    page: TextSample, options: LabelOptions, usual: bool | None, size: tuple[int, int] | None = None
) -> TextSample:
    """Check a page's words against its picture, and decide which way up it is read. `usual` is the tool's way."""
    words = [untwist(word) for word in page.words]
    outlines = [word.points for word in words]
    if options.labels_upright and not size:
        check_inside(outlines, image_size(page.image_path)[::-1], page.image_path)
        return TextSample(page.image_path, words, True)
    upright = fits_upright(page.image_path, outlines, size, bool(usual))
    if (
        usual is None
        and not upright
        and is_turned(page.image_path)
        and fits_upright(page.image_path, outlines, size, True)
    ):
        warn_once(
            "some pictures have an EXIF rotation, which is ignored; give --labels_upright if the labels follow it"
        )
    return TextSample(page.image_path, words, upright)


def _pages_in_files(
    sources: Sequence[Path], pictures: Sequence[Path], form: LabelFormat
) -> tuple[list[TextSample], str]:
    files = by_key({str(file): file for source in sources for file in list_files(source)}.values())
    keys = by_key(pictures)
    if unlabelled := [picture.name for key, picture in keys.items() if key not in files]:
        report(f"{sources[0]} has no labels for {listing(unlabelled)}; a picture without text needs an empty file")
    paired = [key for key in keys if key in files]
    if len(files) > len(paired):
        log.warning("%d files in %s have no picture, and are left out", len(files) - len(paired), sources[0])
    words, kind = read_good_files([files[key] for key in paired], form)
    return [TextSample(keys[paired[index]], own) for index, own in words.items()], kind


def _pages_in_list(source: Path, root: Path, pictures: Sequence[Path]) -> list[TextSample]:
    by_name = defaultdict(list)
    for picture in pictures:
        by_name[picture.name].append(picture)

    def page_of(entry: tuple[str, list[Word], int]) -> TextSample:
        name, words, line = entry
        places = [path for path in (source.parent / name, root / name) if path.is_file()][:1] or by_name[
            Path(name).name
        ]
        places = [path for path in places if path.parent == source.parent] or places
        if len(places) != 1:
            raise UserError(f"{source}, line {line}: {len(places)} pictures in {root} could be {name}")
        return TextSample(places[0], words)

    return keep_good(page_of, read_paddle_list(source))


def _announce(pages: Sequence[Sequence[Word]], source: Path, kind: str) -> None:
    total, ignored = sum(map(len, pages)), sum(word.ignored for words in pages for word in words)
    if not pages:
        raise UserError(f"{source} leaves no picture with good labels")
    if total == ignored:
        raise UserError(f"{source} has no word to learn or score: its {total} words are all don't care (###)")
    log.info("%s (%s): %d pictures, %d words, %d more don't care", source, kind, len(pages), total - ignored, ignored)
