"""Export to MindIR and ONNX. A file is kept only once it has been loaded again and agrees with the network."""

import functools
import json
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn

from ..datasets.demo import background, photo
from ..errors import ZooError, first_line
from ..files import result_file
from ..log import log, quiet
from ..networks.layers import use_stock_kernels
from ..options import ExportOptions
from .header import HEADER, Header, model_folder

__all__ = ["example_pictures", "export_network"]

TOLERANCE = 1e-4  # of the output's largest value


def example_pictures(batch_size: int, size: tuple[int, int]) -> np.ndarray:
    """Cut parts of a photograph to check an exported file with: float32 RGB in 0..255, (batch, 3, height, width)."""
    rng, photos = np.random.default_rng(0), [photo("astronaut.png")]
    pictures = np.stack([background(photos, size, rng) for _ in range(batch_size)])
    return pictures.transpose(0, 3, 1, 2).astype(np.float32, order="C")


def export_network(
    network: nn.Cell,
    example: Mapping[str, np.ndarray],
    options: ExportOptions,
    network_settings: Mapping[str, Any] | None = None,
    script: str | None = None,
) -> Path:
    """Write `network` for inputs shaped as `example`, whose keys are the arguments of its `construct`.

    An ONNX file records `network_settings` and the model of `script` (export.py's `__file__`), for `load`.
    """
    header = {"model": model_folder(script).name, "network": network_settings} if script else {}
    path = ExportOptions.path(options)
    network.set_train(False)
    expected = network(*map(Tensor, example.values())).asnumpy()
    use_stock_kernels(network)
    round_trip = functools.partial(_onnx, header=header) if options.file_format == "ONNX" else _mindir
    with result_file(path) as draft, tempfile.TemporaryDirectory() as scratch:
        plain = Path(
            scratch, "model" + path.suffix
        )  # MindSpore refuses a path with a space, an = or other scripts' letters
        try:
            with quiet():
                actual = round_trip(network, example, plain)
        except Exception as error:  # MindSpore and onnxruntime share no base class
            raise ZooError(
                f"{options.file_format} export failed, so nothing was written: {first_line(error)}"
            ) from None
        difference = np.abs(actual - expected).max() if actual.shape == expected.shape else np.inf
        if not difference <= TOLERANCE * np.abs(expected).max():
            raise ZooError(f"the exported network is off by {difference:.3g}, so nothing was written")
        shutil.copyfile(plain, draft)
    shapes = ", ".join(f"{name} {array.shape}" for name, array in example.items())
    log.info("wrote %s for %s; loaded again, it is within %.2g of the network", path, shapes, difference)
    return path


def _mindir(network: nn.Cell, example: Mapping[str, np.ndarray], path: Path) -> np.ndarray:
    inputs = [Tensor(array) for array in example.values()]
    ms.export(network, *inputs, file_name=str(path), file_format="MINDIR")
    return nn.GraphCell(ms.load(str(path)))(*inputs).asnumpy()


def _onnx(network: nn.Cell, example: Mapping[str, np.ndarray], path: Path, header: Header) -> np.ndarray:
    import onnx
    import onnxruntime

    inputs = [Tensor(array) for array in example.values()]
    ms.onnx.export(network, *inputs, file_name=str(path))
    model = onnx.load(path)
    for node in model.graph.node:
        for pads in [field.ints for field in node.attribute if node.op_type == "Conv" and field.name == "pads"]:
            if pads[0] == pads[1] and pads[2] == pads[3]:  # MindSpore's order; ONNX has top, left, bottom, right
                pads[1], pads[2] = pads[2], pads[1]
        if node.op_type == "ConvTranspose":  # MindSpore writes all four sizes, and the padding implies them
            for field in [field for field in node.attribute if field.name == "output_shape"]:
                node.attribute.remove(field)
    (output,) = model.graph.output  # named here: MindSpore's output_names breaks some graphs
    model.graph.node.append(onnx.helper.make_node("Identity", [output.name], ["output"]))
    output.name = "output"
    onnx.helper.set_model_props(model, {HEADER: json.dumps(header)})
    path.unlink()  # it is read-only
    onnx.save(model, path)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, dict(example))[0]
