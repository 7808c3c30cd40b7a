"""The options that every script has."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

from mszoo.common.errors import UserError

from .fields import Rare


@dataclass(frozen=True, kw_only=True)
class DeviceOptions:
    """The base of every script's options. Each field is a flag, and the docstring under it is its help."""

    ALIASES: ClassVar[Mapping[str, str]] = {}
    """Other names of options, such as `{"gamma": "lr_factor"}`. Flags, keywords and stored runs may use them."""
    SPELLINGS: ClassVar[Mapping[str, Mapping[str, str]]] = {}
    """Alternative spellings of an option's choices, such as `{"stem": {"cifar": "3x3"}}`."""
    HELP_GROUPS: ClassVar[Mapping[str, str]] = {
        "file": "inputs ckpt_path data_dir labels split val_fraction frames output json file_name file_format",
        "device": "device_target device_id kernels",
    }
    """The groups in --help, each with the names of its options. All other options are shown under "model"."""

    device_target: Literal["auto", "CPU", "GPU", "Ascend"] = "auto"
    """The device to run on. 'auto' tries Ascend, then GPU, then CPU."""
    device_id: Rare[int | None] = None
    """Which NPU or GPU of this node to use."""
    kernels: Rare[Literal["native", "stock"]] = "native"
    """The CPU kernels. 'native' uses the zoo's C++ kernels if there is a compiler. 'stock' uses MindSpore's built-in
    kernels."""

    def require_at_least(self, minimum: float, *names: str) -> None:
        """Raise UserError if one of the named options is below `minimum` or is not finite. None is allowed."""
        self.require_between(minimum, math.inf, *names)

    def require_between(self, minimum: float, maximum: float, *names: str) -> None:
        """Raise UserError if one of the named options is outside [`minimum`, `maximum`]. None is allowed.

        For a tuple, every item is checked.
        """
        allowed = f"be {minimum} or more" if maximum == math.inf else f"lie between {minimum} and {maximum}"
        for name in names:
            value = getattr(self, name)
            for number in value if isinstance(value, tuple) else [value]:
                if number is not None and (number == math.inf or not minimum <= number <= maximum):
                    raise UserError(f"--{name} is {value}; it must {allowed}")
