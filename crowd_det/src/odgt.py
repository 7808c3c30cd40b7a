"""CrowdHuman's .odgt files, which hold one JSON object for each picture, on a line of its own."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mszoo.common.errors import UserError, first_line
from mszoo.common.files import check_size
from mszoo.common.log import warn_once
from mszoo.toolkit.data import keep_good

from .architecture import BoxKind
from .boxes import from_xywh
from .samples import BoxSample

MAX_FILE_BYTES = 2**31
MAX_COORDINATE = 1e6
_KEYS: dict[BoxKind, str] = {"full": "fbox", "visible": "vbox", "head": "hbox"}


def read_odgt(path: Path, kind: BoxKind = "full") -> list[BoxSample]:
    """Read the labels. Each scene's picture is named after its ID, and is still to be found."""
    seen = set()

    def read(line: tuple[str, str]) -> BoxSample:
        place, text = line
        with blaming(place):
            scene = _scene_of(json.loads(text), kind, path)
            if scene.image_path in seen:
                raise ValueError(f"the ID {scene.image_path.stem} has a line already")
        seen.add(scene.image_path)
        return scene

    return keep_good(read, numbered_lines(path, read_text(path)))


def read_text(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"{path} is not a file")
    check_size(path, path.stat().st_size, MAX_FILE_BYTES)
    with blaming(path):
        return path.read_text("utf-8-sig")


def numbered_lines(path: Path, text: str) -> list[tuple[str, str]]:
    """Return the lines that are not blank, each after the words that name it in a message."""
    return [(f"{path}, line {number}", line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


@contextlib.contextmanager
def blaming(place: object) -> Iterator[None]:
    """Turn whatever a malformed record raises into a message that names its place."""
    try:
        yield
    except KeyError as error:
        raise UserError(f"{place} lacks the key {error}") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise UserError(f"{place} cannot be read: {first_line(error)}") from None


def numbers(values: Any, count: int, name: str) -> list[float]:
    are_numbers = isinstance(values, list) and all(type(v) in (int, float) and abs(v) <= MAX_COORDINATE for v in values)
    if not are_numbers or len(values) != count:
        raise ValueError(f"{name} must be {count} finite number{'s' * (count > 1)}, and is {values}")
    return values


def listed(record: Any, key: str) -> list[Any]:
    if not isinstance(record[key], list):
        raise ValueError(f"{key} must be a list")
    return record[key]


def _scene_of(record: Any, kind: BoxKind, path: Path) -> BoxSample:
    if type(record["ID"]) not in (str, int) or record["ID"] == "":
        raise ValueError("an ID must be a picture's name")
    persons: list[list[float]] = []
    ignored: list[list[float]] = []
    for entry in listed(record, "gtboxes"):
        is_ignored = _is_ignored(entry, kind)
        key = "fbox" if is_ignored and _KEYS[kind] not in entry else _KEYS[kind]
        if key not in entry:
            raise ValueError(f"a box has no {key}, which --box {kind} reads")
        box = numbers(entry[key], 4, key)
        if min(box[2:]) < 0:
            warn_once(f"{path} has boxes with a negative width or height, which are left out")
        else:
            (ignored if is_ignored else persons).append(box)
    return BoxSample(Path(f"{record['ID']}.jpg"), from_xywh(persons), from_xywh(ignored))


def _is_ignored(entry: Any, kind: BoxKind) -> bool:
    flags = [entry.get(group, {}).get("ignore", 0) for group in ["extra", *["head_attr"] * (kind == "head")]]
    if not all(isinstance(flag, int) for flag in flags):
        raise ValueError("ignore must be 0 or 1")
    if (tag := str(entry["tag"]).strip().lower()) not in ("person", "mask"):
        warn_once(f"boxes with the tag {entry['tag']} are ignore regions, since only the tag person is learnt")
    return tag != "person" or any(flags)
