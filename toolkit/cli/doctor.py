"""`mszoo doctor`: what this node can run, and why it cannot run the rest."""

import functools
import importlib.metadata
import os
import platform
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

import psutil

from mszoo.common.errors import UserError, ZooError
from mszoo.common.files import cache_folder
from mszoo.common.log import printable
from mszoo.common.progress import status_line

from .. import device
from ..cores import count_host_cores
from ..device.hardware import explain_absence, lacks_cann_packages, mounted_devices, signs_of
from ..kernels import operators
from ..launch.topology import plan_topology
from ..options.command_line import parse
from ..options.device import DeviceOptions
from ..options.script import Argv, entry_point
from ..options.training import TrainOptions
from .new_model import installed_models
from .trial_steps import compare_steps

Finding = tuple[str, bool, str]  # the topic, whether it is in order, and what was found
_PACKAGES = ("mszoo", "mindspore", "numpy", "pillow", "opencv-python-headless", "onnxruntime", "torch")
_VARIABLES = ("ASCEND_", "HCCL_", "RANK_", "MS_", "MSZOO_", "CUDA_VISIBLE", "OMP_", "GLOG_")


@dataclass(frozen=True, kw_only=True)
class DoctorOptions(DeviceOptions):
    """Check this node before a long job, or describe it for a bug report. The exit status is 1 if a check fails."""

    HELP_GROUPS: ClassVar[Mapping[str, str]] = {
        "training": "train models amp_level",
        "device": "device_target device_id kernels rank_table node_rank",
    }

    rank_table: Path | None = None
    """Also check this rank table against the node. Default: $RANK_TABLE_FILE."""
    node_rank: int | None = None
    """This node's index among the servers of the rank table. Needed only if its IP address is not in the table."""
    train: bool = False
    """Also run two compiled training steps of each model on the device, and compare the results with the CPU's."""
    models: tuple[str, ...] = ()
    """The models that --train tries. Default: all."""
    amp_level: Literal["O0", "O1", "O2", "auto"] = "O0"
    """The precision of the --train steps on the device."""

    def __post_init__(self) -> None:
        if not self.train and (self.models or self.amp_level != "O0"):
            raise UserError("--models and --amp_level need --train")
        if unknown := sorted(set(self.models) - set(installed_models())):
            raise UserError(f"there is no model {unknown[0]}; choose from {', '.join(installed_models())}")


def _software(options: DoctorOptions) -> Iterator[Finding]:
    memory = psutil.virtual_memory().total / 2**30
    yield "node", True, f"{platform.platform()}, CPU cores: {count_host_cores()}, memory: {memory:.0f} GB"
    yield "Python", True, f"{platform.python_version()} at {sys.executable}"
    installed = {each.name.lower().replace("_", "-"): each.version for each in importlib.metadata.distributions()}
    versions = ", ".join(f"{name} {installed.get(name, 'absent')}" for name in _PACKAGES)
    fits = installed["numpy"].startswith("1.")
    yield "packages", fits, versions if fits else f"{versions}; MindSpore needs NumPy 1, so run: pip install 'numpy<2'"
    at_start = psutil.Process().environ()  # importing MindSpore has added variables that the user did not set
    variables = sorted(f"{name}={value}" for name, value in at_start.items() if name.startswith(_VARIABLES))
    yield "environment", True, " ".join(variables) or "none of the variables that affect the zoo is set"
    nearest = next(folder for folder in (cache_folder(), *cache_folder().absolute().parents) if folder.exists())
    writable = os.access(nearest, os.W_OK)
    state = f"{shutil.disk_usage(nearest).free / 2**30:.0f} GB free" if writable else "read-only; set MSZOO_CACHE"
    yield "cache", writable, f"{cache_folder()}, {state}"


def _devices(options: DoctorOptions) -> Iterator[Finding]:
    present = device.available_accelerators()
    for target in ("Ascend", "GPU"):
        if target in present:
            files = f", with device files for {ids}" if (ids := mounted_devices(target)) else ""
            yield target, True, f"{device.count_devices(target)} x {device.chip_name(target)}{files}"
        elif sign := signs_of(target) or (options.device_target == target and "--device_target asks for it"):
            yield target, options.device_target == "CPU", f"{sign}, but {explain_absence(target)}"
        else:
            yield target, True, "not used, because this node has no such device"
    if "Ascend" in present and (fault := lacks_cann_packages()):
        yield "CANN", False, fault
    with operators.choice_restored():
        kernels = operators.choose(native=options.kernels == "native")
    yield "CPU", True, f"{kernels}; the compiler is {os.environ.get('CXX') or shutil.which('c++') or 'absent'}"


def _rank_table(options: DoctorOptions) -> Iterator[Finding]:
    if not (options.rank_table or os.environ.get("RANK_TABLE_FILE")):
        return
    target = device.resolve_target(options.device_target, training=True)
    job = TrainOptions(rank_table=options.rank_table, node_rank=options.node_rank, device_target="CPU")
    topology = plan_topology(job, target, device.count_devices(target))
    topology.environment()
    topology.cluster_variables()
    ranks = f"the table is valid, and gives this node {topology.describe_ranks()}"
    if target != "CPU":
        yield "rank table", True, f"{ranks}, on devices {','.join(map(str, topology.device_ids))}"
        return
    yield "rank table", True, ranks
    if options.device_target != "CPU":
        yield "NPUs", False, "this node has no NPU for these ranks; to check only the table, add --device_target CPU"


def _steps(model: str, options: DoctorOptions) -> Iterator[Finding]:
    with status_line(f"running two training steps of {model}"):
        is_ok, found = compare_steps(model, options, options.amp_level)
    yield model, is_ok, found


def _report(topic: str, is_ok: bool, found: str) -> None:
    text = "\n  ".join(map(printable, found.split("\n")))
    print(f"{'ok' if is_ok else 'FAULT':5} {topic:12} {text}", flush=True)


@entry_point
def main(argv: Argv) -> None:
    options, faults = parse(DoctorOptions, argv), 0
    checks: dict[str, Callable[[DoctorOptions], Iterator[Finding]]]
    checks = {"software": _software, "devices": _devices, "rank table": _rank_table}
    if options.train:
        checks |= {model: functools.partial(_steps, model) for model in options.models or installed_models()}
    for name, check in checks.items():
        try:
            for topic, is_ok, found in check(options):
                faults += not is_ok
                _report(topic, is_ok, found)
        except ZooError as error:
            faults += 1
            _report(name, False, str(error))
    if faults:
        raise ZooError(f"{faults} of these checks failed; see the lines marked FAULT")
