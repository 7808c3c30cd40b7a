"""`load`: from weights to a function that upscales images."""

from pathlib import Path

from mszoo.common.errors import UserError
from mszoo.common.log import log
from mszoo.toolkit.predict import Exported, WeightsPath, building_on, is_exported, read_load_options
from mszoo.toolkit.sources import default_weights, own_shipped

from .architecture import Architecture
from .config import LoadOptions
from .upscale import Upscaler


def load(weights: WeightsPath = None, **options: object) -> Upscaler:
    """Return a function from an image to its upscaled uint8 array.

    `weights` takes the same values as --ckpt_path. By default the shipped weights are used, and for a JPEG they are
    chosen by its quality. `options` are those of predict.py.
    """
    return load_with(read_load_options(LoadOptions, weights, options))


def load_with(config: LoadOptions) -> Upscaler:
    """Like `load`, but with options that a script has already parsed."""
    if config.ckpt_path and is_exported(config.ckpt_path):
        return Upscaler(_exported(config.ckpt_path, config), config.tile)
    with building_on(config):
        from .weights import load_network  # an ONNX file needs no MindSpore

        if config.ckpt_path:
            return Upscaler(load_network(config.ckpt_path, config), config.tile)
        clean, photo = (load_network(path, config) for path in both_shipped_weights(config.scale or 2))
        return Upscaler(clean, config.tile, for_jpeg=Upscaler(photo, config.tile))


def _exported(path: Path, config: LoadOptions) -> Exported[Architecture]:
    network = Exported(path, Architecture)
    if config.scale not in (None, scale := network.architecture.scale):
        raise UserError(f"--scale is {config.scale}, but {path} upscales by {scale}; leave --scale out")
    fixed_options = ["res_scale"]
    if network.size:
        fixed_options.append("tile")
    network.refuse_options(config, fixed_options)
    if network.size and min(network.size) <= (needed := 2 * network.architecture.reach):
        raise UserError(
            f"the input size of {path} is too small for tiled upscaling; export it with an --image_size over {needed}"
        )
    return network


def shipped_weights(scale: int, for_jpeg: bool = False) -> Path:
    """Return the default weights for a scale, and log the choice."""
    return default_weights(__file__, _shipped_name(scale, for_jpeg))


def both_shipped_weights(scale: int) -> tuple[Path, Path]:
    """Return the default weights for clean images and for compressed ones, and log the choice."""
    clean, photo = (own_shipped(__file__, _shipped_name(scale, for_jpeg)) for for_jpeg in (False, True))
    log.info(
        "using the shipped weights: %s for clean images, and %s for low-quality JPEGs and videos",
        clean.name,
        photo.name,
    )
    return clean, photo


def _shipped_name(scale: int, for_jpeg: bool) -> str:
    if scale not in (2, 4):
        raise UserError(f"the zoo has no weights for --scale {scale}, only for 2 and 4; give --ckpt_path")
    return f"photo_x{scale}" if for_jpeg else f"x{scale}"
