"""The formats of text labels, and the names of their files."""

import functools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from mszoo.common.errors import UserError
from mszoo.common.log import log

from ..labels.formats import TOOL_FORMATS, Format, per_dataset
from ..labels.matching import plain_key
from ..labels.parsing import LabelFile
from ..labels.records import Labelled
from .labels import LabelFormat, read_label_files, read_paddle_list

File = TypeVar("File", bound=LabelFile)


def text_formats(label_format: LabelFormat = "auto", upright: bool = False) -> tuple[Format, ...]:
    """Return the tools' formats, and those of the public text datasets. These refer to the unrotated image."""
    per_image = Format(
        "ICDAR, SROIE, CTW1500, Total-Text",
        (".txt", ".csv", ".xml", ".mat"),
        rb'(?m)^[ \t]*(x:|MATLAB|("?-?[\d.]+"?[,; \t]+){3}"?-?\d)|<segs>',
        functools.partial(_read_per_image, label_format=label_format, upright=upright),
        per_image=True,
        unlabelled="an error",
        key=key_of,
        wins=True,
    )
    paddle = Format("PaddleOCR", (".txt",), rb"\A\s*[^\t\n]+\t\s*\[", per_dataset(read_paddle_list), wins=True)
    return *TOOL_FORMATS, per_image, paddle


def key_of(stem: str) -> str:
    """img_7.jpg and gt_img_7.txt have the same key, and so do 1001.jpg and 0001001.txt."""
    return re.sub(r"^(poly_gt_|gt_)*(0+(?=\d+$))?", "", plain_key(stem))


def by_key(files: Iterable[File]) -> dict[str, File]:
    """Index images or result files by the key that pairs them: res_img_7.txt has that of img_7.jpg."""
    found: dict[str, File] = {}
    for file in files:
        if (first := found.setdefault(key_of(re.sub("(?i)^(res_)+", "", file.stem)), file)) is not file:
            raise UserError(f"{first} and {file} stand for the same image; rename or remove one")
    return found


def _read_per_image(
    files: Sequence[LabelFile], source: Path, label_format: LabelFormat, upright: bool
) -> list[Labelled]:
    shapes, kind = read_label_files(files, label_format)
    log.info("%s: the lines of the label files are read as %s", source, kind)
    return [Labelled(Path(files[n].stem + ".jpg"), own, files[n], upright=upright) for n, own in shapes.items()]
