"""Detect objects in images or videos. Write an annotated copy and JSON for each, and all boxes to boxes.json."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()


import numpy as np

from mszoo.common.files import write_json
from mszoo.common.log import log
from mszoo.toolkit.options import Argv, entry_point, parse
from mszoo.toolkit.predict import Annotated, Source, annotate, refuse_foreign_files

from .src.config import PredictConfig
from .src.predictor import load_with


@entry_point
def main(argv: Argv) -> None:
    config = parse(PredictConfig, argv)
    summary = config.output / "boxes.json"
    outputs = config.plan(reserved=[summary.stem])
    refuse_foreign_files([summary], [source.path for source in outputs])
    find = load_with(config)
    boxes_of_images: list[list[dict[str, object]]] = []

    def find_boxes(source: Source, image: np.ndarray) -> Annotated:
        detections = find(image)
        records = [each.record(str(source)) for each in detections]
        if not source.is_video:
            boxes_of_images.append(records)
        return find.draw(image, detections), records

    try:
        annotate(outputs, find_boxes, "boxes", config.frames, find.why_none)
    finally:  # a bad file or Ctrl-C must not cost the finished images their boxes
        if boxes_of_images:
            write_json(summary, [record for records in boxes_of_images for record in records])
            log.info("%s has the boxes of all images", summary)


if __name__ == "__main__":
    main()
