"""Find the people in pictures. Each gives a picture with the boxes drawn, and a JSON file; boxes.json has all."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from pathlib import Path

import numpy as np

from mszoo.common.datasets.outputs import finish_good_files, refuse_foreign_files
from mszoo.common.datasets.video import is_video
from mszoo.common.errors import UserError
from mszoo.common.files import write_json
from mszoo.common.inference.courier import Courier
from mszoo.common.inference.loading import load_keywords
from mszoo.common.inference.media import Annotated, annotate
from mszoo.common.scripts.entry_point import Argv, entry_point
from mszoo.common.scripts.flags import parse

from .src.config import LoadOptions, PredictConfig
from .src.drawing import draw_boxes
from .src.predictor import load


def predict(config: PredictConfig) -> None:
    outputs = config.plan()
    summary = config.output / "boxes.json"
    records: list[object] = []
    if summary.with_suffix(".png") in outputs.values():
        raise UserError(f"{summary} is for the boxes of all pictures; rename the picture that is called boxes")
    refuse_foreign_files([summary], outputs)
    find = load(config.ckpt_path, **load_keywords(config, LoadOptions))

    def write(source: Path) -> None:
        def look(image: np.ndarray) -> Annotated:
            people = find(image)
            drawn = draw_boxes(image, np.array([person.box for person in people]))
            return drawn, [person.record(source) for person in people]

        records.extend(annotate(source, outputs[source], look, "boxes", config.frames, find.why_none, courier))

    try:
        with Courier(outputs) as courier:
            finish_good_files(write, outputs)
    except UserError:
        if records:  # a bad picture must not cost the others their boxes
            write_json(summary, records)
        raise
    if not all(map(is_video, outputs)):
        write_json(summary, records)


@entry_point
def main(argv: Argv) -> None:
    predict(parse(PredictConfig, argv))


if __name__ == "__main__":
    main()
