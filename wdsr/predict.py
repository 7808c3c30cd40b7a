"""Upscale pictures, or folders of them, to PNG, and videos to MP4."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from pathlib import Path

from PIL import Image

from mszoo.common.datasets.images import read_picture, write_png
from mszoo.common.datasets.outputs import finish_good_files
from mszoo.common.datasets.video import is_video
from mszoo.common.inference.courier import Courier
from mszoo.common.inference.loading import load_keywords
from mszoo.common.inference.media import convert_video
from mszoo.common.log import log
from mszoo.common.scripts.entry_point import Argv, entry_point
from mszoo.common.scripts.flags import parse

from .src.config import LoadOptions, PredictConfig
from .src.predictor import load


def predict(config: PredictConfig) -> None:
    targets = config.plan(with_json=False)
    upscaler = load(config.ckpt_path, **load_keywords(config, LoadOptions))

    def upscale_file(source: Path) -> None:
        if is_video(source):
            upscale = upscaler.for_jpeg or upscaler  # a video's frames are compressed too
            convert_video(source, targets[source], lambda frame: upscale(frame.image), config.frames)
        else:  # unlike an array, an image keeps its colour profile
            courier.write(write, source, upscaler.picture(courier.read(source)))

    def write(source: Path, result: Image.Image) -> None:
        write_png(targets[source], result)
        log.info("%s -> %s (%d x %d)", source, targets[source], result.width, result.height)

    with Courier(targets, read_picture) as courier:
        finish_good_files(upscale_file, targets)


@entry_point
def main(argv: Argv) -> None:
    predict(parse(PredictConfig, argv))


if __name__ == "__main__":
    main()
