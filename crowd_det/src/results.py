"""Files of detections: the authors' lines of JSON, and the list of COCO results that predict.py writes."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mszoo.common.errors import UserError
from mszoo.common.log import log, warn_once
from mszoo.toolkit.labels import blame, read_each, read_each_line, read_json

from .boxes import from_xywh
from .metrics import Result, result_of
from .odgt import MAX_FILE_BYTES, listed, numbers
from .samples import BoxSample


def read_results(path: Path, samples: Sequence[BoxSample]) -> list[Result]:
    """Pair detections with the ground truth. An image may have no record, but every record needs labels."""
    index = _Index(samples)
    rows: dict[int, list[list[float]]] = defaultdict(list)
    sizes: dict[int, Any] = {}
    classes = set()

    def read_record(record: Any) -> None:
        rows[index.find_record(record)].append(_row(record, "bbox"))
        classes.add(record.get("category_id", 1))

    def read_line(line: str) -> None:
        record = json.loads(line)
        if (number := index.find(record["ID"])) in sizes:
            raise ValueError(f"the ID {record['ID']} has a line already")
        sizes[number] = numbers([record["height"], record["width"]], 2, "height and width")
        if min(sizes[number]) < 1:
            raise ValueError("height and width must be 1 or more")
        rows[number] = [_row(entry, "box") for entry in listed(record, "dtboxes")]
        classes.update(entry.get("tag", 1) for entry in record["dtboxes"])

    with blame(path, OSError), path.open("rb") as stream:
        is_list = stream.read(4096).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
    if is_list:
        read_each(read_record, read_json(path), f"{path}, record")
    else:
        read_each_line(read_line, path, MAX_FILE_BYTES)
    if len(classes) > 1:
        raise UserError(f"{path} has detections of {len(classes)} classes; keep only those of the one to be scored")
    if len(rows) < len(samples):
        log.warning("%d images have no record in %s, and count as having no detections", len(samples) - len(rows), path)

    results = []
    for number, sample in enumerate(samples):
        found = np.reshape(rows[number], (-1, 5))
        size = sizes.get(number) or sample.size
        if size is None and len(found):
            warn_once(f"neither {path} nor the labels give the images' sizes, so no box is clipped; give --data_dir")
        results.append(result_of(sample, np.column_stack([from_xywh(found[:, :4]), found[:, 4]]), size))
    return results


class _Index:
    """Finds a sample by its image's name, or by its id in COCO's labels."""

    def __init__(self, samples: Sequence[BoxSample]) -> None:
        self.by_stem = defaultdict(list)
        for number, sample in enumerate(samples):
            self.by_stem[sample.image_path.stem].append(number)
        self.by_id = {sample.image_id: number for number, sample in enumerate(samples) if sample.image_id is not None}

    def find(self, stem: object) -> int:
        if len(found := self.by_stem[str(stem)]) != 1:
            raise ValueError(f"{len(found) or 'no'} labelled images are called {stem}; are these the right labels?")
        return found[0]

    def find_record(self, record: Any) -> int:
        if "file_name" in record:
            return self.find(Path(record["file_name"]).stem)
        if (number := self.by_id.get(str(image_id := record["image_id"]))) is not None:
            return number
        # Only COCO's own images are known to be named after their ids. In other datasets, 7.jpg may have any id.
        return self.find(f"{image_id:012}" if isinstance(image_id, int) else image_id)


def _row(record: Any, key: str) -> list[float]:
    box = numbers(record[key], 4, key)
    if min(box[2:]) < 0:
        raise ValueError(f"{key} must be x, y, width and height, and is {box}")
    return box + numbers([record["score"]], 1, "score")
