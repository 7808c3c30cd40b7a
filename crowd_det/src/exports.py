"""The boxes of one class, from what a labelling tool exports."""

from collections.abc import Sequence

from mszoo.common.errors import UserError, listing
from mszoo.common.log import warn_once
from mszoo.toolkit.labels import ANY_CLASS, Labelled

from .boxes import from_xywh
from .samples import BoxSample


def choose_category(labelled: Sequence[Labelled], given: str | None) -> str:
    """Return the class that --category names, or else the only one, or else person."""
    names = sorted({shape.name for each in labelled for shape in each.shapes} - {ANY_CLASS})
    if not names:
        raise UserError(f"{labelled[0].file} and the labels beside it have no box")
    wanted = given or (names[0] if len(names) == 1 else "person")
    if wanted.casefold() not in map(str.casefold, names):
        problem = f"no box has the class {given}" if given else "the labels have several classes"
        raise UserError(f"{problem}, and CrowdDet learns one; give --category, one of {listing(names)}")
    if len(names) > 1:
        warn_once(f"of {len(names)} classes only {wanted} counts, and the others are background; see --category")
    return wanted


def scene_of(labelled: Labelled, category: str) -> BoxSample:
    """A crowd, and a box that is marked as difficult, becomes an ignore region."""
    shapes = [shape for shape in labelled.shapes if shape.name.casefold() in (category.casefold(), ANY_CLASS)]
    solid = [shape for shape in shapes if min(shape.box[2:]) > 0]
    if len(solid) < len(shapes):
        warn_once(
            f"{labelled.image_path}: {len(shapes) - len(solid)} boxes have no width or no height, and are left out"
        )
    persons, ignored = (from_xywh([shape.box for shape in solid if shape.ignored == flag]) for flag in (False, True))
    size = labelled.size[::-1] if labelled.size else None
    return BoxSample(
        labelled.image_path, persons, ignored, upright=labelled.upright, size=size, image_id=labelled.image_id
    )
