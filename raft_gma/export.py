"""Export to MindIR or ONNX: two float32 RGB frames in 0..255, (1, 3, height, width), to their flow."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

import numpy as np

from mszoo.common.demo import photo
from mszoo.common.device import use_device
from mszoo.common.export import export_network
from mszoo.common.flags import parse
from mszoo.common.program import Argv, program

from .src.config import ExportConfig
from .src.estimate import Estimator
from .src.network import FinalFlow
from .src.weights import load_network


def export(config: ExportConfig) -> None:
    use_device(config)
    network = load_network(config.ckpt_path, config)
    Estimator(network).check_size(config.image_size, "--image_size", advice="make it smaller")
    # A real motion to check the file with: on noise, the iterations amplify rounding errors.
    height, width = config.image_size
    scene = np.pad(photo("astronaut.png"), ((0, height), (0, width), (0, 0)), "reflect").transpose(2, 0, 1)
    example = {
        name: scene[None, :, shift : shift + height, shift : shift + width].astype(np.float32, order="C")
        for name, shift in (("image1", 0), ("image2", 5))
    }
    export_network(FinalFlow(network, config.iters or network.architecture.iters), example, config)


@program
def main(argv: Argv) -> None:
    export(parse(ExportConfig, argv))


if __name__ == "__main__":
    main()
