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
    FORMATS: ClassVar[tuple[str, ...]] = ("MINDIR", "ONNX")

    ckpt_path: Path
    """The weights to export."""
    file_name: str = "model"  # a Path would lose the final slash of a new folder
    """The file to write, or a folder. A suffix, such as .onnx, chooses the format."""
    file_format: Literal["MINDIR", "ONNX"] | None = None
    """The format, if --file_name has no suffix. Default: MINDIR."""

    def chosen_format(self) -> str:
        """Return the format that the suffix of --file_name or --file_format asks for."""
        suffix = self._suffix_format()
        if suffix is None:
            return self.file_format or "MINDIR"
        if self.file_format not in (None, suffix):
            raise UserError(f"--file_name {self.file_name} contradicts --file_format {self.file_format}; give only one")
        if suffix not in self.FORMATS:
            offered = " or ".join(f".{name.lower()}" for name in self.FORMATS)
            raise UserError(f"--file_name {self.file_name} names a format that is not offered; end it in {offered}")
        return suffix

    def leaves_size_open(self) -> bool:
        """Tell whether the file is to take any batch and image size. A model's own options may fix them."""
        is_fixed = any(getattr(self, name, None) for name in ("image_size", "batch_size"))
        return self.chosen_format() == "ONNX" and not is_fixed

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
