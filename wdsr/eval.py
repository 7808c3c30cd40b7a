"""Score a WDSR checkpoint, or bicubic interpolation, by PSNR and SSIM."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

import functools

from mszoo.common.errors import UserError
from mszoo.toolkit.evaluation import check_overlap, parse_evaluation
from mszoo.toolkit.options import Argv, entry_point, part_of, print_scores

from .src.bicubic import enlarge
from .src.config import EvalConfig, LoadOptions
from .src.data import files_in, scored_sets
from .src.evaluate import Upscale, evaluate
from .src.predictor import load_with, shipped_weights
from .src.upscale import SHARP_QUALITY


def score(config: EvalConfig) -> dict[str, object]:
    upscale: Upscale
    path = config.ckpt_path
    if not config.baseline:
        lowest_quality = min(config.jpeg_quality or [100])
        path = path or shipped_weights(config.scale or 2, for_jpeg=lowest_quality < SHARP_QUALITY)
        upscaler = load_with(part_of(config, LoadOptions, ckpt_path=path))
        upscale, scale = upscaler, upscaler.network.architecture.scale
    elif config.scale and not path and config.res_scale is None:
        upscale, scale = functools.partial(enlarge, scale=config.scale), config.scale
    else:
        raise UserError("give either --ckpt_path FILE, or only --baseline bicubic --scale N")
    sets = scored_sets(config, scale)
    if path:
        check_overlap(path, files_in(sets), config)
    return evaluate(upscale, sets, save_dir=config.save_dir, degradation=config)


@entry_point
def main(argv: Argv) -> None:
    config = parse_evaluation(EvalConfig, argv)
    print_scores(score(config), config.json)


if __name__ == "__main__":
    main()
