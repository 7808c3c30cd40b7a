"""The options of every export.py."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..options import DeviceOptions


@dataclass(frozen=True, kw_only=True)
class ExportOptions(DeviceOptions):
    ckpt_path: Path
    """The weights to export."""
    file_name: Path = Path("model")
    """The file to write. The format's extension is added if it is missing."""
    file_format: Literal["MINDIR", "ONNX"] = "MINDIR"
    """The file is loaded again and compared with the network before it is kept."""

    def leaves_size_open(self) -> bool:
        """Tell whether the file is to take any batch and picture size. A model's own options may fix them."""
        return self.file_format == "ONNX" and not any(getattr(self, n, None) for n in ("image_size", "batch_size"))

    def path(self) -> Path:
        named = self.file_name / ExportOptions.file_name if self.file_name.is_dir() else self.file_name
        suffix = "." + self.file_format.lower()
        return named.with_name(named.name.removesuffix(suffix) + suffix)
