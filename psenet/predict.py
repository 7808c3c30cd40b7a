"""Find the text in pictures. Each gives a picture with the outlines drawn, and a JSON file."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

import dataclasses

from mszoo.common.device import use_device
from mszoo.common.files import write_json
from mszoo.common.flags import parse
from mszoo.common.images import plan_outputs, read_rgb, write_png
from mszoo.common.log import log
from mszoo.common.program import Argv, program

from .src.config import PredictConfig
from .src.detect import Detector, draw
from .src.weights import load_network


def predict(config: PredictConfig) -> None:
    use_device(config)
    outputs = plan_outputs(config.inputs, config.output, ".png")
    network, decoding = load_network(config.ckpt_path)
    detector = Detector(network, dataclasses.replace(decoding, **config.changes()))
    for source, target in outputs.items():
        image = read_rgb(source)
        found = detector(image)
        write_png(target, draw(image, (each.points for each in found)))
        write_json(
            target.with_suffix(".json"), [{"points": each.points.tolist(), "score": each.score} for each in found]
        )
        log.info("%s -> %s and .json, with %d outlines", source, target, len(found))


@program
def main(argv: Argv) -> None:
    predict(parse(PredictConfig, argv))


if __name__ == "__main__":
    main()
