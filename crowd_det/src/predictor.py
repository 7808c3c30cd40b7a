"""`load`: from weights to a function that finds people."""

from dataclasses import dataclass

from mszoo.toolkit.images import ImageLike, as_rgb
from mszoo.toolkit.predict import Exported, WeightsPath, building_on, is_exported, read_load_options

from .architecture import Settings
from .boxes import area
from .config import LoadOptions
from .detect import Detector


@dataclass(frozen=True)
class Person:
    box: tuple[float, float, float, float]  # left, top, right, bottom
    score: float

    def record(self, file_name: str) -> dict[str, object]:
        """Return a COCO result, whose `bbox` is x, y, width and height."""
        left, top, right, bottom = self.box
        return {"file_name": file_name, "bbox": [left, top, right - left, bottom - top], "score": self.score}


@dataclass(frozen=True)
class PersonFinder:
    detector: Detector
    min_score: float

    def __call__(self, image: ImageLike) -> list[Person]:
        """Find the people in a uint8 RGB array, a Pillow image or a file. Boxes are clipped to it, and best first."""
        image = as_rgb(image)
        found = self.detector(image, self.min_score).clip(0, [*image.shape[1::-1] * 2, 1])
        return [Person(tuple(row[:4]), row[4]) for row in found[area(found) > 0].tolist()]

    def why_none(self, image: ImageLike) -> str:
        """Say how near an image without people came to having one."""
        best = self.detector.predictions(as_rgb(image))[..., 4].max()
        return f"the best candidate scores {best:.3f}, under --min_score {self.min_score:g}"


def load(weights: WeightsPath = None, **options: object) -> PersonFinder:
    """Return a function from an image to its people, each with a `box` and a `score`.

    `weights` is what --ckpt_path takes; without it the shipped ones are used. `options` are predict.py's.
    """
    return load_with(read_load_options(LoadOptions, weights, options))


def load_with(config: LoadOptions) -> PersonFinder:
    """Do what `load` does, with options that a script has read already."""
    if (path := config.ckpt_path) and is_exported(path):
        network = Exported(path, Settings)
        network.refuse_options(config)
        settings = network.architecture
    else:
        with building_on(config):
            from .weights import load_network, shipped_weights  # an ONNX file needs no MindSpore

            network, settings = load_network(path or shipped_weights())
    test_size = settings.test_size if config.test_size is None else config.test_size
    min_score = settings.min_score if config.min_score is None else config.min_score
    return PersonFinder(Detector(network, test_size), min_score)
