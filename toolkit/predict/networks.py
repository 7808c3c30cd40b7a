"""Running a network on NumPy arrays, whether it is MindSpore's or an ONNX file that export.py wrote."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import cv2
import numpy as np

from mszoo.common.errors import DamagedFile, UserError, first_line

from ..onnx_runtime import open_session
from ..options.device import DeviceOptions
from ..sources.download import discarding_damaged_download
from ..sources.header import HEADER, check_writer, read_settings
from .lock import mindspore_lock

Settings = TypeVar("Settings")


def open_export(path: Path) -> tuple[Any, dict[str, Any]]:
    """Return the onnxruntime session and the header of an ONNX file that export.py wrote."""
    if not path.is_file():
        raise UserError(f"{path} does not exist; give the path of a weights file")
    with discarding_damaged_download(path):
        try:
            session = open_session(path)
            header = json.loads(session.get_modelmeta().custom_metadata_map.get(HEADER, "{}"))
        except Exception as error:  # onnxruntime's errors share no base class
            raise DamagedFile(f"{path} cannot be read as ONNX ({first_line(error)})") from None
        if not header:
            raise DamagedFile(
                f"{path} has no mszoo metadata, so its preprocessing is unknown; export it again with export.py"
            )
    return session, header


class Exported(Generic[Settings]):
    """An exported ONNX network that runs on the CPU with onnxruntime.

    `size` is its fixed input height and width, or None if they are dynamic.
    """

    def __init__(self, path: Path, cls: type[Settings]) -> None:
        """Open the file. `cls` is the model's dataclass of network settings."""
        self.session, header = open_export(path)
        self.path, self.architecture = path, read_settings(header, cls, path)
        check_writer(header, cls, path)
        self.inputs = [each.name for each in self.session.get_inputs()]
        batch, _, height, width = self.session.get_inputs()[0].shape  # an open axis has a name instead of a length
        self.batch_size: int | None = batch if isinstance(batch, int) else None
        self.size: tuple[int, int] | None = (height, width) if isinstance(width, int) else None

    def __call__(self, *batches: np.ndarray) -> np.ndarray:
        """Run the network on any number of images. If the batch size is fixed, the last batch is padded with zeros."""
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
        """Fit an image to the fixed input size: downscale it if it is too large, then pad it at the right and the
        bottom.

        Returns the image, and its size before padding.
        """
        if self.size is None:
            return image, (image.shape[0], image.shape[1])
        shrink = min(1, *np.divide(self.size, image.shape[:2]))
        height, width = (max(round(side * shrink), 1) for side in image.shape[:2])
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        return np.pad(image, ((0, self.size[0] - height), (0, self.size[1] - width), (0, 0)), "edge"), (height, width)

    def refuse_options(self, options: DeviceOptions, names: Sequence[str] = ()) -> None:
        """Raise UserError if a device option or one of `names` was given, because an ONNX file ignores them."""
        device = [] if options.device_target == "CPU" else ["device_target"]
        reasons = dict.fromkeys(names, "the export has fixed this setting; use the checkpoint or another export")
        reasons |= dict.fromkeys(["kernels", "device_id", *device], "onnxruntime runs it on the CPU; remove the option")
        for name, reason in reasons.items():
            if getattr(options, name) != getattr(type(options), name):
                raise UserError(f"--{name} has no effect with {self.path}, because {reason}")


def fixed_size(network: object) -> tuple[int, int] | None:
    """Return the input height and width of an exported network of fixed size, and None for any other network."""
    return network.size if isinstance(network, Exported) else None


def infer(network: Callable[..., Any], *batches: np.ndarray) -> np.ndarray:
    """Call a network, or a method of one, on batches of shape (images, channels, height, width)."""
    if isinstance(network, Exported):
        return network(*batches)
    return infer_all(lambda *tensors: [network(*tensors)], *batches)[0]


def infer_all(function: Callable[..., Any], *arguments: object) -> list[np.ndarray]:
    """Call a MindSpore function that returns several tensors, from any thread. Array arguments become tensors."""
    with mindspore_lock():
        from mindspore import Tensor

        from .any_size import call_at_any_size

        inputs = (Tensor(_as_input(each)) if isinstance(each, np.ndarray) else each for each in arguments)
        # Copies, so that no tensor outlives the lock.
        return [output.asnumpy().astype(np.float32) for output in call_at_any_size(function, *inputs)]


def _as_input(array: np.ndarray) -> np.ndarray:
    """Make an array contiguous, and uint8 images float32. NumPy converts them many times faster than MindSpore."""
    return np.ascontiguousarray(array, np.float32 if array.dtype == np.uint8 else None)
