"""The JSON header of our checkpoints and ONNX files: which model wrote it, and how to build its network again."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from mszoo.common.errors import UserError
from mszoo.common.log import warn_once

from ..upgrade import upgrade

T = TypeVar("T")
Header = Mapping[str, Any]

HEADER = "mszoo"  # the name of its entry in a file
ZOO = Path(__file__).resolve().parents[2]


class WrongModel(UserError):
    """A checkpoint or an export that another model wrote."""


def wrong_model(header: Header, source: object) -> WrongModel:
    """Return the error for the file `source`, whose header is another model's."""
    if "model" not in header:
        return WrongModel(f"{source} is a checkpoint of another model; give weights of this model")
    return WrongModel(
        f"{source} belongs to the model {header['model']}; give weights of this model, or use that model's scripts"
    )


def check_writer(header: Header, cls: type[Any], path: Path) -> None:
    """Warn if weights fit the model that defines `cls`, but a model of another name wrote them.

    It is no error, because the other model may be an unchanged copy, or this model under an earlier name.
    """
    reader = model_folder(inspect.getfile(cls)).name
    writer = header.get("model", reader)
    is_shipped = path.with_name("zoo_catalog.yaml").is_file()  # a copy may use its original's shipped weights
    if writer != reader and not is_shipped:
        warn_once(f"{path} comes from the model '{writer}', but you are running '{reader}'; check that they match")


def model_folder(source_file: str) -> Path:
    """Return the model directory that contains a script or a file of src/. The directory's name is the model's name."""
    folder = Path(source_file).resolve().parent
    return folder.parent if folder.name == "src" else folder


def read_settings(header: Header, cls: type[T], source: object) -> T:
    """Return the header's network settings as the model's own dataclass."""
    try:
        settings = upgrade(header["network"], cls)
        if settings:
            return cls(**{name: tuple(value) if isinstance(value, list) else value for name, value in settings.items()})
    except (KeyError, TypeError, AttributeError):
        pass
    raise wrong_model(header, source)
