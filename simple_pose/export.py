"""Export to MindIR or ONNX: float32 RGB crops in 0..255, (batch, 3, height, width), to their heatmaps."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from dataclasses import asdict

from mszoo.toolkit.device import use_device
from mszoo.toolkit.export import Interface, example_images, export_network
from mszoo.toolkit.options import Argv, entry_point, parse

from .src.config import ExportConfig
from .src.predictor import shipped_weights
from .src.weights import load_network

INTERFACE = Interface(
    "A heatmap for each joint of the skeleton, at a quarter of the crop's size",
    axes=("batch", "joints", "rows", "columns"),
    sizes=((128, 96), (64, 160)),
    inputs="float32 RGB in 0..255, as (batch, 3, height, width); height and width must be multiples of 32",
)


@entry_point
def main(argv: Argv) -> None:
    config = parse(ExportConfig, argv)
    use_device(config)
    path = config.ckpt_path or shipped_weights()
    network, weights = load_network(path, image_size=config.image_size, strided_conv=config.strided_conv)
    example = {"images": example_images(config.batch_size or 1, weights.architecture.image_size)}
    export_network(network, example, config, asdict(weights.architecture), __file__, INTERFACE)


if __name__ == "__main__":
    main()
