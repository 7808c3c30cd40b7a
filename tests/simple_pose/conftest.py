import numpy as np
import pytest

from mszoo.common.files import write_json
from mszoo.simple_pose.src.demo import draw_figure
from mszoo.simple_pose.src.skeleton import COCO_NAMES
from mszoo.toolkit.images.files import write_png


@pytest.fixture(scope="session")
def figures(tmp_path_factory):
    """A user's own set: 22 joints, another category id, and file names that say nothing of the ids."""
    folder = tmp_path_factory.mktemp("姿 figures")
    names = [*COCO_NAMES, "L_paw", "R_paw", "tail", "wingLeft", "wingRight"]
    category = {"id": 7, "name": "beast", "keypoints": names, "sigmas": [0.1] * 22}
    for split, numbers in (("train", range(40)), ("val", range(40, 59))):
        images, annotations = [], []
        for number in numbers:
            image, record = draw_figure([np.full((200, 200, 3), 128, np.uint8)], np.random.default_rng(number))
            record["keypoints"] += record["keypoints"][45:] + record["keypoints"][:3] + record["keypoints"][27:33]
            write_png(folder / f"images/{split}2017/shot {99 - number}.png", image)
            images.append({"id": number, "file_name": f"shot {99 - number}.png", "width": 160, "height": 160})
            annotations.append({"id": number, "image_id": number, "category_id": 7, **record})
        content = {"images": images, "annotations": annotations, "categories": [category]}
        write_json(folder / f"annotations/person_keypoints_{split}2017.json", content)
    return folder
