"""The formats of text labels, as `read_labelled` takes them."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from mszoo.common.log import log

from ..labels.formats import TOOL_FORMATS, Format, per_dataset
from ..labels.matching import plain_key
from ..labels.parsing import LabelFile
from ..labels.records import Labelled, Shape
from .labels import SUFFIXES, LabelFormat, Word, read_good_files, read_paddle_list

_LINE_SIGN = rb'(?m)^[ \t]*(x:|MATLAB|("?-?[\d.]+"?[,; \t]+){3}"?-?\d)|<segs>'


def text_formats(label_format: LabelFormat) -> tuple[Format, ...]:
    read = functools.partial(_read_per_image, label_format=label_format)
    lines = Format("ICDAR, SROIE, CTW1500, Total-Text", SUFFIXES, _LINE_SIGN, read, True, "an error", key_of, wins=True)
    paddle = Format("PaddleOCR", (".txt",), rb"\A\s*[^\t\n]+\t\s*\[", per_dataset(_read_paddle), False, wins=True)
    return (*TOOL_FORMATS, lines, paddle)


def key_of(stem: str) -> str:
    """img_7.jpg and gt_img_7.txt have the same key, and so do 1001.jpg and 0001001.txt."""
    return re.sub(r"^(poly_gt_|gt_)*(0+(?=\d+$))?", "", plain_key(stem))


def _read_per_image(files: Sequence[LabelFile], source: Path, label_format: LabelFormat) -> list[Labelled]:
    words, kind = read_good_files(files, label_format)
    log.info("%s: the labels are read as %s", source, kind)
    return [Labelled(Path(files[n].stem), _shapes(own), files[n], upright=False) for n, own in words.items()]


def _read_paddle(file: LabelFile) -> list[Labelled]:
    return [Labelled(Path(name), _shapes(words), file) for name, words, _ in read_paddle_list(Path(str(file)))]


def _shapes(words: Sequence[Word]) -> list[Shape]:
    return [Shape("", word.points, word.text, word.ignored) for word in words]
