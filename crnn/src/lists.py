"""Lists of crops with their text, as PaddleOCR, PPOCRLabel and MindOCR write them: `image<TAB>text` on each line."""

import re
from dataclasses import replace
from typing import Any

from mszoo.toolkit.images import SUFFIXES
from mszoo.toolkit.labels import Format, Labelled, Shape, as_path, per_dataset, read_each_line, rectangle

WHOLE_IMAGE = "whole image"  # the name of a list's shapes
MAX_BYTES = 2**30
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def read_list(file: Any) -> list[Labelled]:
    corners = rectangle([0, 0, 1, 1])

    def read(line: str) -> Labelled:
        name, _, text = line.partition("\t")
        if as_path(name).suffix.lower() not in SUFFIXES or "\t" in text:
            raise ValueError(f"expected an image's path, one tab and its text, but found {line[:60]!r}")
        return Labelled(as_path(name), [Shape(WHOLE_IMAGE, corners, text, is_normalized=True)], file)

    return _without_spreadsheet_quotes(read_each_line(read, file, MAX_BYTES))


def _without_spreadsheet_quotes(entries: list[Labelled]) -> list[Labelled]:
    """A spreadsheet quotes every text that has a quote in it, and may quote those with commas. Real quotes are rare."""
    texts = [each.shapes[0].text or "" for each in entries]
    quoted = [_QUOTED.fullmatch(text) for text in texts if '"' in text]
    if not all(field and re.search('[,"]', field[1]) for field in quoted):
        return entries
    plain = (text[1:-1].replace('""', '"') if '"' in text else text for text in texts)
    return [replace(e, shapes=[replace(e.shapes[0], text=text)]) for e, text in zip(entries, plain, strict=True)]


# A detector's list has JSON after the tab.
_SIGN = rb"(?i)\A\s*[^\t\n]+\.\w{3,4}\t(?!\s*\[\s*(\{|\]))"
LIST = Format("image<TAB>text", (".txt", ".tsv"), _SIGN, per_dataset(read_list), wins=True)
