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
    """Other words for the choices of an option, such as `{"stem": {"cifar": "3x3"}}`."""
    HELP_GROUPS: ClassVar[Mapping[str, str]] = {"device": "device_target device_id kernels"}
    """The boxes of --help, each with the names of its options. All other options are shown under "model"."""

    device_target: Literal["auto", "CPU", "GPU", "Ascend"] = "auto"
    """Where to compute. auto tries Ascend, then GPU, then CPU."""
    device_id: Rare[int | None] = None
    """Which NPU or GPU of this node to use."""
    kernels: Rare[Literal["native", "stock"]] = "native"
    """On a CPU, native uses the zoo's own kernels if there is a C++ compiler. stock uses MindSpore's built-in ones."""

    def require_at_least(self, minimum: float, *names: str) -> None:
        """Refuse each of the named options that is below `minimum`, or is not finite. None is allowed."""
        for name in names:
            value = getattr(self, name)
            if value is not None and not minimum <= value < math.inf:
                raise UserError(f"--{name} is {value}; it must be {minimum} or more")

    def require_between(self, minimum: float, maximum: float, *names: str) -> None:
        """Refuse each of the named options that is outside this range, which includes its ends. None is allowed."""
        for name in names:
            value = getattr(self, name)
            if value is not None and not minimum <= value <= maximum:
                raise UserError(f"--{name} is {value}; it must lie between {minimum} and {maximum}")
