"""Read crops that each show one word or line, and print `image<TAB>text` for each. For pages, use `mszoo read`."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from dataclasses import asdict

from PIL import Image

from mszoo.common.log import printable
from mszoo.common.progress import print_line
from mszoo.toolkit.images import as_rgb
from mszoo.toolkit.options import Argv, entry_point, parse
from mszoo.toolkit.predict import Result, Source, predict_files

from .src.config import PredictConfig
from .src.drawing import with_text
from .src.predictor import Predictor, open_network


@entry_point
def main(argv: Argv) -> None:
    config = parse(PredictConfig, argv)
    outputs = config.plan()
    predictor = Predictor(open_network(config))

    def predict(source: Source, image: Image.Image) -> Result:
        reading = predictor(image)
        if not source.is_video:
            print_line(f"{printable(source)}\t{printable(reading.text)}")
        return Result(with_text(as_rgb(image), reading.text), [asdict(reading)], video_key="lines")

    predict_files(outputs, predict, config.frames)


if __name__ == "__main__":
    main()
