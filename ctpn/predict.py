"""Find the text in pictures. Each gives a picture with the outlines drawn, and a JSON file."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

import dataclasses

from mszoo.common.device import use_device
from mszoo.common.flags import parse
from mszoo.common.images import plan_outputs
from mszoo.common.program import Argv, program
from mszoo.common.text.detection import write_predictions

from .src.config import PredictConfig
from .src.detect import Detector
from .src.weights import load_network


def predict(config: PredictConfig) -> None:
    use_device(config)
    outputs = plan_outputs(config.inputs, config.output, ".png")
    network, decoding = load_network(config.ckpt_path)
    write_predictions(Detector(network, dataclasses.replace(decoding, **config.changes())), outputs)


@program
def main(argv: Argv) -> None:
    predict(parse(PredictConfig, argv))


if __name__ == "__main__":
    main()
