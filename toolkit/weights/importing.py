"""What every model's src/weights.py shares.

Reading a checkpoint of this zoo needs no model code. For third-party files, a model may have a src/importers.py:
- `import_weights(checkpoint, source)` returns `Weights` with the zoo's names, or None if the file is not a full
  network.
- `read_hdf5(path)` returns the `Weights` of an HDF5 file.
"""

import importlib
import importlib.util
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from mindspore import Tensor, nn
from mindspore.nn.utils import no_init_parameters

from mszoo.common.errors import DamagedFile, UserError
from mszoo.common.log import log

from ..nn.parameters import Arrays, check_fit, load_into, named_parameters
from ..sources.catalog import catalog_thresholds
from ..sources.download import discarding_damaged_download
from ..sources.header import Header, WrongModel, check_writer, read_settings, wrong_model
from .format import Checkpoint
from .readers import kind_of, read_weights

Settings = TypeVar("Settings")
Network = TypeVar("Network", bound=nn.Cell)


@dataclass(frozen=True)
class Weights(Generic[Settings]):
    """All tensors of a network under the zoo's names, and the settings that build the network."""

    arrays: Arrays
    architecture: Settings
    header: Header = field(default_factory=dict, kw_only=True)  # empty for third-party files
    guessed: tuple[str, ...] = field(default=(), kw_only=True)  # the settings that the file does not record

    def check_blocks(self, count: int, source: object) -> None:
        """Raise DamagedFile if the header declares more blocks than the file has tensors.

        Call it before building them.
        """
        if count > len(self.arrays):
            raise DamagedFile(
                f"{source} is damaged: its header declares {count:,} blocks, but it has only {len(self.arrays):,} "
                "tensors"
            )


def read_any(source: str | Path, cls: type[Settings], **options: object) -> tuple[Checkpoint, Weights[Settings] | None]:
    """Read a --pre_trained file. Return its content, and its `Weights` if it is a full checkpoint of this model.

    For any other file, such as a backbone, the second result is None. `cls` is the model's dataclass of network
    settings. `options` are passed to the model's `import_weights`.

    For shipped weights, the detection thresholds in weights/zoo_catalog.yaml replace those in the file.
    """
    path = Path(source)
    if kind_of(path) == "hdf5" and (read_hdf5 := _importer(cls, "read_hdf5")):
        with discarding_damaged_download(path):
            weights = read_hdf5(path)
        return Checkpoint(weights.arrays, {}), weights
    checkpoint = read_weights(path)
    if not checkpoint.header:
        import_weights = _importer(cls, "import_weights")
        return checkpoint, import_weights(checkpoint, source, **options) if import_weights else None
    try:
        settings = read_settings(checkpoint.header, cls, source)
    except WrongModel:  # its backbone may still be of use
        return checkpoint, None
    if thresholds := catalog_thresholds(path):
        settings = replace(settings, **thresholds)  # type: ignore[type-var]
    return checkpoint, Weights(checkpoint.arrays, settings, header=checkpoint.header)


def read_whole(path: str | Path, cls: type[Settings], name: str, **options: object) -> Weights[Settings]:
    """Like `read_any`, but raise UserError unless the file is a full checkpoint of the network called `name`."""
    checkpoint, weights = read_any(Path(path), cls, **options)
    if weights is None:
        raise (
            wrong_model(checkpoint.header, path)
            if checkpoint.header
            else UserError(f"{path} does not hold {name}; give a full checkpoint of this model")
        )
    check_writer(weights.header, cls, Path(path))
    return weights


def _importer(cls: type[Any], name: str) -> Any:
    """Return a function of the importers.py that lies beside the definition of `cls`, or None."""
    module = cls.__module__.rpartition(".")[0] + ".importers"
    return getattr(importlib.import_module(module), name, None) if importlib.util.find_spec(module) else None


def trained_with(weights: Weights | None, *names: str) -> dict[str, Any] | None:
    """Return the options `names` of the run that produced `weights`, as a dictionary.

    Options that the file does not store are left out. If `weights` is None, the result is None.
    """
    if weights is None:
        return None
    recorded = weights.header.get("options", {}) | asdict(weights.architecture) if weights.header else {}
    return {name: recorded[name] for name in names if name in recorded}


def for_inference(build: Callable[[], Network], arrays: Arrays, source: object) -> Network:
    """Call `build`, load `arrays` into the network, and return it in evaluation mode. Errors name the file `source`."""
    with no_init_parameters():  # so a header that claims huge layers costs no memory before the shapes are compared
        network = build()
    params = named_parameters(network)
    check_fit(params, arrays, source)
    for name, param in params.items():
        param.set_data(Tensor(np.array(arrays[name], order="C"), param.dtype))
    return network.set_train(False)


def start_from(network: nn.Cell, arrays: Arrays, source: object, what: str = "the whole network") -> None:
    """Load initial weights into a network that is about to train, and log where they come from."""
    load_into(network, arrays, source)
    log.info("starting from %s in %s", what, source)
