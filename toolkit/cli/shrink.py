"""`mszoo shrink`: a checkpoint without its training state, and with its weights in 8 or 16 bits."""

from dataclasses import dataclass
from pathlib import Path

from mszoo.common.errors import UserError
from mszoo.common.log import log

from ..evaluation.checkpoint import data_record
from ..options.command_line import parse
from ..options.script import Argv, entry_point
from ..weights.format import save_quantized
from ..weights.quantization import Bits
from ..weights.readers import read_weights

_KEPT = ("model", "network")


@dataclass(frozen=True, kw_only=True)
class ShrinkOptions:
    """Write a quantized copy of a checkpoint, for prediction or fine-tuning. A run cannot resume from the copy."""

    ckpt_path: Path
    """A checkpoint that train.py wrote."""
    output: Path
    """The file to write, which must not exist yet."""
    bits: Bits = 8
    """Bits per weight. Quantization can lower the accuracy a little, so score the result with eval.py."""


def _is_numeric(value: object) -> bool:
    return all(isinstance(item, int | float) for item in (value if isinstance(value, list) else [value]))


@entry_point
def main(argv: Argv) -> None:
    options = parse(ShrinkOptions, argv)
    source, target = options.ckpt_path, options.output
    if target.exists():
        raise UserError(f"{target} exists already; choose another --output")
    checkpoint = read_weights(source)
    if "network" not in checkpoint.header:
        raise UserError(
            f"{source} was not written by this zoo's train.py, so it does not describe its network; give a checkpoint "
            "from a run folder"
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    header = {name: value for name, value in checkpoint.header.items() if name in _KEPT}
    header |= data_record(checkpoint.header)
    trained_with = checkpoint.header.get("options", {})  # any but its numbers might name the owner's folders
    header["options"] = {name: value for name, value in trained_with.items() if _is_numeric(value)}
    save_quantized(target, checkpoint.arrays, header, options.bits)
    log.info("wrote %s: %.1f MB, from %.1f MB", target, target.stat().st_size / 1e6, source.stat().st_size / 1e6)
