"""Export to MindIR or ONNX. The file takes float32 RGB in 0..255, as (batch, 3, height, width), and gives logits."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from dataclasses import asdict

from mszoo.toolkit.device import use_device
from mszoo.toolkit.export import Interface, example_images, export_network
from mszoo.toolkit.options import Argv, entry_point, parse

from .src.config import ExportConfig
from .src.weights import load_network

INTERFACE = Interface("A logit for each class", axes=("batch", "classes"), sizes=((64, 64), (45, 70)))


@entry_point
def main(argv: Argv) -> None:
    config = parse(ExportConfig, argv)
    use_device(config)
    network = load_network(config.ckpt_path)
    side = config.image_size or network.architecture.image_size
    example = {"images": example_images(config.batch_size or 1, (side, side))}
    export_network(network, example, config, asdict(network.architecture) | {"image_size": side}, __file__, INTERFACE)


if __name__ == "__main__":
    main()
