"""Export to MindIR and ONNX. A file is saved only after it is loaded again and its output matches the network's."""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn
from mindspore.common.initializer import Zero

from mszoo.common.errors import ZooError, first_line
from mszoo.common.files import export_file
from mszoo.common.log import log, quiet
from mszoo.common.progress import status_line

from ..demo.photos import background, photo
from ..evaluation.checkpoint import split_record
from ..nn.layers import use_stock_kernels
from ..onnx_runtime import open_session
from ..options.export import ExportOptions
from ..sources.header import HEADER, Header, model_folder
from .onnx_forms import Forms, shared_forms, using_forms

Example = Mapping[str, np.ndarray]  # by the arguments of the network's `construct`
Run = Callable[[Example], np.ndarray]
TOLERANCE = 1e-4  # of the output's largest value
_COARSEST_STRIDE = 64


@dataclass(frozen=True)
class Interface:
    """The description of an ONNX file's inputs and output, and what the export needs for dynamic sizes."""

    meaning: str  # a description of the output
    axes: tuple[str, ...]  # the names of the output's axes
    sizes: tuple[tuple[int, int], ...] = ()
    """The image sizes at which a dynamic-size file is checked. If this is empty, every export has a fixed size."""
    forms: Forms = field(default_factory=dict)
    """Some layers cannot be exported with dynamic sizes. In this dictionary, each key is such a layer's class, and its
    value is a function that builds a replacement layer. Most models need none; see docs/deploy.md."""
    inputs: str = "float32 RGB in 0..255, as (batch, 3, height, width); the model itself normalises the values"
    has_fixed_height: bool = False  # if so, only the batch size and the width are dynamic
    fixed_forms: Forms = field(default_factory=dict)
    """The same kind of functions as in `forms`, for a fixed-size file. Their nodes must be valid in opset 11."""


def example_images(batch_size: int, size: tuple[int, int]) -> np.ndarray:
    """Return crops of a photograph, to check an export with: float32 RGB in 0..255, (batch, 3, height, width)."""
    rng, photos = np.random.default_rng(0), [photo("astronaut.png")]
    images = np.stack([background(photos, size, rng) for _ in range(batch_size)])
    return images.transpose(0, 3, 1, 2).astype(np.float32, order="C")


def export_network(
    network: nn.Cell,
    example: Example,
    options: ExportOptions,
    network_settings: Mapping[str, Any] | None = None,
    script: str | None = None,
    interface: Interface | None = None,
) -> Path:
    """Export `network` for inputs of the shape of `example`. `interface` and `options` may make the sizes dynamic.

    An ONNX file also stores `network_settings` and the model's name, which `load` needs. Pass export.py's `__file__` as
    `script`.
    """
    header: Header = {"model": model_folder(script).name, "network": network_settings} if script else {}
    if script and options.ckpt_path:  # so that eval.py does not score the export on its training images
        header = {**header, **split_record(options.ckpt_path)}
    path, examples = options.path(), [example]
    file_format = options.chosen_format()
    any_size = bool(interface and interface.sizes and options.leaves_size_open())
    if interface and any_size:
        examples = [_moving_example(example, example_images(*shape)) for shape in enumerate(interface.sizes, 1)]
    log.info("exporting to %s; a large network can take a few minutes", path)
    network.set_train(False)
    with status_line("running the network"):
        expected = [network(*map(Tensor, each.values())).asnumpy() for each in examples]
    use_stock_kernels(network)
    advice = (
        "; if the network's code depends on the input size, export it with a fixed --image_size" if any_size else ""
    )
    with tempfile.TemporaryDirectory() as scratch:
        plain = Path(scratch, f"model.{file_format.lower()}")  # MindSpore refuses a space, an = or Chinese in a path
        try:
            with quiet(), status_line(f"exporting to {file_format}, and checking the file"):
                if file_format == "ONNX":
                    run = _onnx(network, example, plain, header, interface, any_size)
                else:
                    run = _mindir(network, example, plain)
                actual = [run(each) for each in examples]
        except Exception as error:  # MindSpore and onnxruntime share no base class
            raise ZooError(
                f"{file_format} export failed, so nothing was written: {first_line(error)}{advice}"
            ) from None
        difference = max(_difference(*pair, advice) for pair in zip(actual, expected, strict=True))
        with export_file(path) as draft:  # only now, so that a killed export leaves nothing beside `path`
            shutil.copyfile(plain, draft)
    shapes = " and ".join(dict.fromkeys(str(array.shape) for each in examples for array in each.values()))
    takes = (
        f"dynamic batch and image sizes, and checked it with the input shapes {shapes}"
        if any_size
        else f"the fixed input shape {shapes}, and checked it"
    )
    log.info("wrote %s for %s", path, takes)
    if interface:
        log.info("its input is %s", interface.inputs)
    log.info(
        "its outputs match the network's: the relative difference is %.1e, and the limit is %.0e", difference, TOLERANCE
    )
    return path


def _moving_example(example: Example, images: np.ndarray) -> Example:
    """Fill each input with the images, shifted a little more than the previous input, so that flow is not zero."""
    return {
        name: np.roll(images[:, : array.shape[1]], 3 * index, axis=(2, 3))
        for index, (name, array) in enumerate(example.items())
    }


def _difference(actual: np.ndarray, expected: np.ndarray, advice: str) -> float:
    """Return the largest difference, relative to the largest expected value. Raise ZooError if it is too large."""
    largest = max(float(np.abs(expected).max()), sys.float_info.min)
    difference = float(np.abs(actual - expected).max()) / largest if actual.shape == expected.shape else np.inf
    if not difference <= TOLERANCE:
        raise ZooError(
            f"the exported network's output differs from the original's by {difference:.2g} times the largest value, "
            f"so nothing was written{advice}"
        )
    return difference


def _mindir(network: nn.Cell, example: Example, path: Path) -> Run:
    ms.export(network, *map(Tensor, example.values()), file_name=str(path), file_format="MINDIR")
    graph = nn.GraphCell(ms.load(str(path)))
    return lambda inputs: graph(*map(Tensor, inputs.values())).asnumpy()


def _onnx(
    network: nn.Cell, example: Example, path: Path, header: Header, interface: Interface | None, any_size: bool
) -> Run:
    import onnx

    from .onnx_graph import correct_graph, declare_functions, inline_functions, open_sizes, unused_primes
    from .onnx_portable import make_portable

    inputs = [Tensor(array) for array in example.values()]
    if interface and any_size:
        batch, rows, columns = primes = unused_primes(n for param in network.get_parameters() for n in param.shape)
        _, channels, height, _ = inputs[0].shape
        height = height if interface.has_fixed_height else rows * _COARSEST_STRIDE
        shape = (batch, channels, height, columns * _COARSEST_STRIDE)
        inputs = [Tensor(shape=shape, dtype=ms.float32, init=Zero()) for _ in example]
    own_forms = (interface.forms if any_size else interface.fixed_forms) if interface else {}
    with using_forms(network, {**shared_forms(any_size), **own_forms}) as exportable:
        ms.onnx.export(exportable, *inputs, file_name=str(path))
    model = onnx.load(path)
    correct_graph(model)
    functions = declare_functions(model)
    if interface and any_size:
        model = open_sizes(model, primes)
        for value in model.graph.input:
            _name_open_axes(value, ("batch", "channels", "height", "width"), primes)
        _name_open_axes(model.graph.output[0], interface.axes, primes)
    model = inline_functions(model, functions)
    make_portable(model)
    if interface:
        output = f"{interface.meaning}, as ({', '.join(interface.axes)})"
        header = {**header, "inputs": dict.fromkeys(example, interface.inputs), "outputs": {"output": output}}
    onnx.helper.set_model_props(model, {HEADER: json.dumps(header)})
    path.unlink()  # it is read-only
    onnx.save(model, path)
    session = open_session(path)
    return lambda inputs: session.run(None, dict(inputs))[0]


def _name_open_axes(value: Any, names: Sequence[str], primes: Sequence[int]) -> None:
    for axis, name in zip(value.type.tensor_type.shape.dim, names, strict=True):
        if any(axis.dim_value % prime == 0 for prime in primes):
            axis.dim_param = name
