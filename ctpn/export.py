"""Export to MindIR or ONNX: float32 RGB images in 0..255 to the logits and deltas of each anchor."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

import dataclasses

from mszoo.toolkit.device import use_device
from mszoo.toolkit.export import Interface, example_images, export_network
from mszoo.toolkit.options import Argv, entry_point, parse

from .src.config import ExportConfig
from .src.predictor import shipped_weights
from .src.weights import load_network

INTERFACE = Interface(
    "For each anchor of each 16x16 cell: the logits of background and text, and the deltas of x, y, width and height",
    axes=("batch", "rows", "columns", "anchors", "values"),
    sizes=((96, 128), (144, 80)),
    inputs="float32 RGB in 0..255, as (batch, 3, height, width); height and width must be multiples of 16",
)


@entry_point
def main(argv: Argv) -> None:
    config = parse(ExportConfig, argv)
    use_device(config)
    network, decoding = load_network(config.ckpt_path or shipped_weights())
    settings = dataclasses.asdict(network.architecture) | dataclasses.asdict(decoding)
    example = {"images": example_images(config.batch_size or 1, config.image_size or (576, 960))}
    export_network(network, example, config, settings, __file__, INTERFACE)


if __name__ == "__main__":
    main()
