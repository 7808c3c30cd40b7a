"""Estimate the flow between two frames, or through a folder of frames or a video."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

import itertools

from mszoo.common.device import use_device
from mszoo.common.errors import UserError
from mszoo.common.flags import parse
from mszoo.common.images import write_png
from mszoo.common.log import log
from mszoo.common.program import Argv, program

from .src.colours import flow_picture
from .src.config import PredictConfig
from .src.estimate import Estimator
from .src.flow_files import write_flow
from .src.frames import find_clips
from .src.weights import load_network


def predict(config: PredictConfig) -> None:
    use_device(config)
    clips = find_clips(config.inputs, config.output)
    estimator = Estimator(load_network(config.ckpt_path, config), config.iters, config.max_memory, config.max_side)
    for clip in clips:
        start = None
        for first, second in itertools.pairwise(clip):  # two frames in memory, however long the clip
            if first.image.shape != second.image.shape:
                raise UserError(f"{first.source} and {second.source} differ in size")
            estimator.check_size(first.image.shape, first.source)
            flow, next_start = estimator(first.image, second.image, start=start)
            start = next_start() if config.warm_start else None
            write_png(first.result, flow_picture(flow, config.max_flow))
            write_flow(first.result.with_suffix(".flo"), flow)
            log.info("%s -> %s and .flo", first.source, first.result)


@program
def main(argv: Argv) -> None:
    predict(parse(PredictConfig, argv))


if __name__ == "__main__":
    main()
