"""A YOLO-pose set, put into the form of COCO's annotations."""

from pathlib import Path

from mszoo.common.errors import UserError
from mszoo.toolkit.data import Split
from mszoo.toolkit.labels import read_data_yaml, read_labelled

from .coco import Annotations, Record, as_annotations
from .skeleton import Skeleton


def read_yolo_pose(path: Path, split: Split, or_rest: bool = False) -> Annotations:
    """Read one split of the set that a data.yaml describes. All its classes count as one category."""
    root, settings = path.parent, read_data_yaml(path)
    if not settings.joints:
        raise UserError(f"{path} has no kpt_shape, so it describes no joints")
    swaps = dict(enumerate(settings.mirror))
    usual = Skeleton.guess(settings.joints)
    if settings.mirror not in ((), usual.mirror):  # seventeen joints that mirror otherwise are not COCO's
        usual = Skeleton(tuple(f"joint_{index}" for index in range(settings.joints)), (), ())
    category: Record = {"id": 1, "keypoints": usual.names, "skeleton": usual.links}
    if settings.mirror:
        category["flip_pairs"] = list(swaps.items())
    images, records = [], []
    for number, each in enumerate(read_labelled(root, split, root if or_rest else None), 1):
        assert each.size
        images.append(
            {"id": number, "file_name": each.image_path.absolute(), "width": each.size[0], "height": each.size[1]}
        )
        for shape in each.shapes:
            joints = [] if shape.keypoints is None else shape.keypoints.ravel().tolist()
            records.append({"image_id": number, "category_id": 1, "bbox": shape.box, "keypoints": joints})
    return as_annotations({"categories": [category], "images": images, "annotations": records}, path)
