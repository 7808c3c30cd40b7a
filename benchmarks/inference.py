"""Time `load(...)(image)` beside onnxruntime on the model's export, and its PyTorch reference.

Run it on a quiet machine. All three sides prepare the image and decode the output by the same code, and
differ in what runs the network.
"""

import dataclasses
import importlib
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tyro

from mszoo.toolkit.demo.photos import photo
from mszoo.toolkit.images.files import resized

from .sides import Report, Side


@dataclasses.dataclass(frozen=True)
class Case:
    size: tuple[int, int]
    image: str
    preset: str | None = None  # of a network with random weights, where the reference is not that of any shipped ones


CASES = {
    "wdsr": Case((360, 640), "coffee.png"),
    "psenet": Case((720, 1280), "page.png"),
    "ctpn": Case((1536, 768), "page.png"),
    "crowd_det": Case((480, 720), "astronaut.png"),
    "simple_pose": Case((512, 512), "astronaut.png"),
    "raft_gma": Case((368, 496), "coffee.png", preset="chairs"),
    "moco_resnet": Case((224, 224), "coffee.png", preset="v2"),
}
PEOPLE = [(40 * n, 0, 40 * n + 300, 400) for n in range(4)]
_SETTLING_SECONDS = 0.1  # a side's threads spin for a while after its turn


def prepare(report: Callable[[Report], None], model: str, folder: Path) -> None:
    """Leave the model's weights in `folder`, as a checkpoint, as an ONNX file and as arrays for the reference."""
    from mszoo.toolkit.nn.parameters import named_parameters, to_arrays
    from mszoo.toolkit.weights.format import load_checkpoint, save_checkpoint

    def module(name: str) -> Any:
        return importlib.import_module(f"mszoo.{model}.{name}")

    case, path = CASES[model], folder / "weights.ckpt"
    if case.preset:
        architecture = module("train").configure(preset=case.preset).architecture()
        network = getattr(module("src.network"), "RAFT" if model == "raft_gma" else "Encoder")(architecture)
        save_checkpoint(path, to_arrays(named_parameters(network)), {"network": dataclasses.asdict(architecture)})
    else:
        path.symlink_to(module("src.weights").shipped_weights(*[2] * (model == "wdsr")))
    np.savez(folder / "weights.npz", **load_checkpoint(path).network_weights())
    size = {"image_size": case.size} if model == "raft_gma" else {}
    config = module("src.config").ExportConfig(ckpt_path=path, file_name=folder / "model", file_format="ONNX", **size)
    module("export").export(config)
    report({})


def predict(report: Callable[[Report], None], model: str, weights: Path) -> None:
    image = resized(photo(CASES[model].image_path), CASES[model].size)
    more: dict[str, list[object]] = {"simple_pose": [PEOPLE], "raft_gma": [np.roll(image, 3, axis=1)]}
    call = importlib.import_module(f"mszoo.{model}").load(weights, device_target="CPU")
    while True:
        started = time.perf_counter()
        call(image, *more.get(model, []))
        report({"seconds": time.perf_counter() - started})


def compare(model: str, rounds: int, folder: Path) -> str:
    Side("inference.prepare", model, folder).close()
    sides = [Side("inference.predict", model, folder / name) for name in ("weights.ckpt", "model.onnx")]
    try:
        sides.append(Side("torch_side.predict", model, folder))
        turns = [[_settled_turn(side) for side in sides] for _ in range(2 + rounds)][2:]
    finally:
        for side in sides:
            side.close()
    ours, onnx, reference = map(statistics.median, zip(*turns, strict=True))
    times = " | ".join(f"{1000 * seconds:.0f}" for seconds in (ours, onnx, reference))
    return f"| {model} | {times} | {onnx / ours:.2f} | **{min(onnx, reference) / ours:.2f}** |"


def _settled_turn(side: Side) -> float:
    time.sleep(_SETTLING_SECONDS)
    return side.step()["seconds"]


def main(models: tuple[str, ...] = tuple(CASES), rounds: int = 7) -> None:
    """Print the median of `rounds` calls for each model."""
    print("| Model | Ours, ms | onnxruntime | PyTorch | Speed against onnxruntime | Against the faster |")
    print("|---" * 6 + "|")
    for model in models:
        with tempfile.TemporaryDirectory() as folder:
            print(compare(model, rounds, Path(folder)), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
