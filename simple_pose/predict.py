"""Find the joints of people in images or videos. Each gives a copy with the skeletons drawn, and COCO JSON."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from pathlib import Path

import numpy as np

from mszoo.common.errors import UserError
from mszoo.toolkit.images import is_video
from mszoo.toolkit.options import Argv, entry_point, parse
from mszoo.toolkit.predict import Annotated, annotate, load_keywords

from .src.boxes import persons_in
from .src.config import LoadOptions, PredictConfig
from .src.predictor import load


def predict(config: PredictConfig) -> None:
    outputs = config.plan(reads=[config.boxes])
    finder = load(config.ckpt_path, **load_keywords(config, LoadOptions))
    sources = [source for source in outputs if not (config.boxes and is_video(source))]
    persons = persons_in(sources, config.boxes, config.box, finder.skeleton.category_id) if sources else {}

    def find_poses(source: Path, image: np.ndarray) -> Annotated:
        if source not in persons:
            raise UserError(f"--boxes holds the boxes of images; `mszoo people` finds those in {source} frame by frame")
        poses = finder.estimator.without_repeats(finder.find(image, persons[source]))
        return finder.draw(image, poses), [pose.result() for pose in poses]

    annotate(outputs, find_poses, "poses", config.frames)


@entry_point
def main(argv: Argv) -> None:
    predict(parse(PredictConfig, argv))


if __name__ == "__main__":
    main()
