"""Classify images or videos. For each, write a copy that shows its class, and the top 5 classes as JSON."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from dataclasses import asdict

from PIL import Image

from mszoo.common.log import log
from mszoo.toolkit.images import as_rgb, with_caption
from mszoo.toolkit.options import Argv, entry_point, parse
from mszoo.toolkit.predict import Result, Source, predict_files

from .src.config import PredictConfig
from .src.predictor import Predictor, open_network


@entry_point
def main(argv: Argv) -> None:
    config = parse(PredictConfig, argv)
    outputs = config.plan()
    predictor = Predictor(open_network(config))

    def predict(source: Source, image: Image.Image) -> Result:
        best = predictor(image)[:5]
        caption = f"{best[0].label} ({best[0].score:.2f})"
        if not source.is_video:
            log.info("%s: %s", source, caption)
        number = predictor.network.architecture.classes.index(best[0].label)
        drawn = with_caption(as_rgb(image), caption, fallback=f"#{number}")
        return Result(drawn, [asdict(each) for each in best], video_key="classes")

    predict_files(outputs, predict, config.frames)


if __name__ == "__main__":
    main()
