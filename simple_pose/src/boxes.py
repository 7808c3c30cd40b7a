"""The boxes that predict.py looks into."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mszoo.common.errors import UserError
from mszoo.common.images import image_size
from mszoo.common.log import log

from .coco import read_boxes
from .layouts import Person


def persons_in(pictures: Sequence[Path], file: Path | None, box: Sequence[float] | None) -> dict[Path, list[Person]]:
    """By a detector's `file`, by one `box` for all, or else each picture as a whole."""
    if file is None:
        if box is None:
            log.info("no --boxes, so each picture is taken to show one person, who fills most of it")
        return {p: [Person(p, box or (0, 0, *image_size(p)[::-1]), image_id=_id_of(p))] for p in pictures}

    by_name, by_id = defaultdict(list), defaultdict(list)
    for picture in pictures:
        by_name[picture.name].append(picture)
        by_id[_id_of(picture)].append(picture)
    persons: dict[Path, list[Person]] = {picture: [] for picture in pictures}
    records = read_boxes(file)
    for record in (record for record in records if record.get("category_id", 1) == 1):
        if "file_name" in record:
            name = Path(str(record["file_name"]))
            found = [
                p
                for p in by_name[name.name]
                if len(by_name[name.name]) == 1 or p.parts[-len(name.parts) :] == name.parts
            ]
        else:
            found = by_id[record["image_id"]]
        if len(found) > 1:
            raise UserError(
                f"a box in {file} could belong to {found[0]} or to {found[1]}; put the folder in its file_name"
            )
        for picture in found:
            image_id = record.get("image_id", _id_of(picture))
            persons[picture].append(Person(picture, record["bbox"], score=record["score"], image_id=image_id))
    if records and not any(persons.values()):
        raise UserError(
            f"no box in {file} with category_id 1 has the file_name or the image_id of one of these pictures"
        )
    return persons


def _id_of(picture: Path) -> int | str:
    """COCO names a picture after its id."""
    return int(picture.stem) if picture.stem.isdecimal() else picture.stem
