"""The JSON header of our checkpoints and ONNX files: which model wrote it, and how to build its network again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from mszoo.common.errors import UserError

from ..upgrade import upgrade

T = TypeVar("T")
Header = Mapping[str, Any]
HEADER = "mszoo"  # the name of its entry in a file
ZOO = Path(__file__).resolve().parents[2]


def model_folder(source_file: str) -> Path:
    """Return the directory of the model that a script, or a file of its src/, belongs to. Its name is the model's."""
    folder = Path(source_file).resolve().parent
    return folder.parent if folder.name == "src" else folder


def read_settings(header: Header, cls: type[T], source: object) -> T:
    """Return the header's network settings as the model's own dataclass."""
    settings = header.get("network")
    try:
        if settings:
            return cls(**{k: tuple(v) if isinstance(v, list) else v for k, v in upgrade(settings, cls).items()})
    except (TypeError, AttributeError):
        pass
    raise wrong_model(header, source)


def wrong_model(header: Header, source: object) -> UserError:
    if "model" not in header:
        return UserError(f"{source} is a checkpoint of another model")
    return UserError(f"{source} belongs to the model {header['model']}, and does not fit this one")
