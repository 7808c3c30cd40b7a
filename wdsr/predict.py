"""Upscale images to PNG, and videos to MP4."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from collections.abc import Callable
from pathlib import Path

from PIL import Image

from mszoo.common.log import log
from mszoo.toolkit.images import read_video, write_png
from mszoo.toolkit.options import Argv, entry_point, parse
from mszoo.toolkit.predict import FrameResult, load_keywords, process_files, write_video

from .src.config import LoadOptions, PredictConfig
from .src.predictor import load


def predict(config: PredictConfig) -> None:
    targets = config.plan(with_json=False)
    upscaler = load(config.ckpt_path, **load_keywords(config, LoadOptions))

    def upscale_image(source: Path, image: Image.Image) -> Callable[[], None]:
        result = upscaler.picture(image)  # unlike an array, a Pillow image keeps its colour profile

        def write() -> None:
            write_png(targets[source], result)
            log.info("%s -> %s (%d x %d)", source, targets[source], result.width, result.height)

        return write

    def upscale_video(source: Path) -> None:
        upscale = upscaler.for_jpeg or upscaler  # a video's frames are compressed too
        results = (FrameResult(frame, upscale(frame.image)) for frame in read_video(source, config.frames))
        write_video(source, targets[source], results, config.frames)

    process_files(targets, upscale_image, upscale_video)


@entry_point
def main(argv: Argv) -> None:
    predict(parse(PredictConfig, argv))


if __name__ == "__main__":
    main()
