"""Export to MindIR or ONNX: two float32 RGB frames in 0..255, (batch, 3, height, width), to their flow."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

import dataclasses

import numpy as np

from mszoo.toolkit.demo import photo
from mszoo.toolkit.device import use_device
from mszoo.toolkit.export import Interface, export_network
from mszoo.toolkit.options import Argv, entry_point, parse

from .src.config import ExportConfig
from .src.estimate import Estimator
from .src.network import FinalFlow
from .src.onnx_forms import FORMS
from .src.weights import load_network, shipped_weights

INTERFACE = Interface(
    "The pixels that image1 moves right and down",
    axes=("batch", "directions", "height", "width"),
    sizes=((64, 96), (104, 72)),
    forms=FORMS,
)


def export(config: ExportConfig) -> None:
    use_device(config)
    network = load_network(config.ckpt_path or shipped_weights(), config)
    height, width = config.image_size or (368, 496)
    Estimator(network).check_size((height, width), "--image_size", advice="make it smaller")
    # A real motion to check the file with: on noise, the iterations amplify rounding errors.
    scene = np.pad(photo("astronaut.png"), ((0, height), (0, width), (0, 0)), "reflect").transpose(2, 0, 1)
    example = {
        name: scene[None, :, shift : shift + height, shift : shift + width].astype(np.float32, order="C")
        for name, shift in (("image1", 0), ("image2", 5))
    }
    iters = config.iters or network.architecture.iters
    settings = dataclasses.asdict(network.architecture) | {"iters": iters}
    export_network(FinalFlow(network, iters), example, config, settings, __file__, INTERFACE)


@entry_point
def main(argv: Argv) -> None:
    export(parse(ExportConfig, argv))


if __name__ == "__main__":
    main()
