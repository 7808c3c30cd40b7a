"""Running a network on NumPy arrays, whether it is MindSpore's or an ONNX file that export.py wrote."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import cv2
import numpy as np

from ..checkpoints.header import HEADER, Header, warn_unless_own
from ..errors import UserError, first_line
from ..native.build import count_cores
from ..options import DeviceOptions

__all__ = ["Exported", "fixed_size", "infer"]

Settings = TypeVar("Settings")


class Exported(Generic[Settings]):
    """An ONNX file on onnxruntime's CPU provider. `size` is its one height and width, or None if it takes any."""

    def __init__(self, path: Path, read_settings: Callable[[Header], Settings], model: Path) -> None:
        """Open the file. `read_settings` finds the architecture in its header; `model` is the model's directory."""
        import onnxruntime

        if not path.is_file():
            raise UserError(f"{path} does not exist; name a file of weights")
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = count_cores()  # by itself it counts the host's cores, and not a container's
        try:
            self.session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
            header = json.loads(self.session.get_modelmeta().custom_metadata_map.get(HEADER, "{}"))
        except Exception as error:  # onnxruntime's errors share no base class
            raise UserError(f"{path} cannot be read as ONNX ({first_line(error)})") from None
        if not header:
            raise UserError(f"{path} does not say how its pictures are prepared; export it again with export.py")
        self.path, self.architecture = path, read_settings(header)
        warn_unless_own(header, model, path)
        self.inputs = [each.name for each in self.session.get_inputs()]
        batch, _, height, width = self.session.get_inputs()[0].shape  # an open axis has a name instead of a length
        self.batch_size: int | None = batch if isinstance(batch, int) else None
        self.size: tuple[int, int] | None = (height, width) if isinstance(height, int) else None

    def __call__(self, *batches: np.ndarray) -> np.ndarray:
        """Run the network on any number of pictures. A batch of a fixed size is filled up with blank ones."""
        if self.batch_size is None:
            return self._run(batches)
        count, outputs = len(batches[0]), []
        padding = ((0, -count % self.batch_size), (0, 0), (0, 0), (0, 0))
        padded = [np.pad(batch, padding) for batch in batches]
        for start in range(0, count, self.batch_size):
            outputs.append(self._run([batch[start : start + self.batch_size] for batch in padded]))
        return np.concatenate(outputs)[:count]

    def _run(self, batches: Sequence[np.ndarray]) -> np.ndarray:
        inputs = (np.ascontiguousarray(batch, np.float32) for batch in batches)
        return self.session.run(None, dict(zip(self.inputs, inputs, strict=True)))[0]

    def fit(self, image: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
        """Shrink a picture if it is too large, and pad it right and below. Also returns its size without padding."""
        if self.size is None:
            return image, (image.shape[0], image.shape[1])
        shrink = min(1, *np.divide(self.size, image.shape[:2]))
        height, width = (max(round(side * shrink), 1) for side in image.shape[:2])
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        return np.pad(image, ((0, self.size[0] - height), (0, self.size[1] - width), (0, 0)), "edge"), (height, width)

    def refuse_options(self, options: DeviceOptions, names: Sequence[str] = ()) -> None:
        """Refuse the named options and those of the device, unless they are left as they are by default."""
        for name in [*names, "kernels", "device_id", *["device_target"] * (options.device_target != "CPU")]:
            if getattr(options, name) != getattr(type(options), name):
                raise UserError(f"--{name} has no effect with {self.path}, which runs on the CPU as it was exported")


def fixed_size(network: object) -> tuple[int, int] | None:
    """Return the height and width that a network is bound to, as only an exported one can be."""
    return network.size if isinstance(network, Exported) else None


def infer(network: Callable[..., Any], *batches: np.ndarray) -> np.ndarray:
    """Call a network, or a method of one, on batches of shape (pictures, channels, height, width)."""
    if isinstance(network, Exported):
        return network(*batches)
    from mindspore import Tensor

    return network(*(Tensor(np.ascontiguousarray(batch)) for batch in batches)).asnumpy().astype(np.float32, copy=False)
