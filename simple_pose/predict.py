"""Find the joints of people in pictures. Each gives a picture with the skeletons drawn, and COCO JSON."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from pathlib import Path

import numpy as np

from mszoo.common.datasets.outputs import finish_good_files
from mszoo.common.inference.courier import Courier
from mszoo.common.inference.loading import load_keywords
from mszoo.common.inference.media import Annotated, annotate
from mszoo.common.scripts.entry_point import Argv, entry_point
from mszoo.common.scripts.flags import parse

from .src.boxes import persons_in
from .src.config import LoadOptions, PredictConfig
from .src.predictor import load


def predict(config: PredictConfig) -> None:
    outputs = config.plan(reads=[config.boxes])
    finder = load(config.ckpt_path, **load_keywords(config, LoadOptions))
    persons = persons_in(list(outputs), config.boxes, config.box, finder.skeleton.category_id)

    def write(source: Path) -> None:
        def look(image: np.ndarray) -> Annotated:
            poses = finder.estimator.without_repeats(finder.find(image, persons[source]))
            return finder.draw(image, poses), [pose.result() for pose in poses]

        annotate(source, outputs[source], look, "poses", config.frames, None, courier)

    with Courier(outputs) as courier:
        finish_good_files(write, outputs)


@entry_point
def main(argv: Argv) -> None:
    predict(parse(PredictConfig, argv))


if __name__ == "__main__":
    main()
