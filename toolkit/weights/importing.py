"""What every model's src/weights.py shares. The model supplies `import_weights`, which knows its kinds of file."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from mindspore import nn

from mszoo.common.errors import UserError
from mszoo.common.log import log

from ..data.overlap import warn_of_overlap
from ..kernels import operators
from ..nn.parameters import Arrays, load_into
from ..nn.size_limits import limited_to_file
from ..sources.header import Header, wrong_model
from .format import Checkpoint
from .readers import kind_of, locate, read_weights

Settings = TypeVar("Settings")
Network = TypeVar("Network", bound=nn.Cell)


@dataclass(frozen=True)
class Weights(Generic[Settings]):
    """A whole network's tensors under our names, and the settings that build it."""

    arrays: Arrays
    architecture: Settings
    header: Header = field(default_factory=dict, kw_only=True)  # empty for other people's files

    def __getitem__(self, index: int) -> Any:
        """Allow `arrays, architecture = weights`."""
        return (self.arrays, self.architecture)[index]


Found = TypeVar("Found", bound=Weights)
Import = Callable[[Checkpoint, object], Found | None]  # None: the file holds something else, such as a backbone


def own_weights(checkpoint: Checkpoint, cls: type[Settings], source: object) -> Weights[Settings]:
    """Take a checkpoint of this zoo, whose names need no change and whose header has the settings."""
    return Weights(checkpoint.arrays, checkpoint.architecture(cls, source), header=checkpoint.header)


def read_any(source: str | Path, import_weights: Import[Found]) -> tuple[Checkpoint, Found | None]:
    """Read a --pre_trained file. Returns all that it holds, and the whole network if that is one."""
    checkpoint = read_weights(locate(source) if isinstance(source, str) else source)
    return checkpoint, import_weights(checkpoint, source)


def read_whole(path: Path, import_weights: Import[Found], fault: str) -> Found:
    """Read a file that must hold the whole network. `fault` completes a sentence about a file that does not."""
    checkpoint, weights = read_any(Path(path), import_weights)
    if weights is None:
        raise wrong_model(checkpoint.header, path) if "model" in checkpoint.header else UserError(f"{path} {fault}")
    return weights


def trained_with(weights: Weights | None, *names: str) -> dict[str, Any] | None:
    """Return those of the named options that a whole network's file records, or None if there is no such network."""
    if weights is None:
        return None
    recorded = weights.header.get("options", {}) | asdict(weights.architecture) if weights.header else {}
    return {name: recorded[name] for name in names if name in recorded}


def for_inference(build: Callable[[], Network], weights: Weights, source: object) -> Network:
    """Build a network no larger than its file could fill, and give it the weights."""
    if not operators.is_chosen():
        log.warning("no kernels have been chosen, so this network is slow on a CPU; the model's load() chooses them")
    with limited_to_file(weights.arrays, source):
        network = build()
    load_into(network, weights.arrays, source)
    return network.set_train(False)


def start_from(network: nn.Cell, arrays: Arrays, source: object, what: str = "the whole network") -> None:
    """Give a network that is about to train its initial weights, and say so."""
    load_into(network, arrays, source)
    log.info("starting from %s in %s", what, source)


def warn_if_trained_on(path: Path, scored: Iterable[Path | str]) -> None:
    """Warn if the checkpoint was trained on any of the images that are about to be scored."""
    if Path(path).suffix.lower() != ".onnx" and kind_of(Path(path)) == "mindspore":
        warn_of_overlap(read_weights(Path(path)).header, scored)
