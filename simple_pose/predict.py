"""Estimate poses in images or videos. For each input, write a copy with the skeletons drawn, and COCO JSON."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from pathlib import Path

import numpy as np

from mszoo.common.errors import UserError
from mszoo.common.log import log
from mszoo.toolkit.options import Argv, entry_point, parse
from mszoo.toolkit.predict import Annotated, Source, annotate

from .src.boxes import person_in, persons_in
from .src.config import PredictConfig
from .src.predictor import load_with


@entry_point
def main(argv: Argv) -> None:
    config = parse(PredictConfig, argv)
    outputs = config.plan(reads=[config.boxes])
    finder = load_with(config)
    category = finder.skeleton.category_id
    detected = persons_in([Path(str(source)) for source in outputs], config.boxes, category) if config.boxes else {}
    if not config.boxes and not config.box:
        log.info("no --boxes, so the whole image is used as the box of one person")

    def find_poses(source: Source, image: np.ndarray) -> Annotated:
        if config.boxes and source.is_video:
            raise UserError(
                f"--boxes works only with images; for the video {source}, use `mszoo people`, which detects the boxes "
                "in each frame"
            )
        name, whole_image = Path(str(source)), (0, 0, image.shape[1], image.shape[0])
        persons = detected[name] if config.boxes else [person_in(name, config.box or whole_image, category)]
        poses = finder.estimator.without_repeats(finder.find(image, persons))
        return finder.draw(image, poses), [pose.result() for pose in poses]

    annotate(outputs, find_poses, "poses", config.frames, noun="pose")


if __name__ == "__main__":
    main()
