"""From a dataset's folder to the boxes of one class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mszoo.common.errors import UserError, listing
from mszoo.common.log import warn_once
from mszoo.toolkit.data import RunData, leave_out
from mszoo.toolkit.demo import demo_folder
from mszoo.toolkit.labels import ANY_CLASS, TOOL_FORMATS, Labelled, Shape, find_scored_data, find_training_data

from .architecture import Task
from .config import Config, EvalConfig
from .demo import write_demo_data
from .odgt import odgt_format
from .samples import BoxSample


def find_data(config: Config) -> RunData[list[BoxSample], list[BoxSample]]:
    """Return the samples that train and those that validate."""
    data_dir = config.data_dir or demo_folder(write_demo_data)
    formats = (*TOOL_FORMATS, odgt_format(config.box))
    training, held_out, origin = find_training_data(data_dir, config, formats, _OneClass(config.category))
    _check_box_option(training, config.box)
    files = [each.image_path for each in held_out]
    return RunData(list(map(_sample, training)), list(map(_sample, held_out)), origin, files)


def find_scored_samples(data_dir: Path | None, config: EvalConfig, task: Task) -> list[BoxSample]:
    """Return the samples that eval.py scores."""
    formats = (*TOOL_FORMATS, odgt_format(task.box))
    labelled = find_scored_data(data_dir, config, formats, "val", _OneClass(task.category))
    _check_box_option(labelled, config.box)
    return list(map(_sample, labelled))


@dataclass
class _OneClass:
    """Keeps the boxes of one class. Unless --category names it, the first split that is read decides."""

    name: str | None

    def __call__(self, labelled: list[Labelled]) -> list[Labelled]:
        self.name = _choose_class(labelled, self.name)
        kept = (self.name.casefold(), ANY_CLASS)
        labelled = [replace(each, shapes=[s for s in each.shapes if s.name.casefold() in kept]) for each in labelled]
        flat = [f"{each.image_path} at {s.box[:2]}" for each in labelled for s in each.shapes if not _has_area(s)]
        leave_out("boxes have no width or no height", flat)
        return [replace(each, shapes=list(filter(_has_area, each.shapes))) for each in labelled]


def _choose_class(labelled: Sequence[Labelled], given: str | None) -> str:
    """Return the class that is given, or else the only one, or else person."""
    classes = [shape.name for each in labelled for shape in each.shapes if shape.name != ANY_CLASS]
    if not (names := sorted(set(classes))):
        raise UserError(f"{labelled[0].file} and the labels beside it have no box")
    wanted = given or (names[0] if len(names) == 1 else "person")
    if (others := sum(name.casefold() != wanted.casefold() for name in classes)) == len(classes):
        problem = f"no box has the class {given}" if given else "the labels have several classes"
        raise UserError(f"{problem}, and CrowdDet learns one; give --category, one of {listing(names)}")
    if others:
        warn_once(f"only the class {wanted} counts, and {others} boxes of other classes are background; see --category")
    return wanted


def _check_box_option(labelled: Sequence[Labelled], box: str | None) -> None:
    if box not in (None, "full") and labelled[0].file.suffix.lower() != ".odgt":
        raise UserError("only an .odgt file has three boxes for a person, so --box has no effect")


def _has_area(shape: Shape) -> bool:
    return min(shape.box[2:]) > 0


def _sample(labelled: Labelled) -> BoxSample:
    boxes = np.reshape([shape.corners for shape in labelled.shapes], (-1, 4))
    ignored = np.array([shape.ignored for shape in labelled.shapes], bool)
    size = labelled.size[::-1] if labelled.size else None
    return BoxSample(labelled.image_path, boxes[~ignored], boxes[ignored], labelled.upright, size, labelled.image_id)
