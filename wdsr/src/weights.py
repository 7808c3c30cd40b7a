"""Loading weights: ours, and those of the four other WDSR code bases. The file gives the architecture."""

import dataclasses
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from mszoo.common.errors import UserError
from mszoo.common.log import log
from mszoo.toolkit.nn import Arrays
from mszoo.toolkit.sources import default_weights, discarding_damaged_download, model_folder, own_shipped
from mszoo.toolkit.weights import Checkpoint, for_inference, kind_of, read_whole, start_from, trained_with
from mszoo.toolkit.weights import Weights as BaseWeights

from .config import WeightsOptions
from .keras_weights import read_keras_weights
from .network import WDSR, Architecture

MODEL = model_folder(__file__)


@dataclasses.dataclass(frozen=True)
class Weights(BaseWeights[Architecture]):
    knows_res_scale: bool


def shipped_weights(scale: int, for_jpeg: bool = False) -> Path:
    """Return the file that a script takes when it is given none, and say so."""
    return default_weights(MODEL, _shipped_name(scale, for_jpeg))


def both_shipped_weights(scale: int) -> tuple[Path, Path]:
    """Return the files for clean pictures and for compressed ones, and say so."""
    clean, photo = (own_shipped(MODEL, _shipped_name(scale, for_jpeg)) for for_jpeg in (False, True))
    log.info("no --ckpt_path, so this uses %s for JPEGs and videos, and %s for other pictures", photo, clean.name)
    return clean, photo


def _shipped_name(scale: int, for_jpeg: bool) -> str:
    if scale not in (2, 4):
        raise UserError(f"the zoo has no weights for --scale {scale}, only for 2 and 4; give --ckpt_path")
    return f"photo_x{scale}" if for_jpeg else f"x{scale}"


def load_network(path: Path, options: WeightsOptions | None = None) -> WDSR:
    """Return the network that `path` holds, ready for inference."""
    options = options or WeightsOptions()
    weights = read_wdsr(path)
    architecture = weights.architecture
    if options.scale not in (None, architecture.scale):
        raise UserError(f"--scale is {options.scale}, but {path} holds an x{architecture.scale} network")
    if options.res_scale is None:
        if not weights.knows_res_scale:
            log.info("%s does not record a residual scale; taking 1, unless --res_scale says otherwise", path)
    elif not weights.knows_res_scale:
        architecture = dataclasses.replace(architecture, res_scale=options.res_scale)
    elif options.res_scale != architecture.res_scale:
        raise UserError(f"{path} was trained with res_scale {architecture.res_scale}; drop --res_scale")
    return for_inference(lambda: WDSR(architecture), weights, path)


def load_pre_trained(network: WDSR, source: str) -> None:
    weights = read_wdsr(Path(source))
    arrays, old_scale = weights.arrays, weights.architecture.scale
    if old_scale != network.scale:
        log.info("%s is an x%d network; each new subpixel starts as the nearest of its own", source, old_scale)
        nearest = (2 * np.arange(network.scale) + 1) * old_scale // (2 * network.scale)
        filters = np.arange(3 * old_scale**2).reshape(3, old_scale, old_scale)[:, nearest[:, None], nearest].ravel()
        arrays = {name: a[filters] if name.startswith(("tail.", "skip.")) else a for name, a in arrays.items()}
    start_from(network, arrays, source)
    for name in ("r_mean", "g_mean", "b_mean", "rgb_std", *["res_scale"] * weights.knows_res_scale):
        theirs, ours = getattr(weights.architecture, name), getattr(network.architecture, name)
        if not math.isclose(theirs, ours, abs_tol=1e-6):  # the shapes would fit, but not the function
            raise UserError(f"{source} was trained with {name} {theirs:g}, not {ours:g}; drop --{name}")


def options_of_weights(source: str) -> dict[str, Any]:
    """Return the training options that build the network of a --pre_trained file."""
    return dataclasses.asdict(read_wdsr(Path(source)).architecture)


def fine_tuning_options(source: str) -> dict[str, Any] | None:
    """Return the options that the finetune preset takes from a whole network's file."""
    return trained_with(read_wdsr(Path(source)), "blur", "noise", "jpeg_quality")


def read_wdsr(path: Path) -> Weights:
    if kind_of(path) == "hdf5":
        with discarding_damaged_download(path):
            return import_weights(read_keras_weights(path), path, depth_to_space=True)
    return read_whole(path, _import_any, "does not hold a WDSR network")


def _import_any(checkpoint: Checkpoint, source: object) -> Weights:
    if not checkpoint.header:
        return import_weights(checkpoint.arrays, source)
    architecture = checkpoint.architecture(Architecture, source)
    checkpoint.check_blocks(architecture.n_resblocks, source)
    return Weights(checkpoint.arrays, architecture, knows_res_scale=True, header=checkpoint.header)


def import_weights(arrays: Arrays, source: object, depth_to_space: bool = False) -> Weights:
    """Tell the code base from other people's tensor names, and bring them to ours."""
    arrays = {re.sub(r"^(network\.|net\.)+", "", name): array for name, array in arrays.items()}
    settings: dict[str, Any] = {}
    from_fan = "body.0.bias" in arrays
    if from_fan:  # ychfan/wdsr: input in 0..1, and the residual scale is part of weight_g
        arrays = _split_body(arrays)
        settings = {"r_mean": 0.5, "g_mean": 0.5, "b_mean": 0.5, "rgb_std": 1.0}
    from_zoo = "sub_mean.bias" in arrays
    if from_zoo:  # the MindSpore model zoo: frozen convolutions shift by the mean, and res_scale does nothing
        means = (-arrays["sub_mean.bias"].astype(float) / 255).tolist()
        settings = dict(zip(("r_mean", "g_mean", "b_mean"), means, strict=False))
        arrays = {name: a for name, a in arrays.items() if not name.startswith(("sub_mean.", "add_mean."))}
    arrays = {_our_name(name): array for name, array in arrays.items()}
    architecture = _measure(arrays, source, settings)
    if from_zoo or depth_to_space:
        arrays = {
            name: _to_pixel_shuffle(a) if name.startswith(("tail.", "skip.")) else a for name, a in arrays.items()
        }
    return Weights(arrays, architecture, knows_res_scale=from_fan or from_zoo)


def _split_body(arrays: Arrays) -> Arrays:
    """Name the head and the tail, which ychfan/wdsr keeps as the first and last members of the body."""
    last = max(int(match[1]) for name in arrays if (match := re.match(r"body\.(\d+)\.", name)))

    def rename(match: re.Match[str]) -> str:
        index = int(match[1])
        return {0: "head.", last: "tail."}.get(index, f"body.{index - 1}.")

    return {re.sub(r"^body\.(\d+)\.", rename, name): array for name, array in arrays.items()}


def _our_name(name: str) -> str:
    name = re.sub(r"^(head|tail|skip)\.0\.", r"\1.", name).replace(".module.", ".body.")
    name = name.replace("parametrizations.weight.original0", "weight_g")  # as newer PyTorch saves them
    return name.replace("parametrizations.weight.original1", "weight").replace("weight_v", "weight")


def _measure(arrays: Arrays, source: object, settings: dict[str, Any]) -> Architecture:
    for name in ("head.weight", "tail.weight", "body.0.body.0.weight"):
        if name not in arrays or arrays[name].ndim != 4 or not arrays[name].size:
            raise UserError(f"{source} does not hold a WDSR network: it has no convolution {name}")
    n_feats, subpixels = len(arrays["head.weight"]), len(arrays["tail.weight"])
    widening = arrays["body.0.body.0.weight"]
    return Architecture(
        scale=max(math.isqrt(subpixels // 3), 1),
        block="b" if widening.shape[-1] == 1 else "a",
        n_resblocks=len({name.split(".")[1] for name in arrays if name.startswith("body.")}),
        n_feats=n_feats,
        expansion=max(len(widening) // n_feats, 1),
        weight_norm="head.weight_g" in arrays,
        **settings,
    )


def _to_pixel_shuffle(rows: np.ndarray) -> np.ndarray:
    """Reorder channels from DepthToSpace's order (position, then colour) to pixel shuffle's (colour, then position)."""
    if len(rows) % 3:
        return rows  # misshapen, which loading will say
    return rows.reshape(-1, 3, *rows.shape[1:]).swapaxes(0, 1).reshape(rows.shape)
