"""Pairing pictures with their small copies, whatever the folders or the files are called."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from mszoo.toolkit.data import keep_good, report
from mszoo.toolkit.images import image_size, read_rgb

_SCALES = (2, 3, 4, 8)
_SIZE_WORDS = re.compile(
    r"(?<![a-z])(hr|hq|gt|lr|lq|(high|low)(.?res(olution)?)?|bicubic|bic|unknown|mild|difficult)(?![a-wyz])"
    r"|x[2348][umd]?(?![a-z\d])"
)
_SMALL_WORD = re.compile(r"(?<![a-z])(lr|lq)(?![a-z])")
_THUMBNAIL, _LIKENESS, _TRIED = (8, 8), 0.9, 3


def find_partners(folder: Path, pictures: Sequence[Path], track: str, scale: int) -> dict[Path, Path | None]:
    """Return the originals among `pictures`, each with its copy that is `scale` times smaller, if there is one.

    Copies are found by name, with any one level of folders left out, and must then show the same as their originals.
    """
    parts = {picture: picture.relative_to(folder).with_suffix("").as_posix().lower().split("/") for picture in pictures}
    copies: dict[Path, list[tuple[Path, int]]] = {}
    level = None
    for level in (None, *range(max(map(len, parts.values()), default=1) - 1)):
        groups = defaultdict(list)
        for picture, own in parts.items():
            groups[_plain([part for index, part in enumerate(own) if index != level or index == len(own) - 1])].append(
                picture
            )
        copies = dict(filter(None, keep_good(_smaller_in, [group for group in groups.values() if len(group) > 1])))
        if any(_shows_the_same(high, found[0][0]) for high, found in list(copies.items())[:_TRIED]):
            break
        copies = {}

    small = {low for found in copies.values() for low, _ in found}
    small_folders = {low.parent for low in small} - {high.parent for high in copies}
    chosen = {high: _choose(found, track, scale) for high, found in copies.items()}
    paired_folders = {high.parent for high, low in chosen.items() if low}
    partners = {}
    for picture in (picture for picture in pictures if picture not in small):
        if picture.parent in small_folders or _SMALL_WORD.search("/".join(parts[picture])):
            report(f"{picture} is a low-resolution picture, or in a low-resolution folder, and has no larger original")
        elif picture.parent in paired_folders and not chosen.get(picture):
            report(f"{picture} has no partner that is {scale} times smaller, as its neighbours have; add it")
        else:
            partners[picture] = chosen.get(picture)
    return partners


def _plain(parts: Sequence[str]) -> str:
    return re.sub(r"[\W_]+", " ", _SIZE_WORDS.sub(" ", "/".join(parts))).strip()


def _smaller_in(group: Sequence[Path]) -> tuple[Path, list[tuple[Path, int]]] | None:
    sizes = {picture: np.array(image_size(picture)) for picture in group}
    high = max(group, key=lambda picture: sizes[picture].prod())
    found = [(low, scale) for low in group for scale in _SCALES if np.abs(sizes[high] / scale - sizes[low]).max() < 1]
    return (high, found) if found else None


def _shows_the_same(high: Path, low: Path) -> bool:
    thumbnails = keep_good(
        lambda path: cv2.resize(read_rgb(path), _THUMBNAIL, interpolation=cv2.INTER_AREA), (high, low)
    )
    if len(thumbnails) < 2:
        return False
    first, second = (each.ravel() - each.mean() for each in thumbnails)
    return bool(first @ second >= _LIKENESS * np.linalg.norm(first) * np.linalg.norm(second))


def _choose(copies: Sequence[tuple[Path, int]], track: str, scale: int) -> Path | None:
    fitting = [low for low, own in copies if own == scale]
    if len(fitting) > 1 and len(named := [low for low in fitting if track in str(low).lower()]) != 1:
        report(f"{fitting[0]} and {fitting[1]} are both small copies of one picture; remove one, or give --track")
        return None
    return named[0] if len(fitting) > 1 else next(iter(fitting), None)
