"""The options of every export.py."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from mszoo.common.errors import UserError

from .device import DeviceOptions

# Suffixes that name a format. Any other, such as the .v1 of sr.v1, is part of the name.
_FORMAT_SUFFIXES = ("MINDIR", "ONNX", "SAFETENSORS", "AIR", "OM", "MS", "CKPT", "PT", "PTH")


@dataclass(frozen=True, kw_only=True)
class ExportOptions(DeviceOptions):
    """The options of every export.py."""

    FORMATS: ClassVar[tuple[str, ...]] = ("MINDIR", "ONNX")

    device_target: Literal["auto", "CPU", "GPU", "Ascend"] = "auto"
    """Has no effect on the file. The export always runs on the CPU."""
    ckpt_path: Path | None = None
    """The weights to export. Default: the model's shipped weights."""
    file_name: str = "model"  # a Path would lose the final slash of a new folder
    """The file to write, such as NAME.onnx or NAME.mindir. Without a suffix, --file_format chooses one."""
    file_format: Literal["MINDIR", "ONNX"] | None = None
    """The format, if --file_name has no suffix. Default: MINDIR."""
    image_size: tuple[int, int] | None = None
    """A fixed input height and width. Default: dynamic for ONNX, and the model's usual size for MindIR."""
    batch_size: int | None = None
    """A fixed batch size. This also makes the image size fixed. Default: dynamic for ONNX, and 1 for MindIR."""

    def __post_init__(self) -> None:
        self.require_at_least(1, "batch_size", "image_size")
        self.chosen_format()

    def chosen_format(self) -> str:
        """Return the format that the suffix of --file_name or --file_format asks for."""
        suffix = self._suffix_format()
        if suffix is None:
            return self.file_format or "MINDIR"
        if self.file_format not in (None, suffix):
            raise UserError(f"--file_name {self.file_name} contradicts --file_format {self.file_format}; give only one")
        if suffix not in self.FORMATS:
            offered = " or ".join(f".{name.lower()}" for name in self.FORMATS)
            raise UserError(f"--file_name {self.file_name} has the suffix of an unsupported format; use {offered}")
        return suffix

    def leaves_size_open(self) -> bool:
        """Tell whether the exported file has a dynamic batch size and image size."""
        return self.chosen_format() == "ONNX" and not (self.image_size or self.batch_size)

    def path(self) -> Path:
        """Return the file to write."""
        given, suffix = os.path.expanduser(self.file_name), "." + self.chosen_format().lower()  # noqa: PTH111
        if self._suffix_format():
            return Path(given)
        if given.endswith("/") or Path(given).is_dir():
            return Path(given, ExportOptions.file_name + suffix)
        return Path(given + suffix)

    def _suffix_format(self) -> str | None:
        _, dot, suffix = str(self.file_name).upper().rpartition(".")
        return suffix if dot and suffix in _FORMAT_SUFFIXES else None
