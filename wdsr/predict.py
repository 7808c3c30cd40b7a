"""Upscale images to PNG, and videos to MP4."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from PIL import Image

from mszoo.common.log import log
from mszoo.toolkit.options import Argv, entry_point, parse
from mszoo.toolkit.predict import Result, Source, predict_files

from .src.config import PredictConfig
from .src.predictor import load_with
from .src.upscale import SHARP_QUALITY


@entry_point
def main(argv: Argv) -> None:
    config = parse(PredictConfig, argv)
    outputs = config.plan(with_json=False)
    upscaler = load_with(config)

    def upscale(source: Source, image: Image.Image) -> Result:
        if source.is_video and upscaler.for_jpeg:  # a video's frames are compressed, as JPEGs are
            return Result(upscaler.for_jpeg.upscale_image(image))
        if upscaler.for_jpeg:
            if upscaler.takes_jpeg_weights(image):
                log.info("%s has a JPEG quality under %d, so the weights for JPEGs are used", source, SHARP_QUALITY)
            else:
                log.info("%s is upscaled with the weights for clean images", source)
        return Result(upscaler.upscale_image(image))

    predict_files(outputs, upscale, config.frames)


if __name__ == "__main__":
    main()
