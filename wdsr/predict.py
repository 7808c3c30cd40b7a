"""Upscale pictures, or folders of them, to PNG."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from mszoo.common.device import use_device
from mszoo.common.flags import parse
from mszoo.common.images import image_size, plan_outputs, read_picture, write_png
from mszoo.common.log import log
from mszoo.common.program import Argv, program

from .src.config import PredictConfig
from .src.upscale import Upscaler
from .src.weights import load_network, shipped_weights


def predict(config: PredictConfig) -> None:
    use_device(config)
    targets = plan_outputs(config.inputs, config.output, ".png")
    for source in targets:  # find a bad file now, not after an hour
        image_size(source)
    upscaler = Upscaler(load_network(config.ckpt_path or shipped_weights(config.scale or 2), config), config.tile)
    for source, target in targets.items():
        result = upscaler.picture(read_picture(source))
        write_png(target, result)
        log.info("%s -> %s (%d x %d)", source, target, result.width, result.height)


@program
def main(argv: Argv) -> None:
    predict(parse(PredictConfig, argv))


if __name__ == "__main__":
    main()
