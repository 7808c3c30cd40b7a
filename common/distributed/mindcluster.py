"""A pod of a MindCluster job, as its Ascend Operator describes it in environment variables.

The operator sets msrun's variables, MS_ROLE among them, for the whole pod and before any rank exists.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import UserError


@dataclass(frozen=True)
class Pod:
    options: dict[str, Any]  # the launcher's options that the pod decides
    runs_scheduler: bool
    has_devices: bool  # a job may give its scheduler a pod without devices

    @property
    def is_whole_job(self) -> bool:
        return self.options["num_nodes"] == 1 and self.runs_scheduler and self.has_devices


def in_pod(environ: Mapping[str, str] = os.environ) -> bool:
    """Tell whether this process was started by a pod's command, and is not yet one of its ranks.

    Only the operator sets MS_LOCAL_WORKER. Ranks inherit it, but they also have RANK_ID, or RANK_SIZE and DEVICE_ID.
    """
    is_rank = "RANK_ID" in environ or ("RANK_SIZE" in environ and "DEVICE_ID" in environ)
    return "MS_LOCAL_WORKER" in environ and not is_rank


def find_pod() -> Pod | None:
    if not in_pod():
        return None
    size, per_pod = _number("MS_WORKER_NUM"), _number("MS_LOCAL_WORKER")
    if not 0 < per_pod <= size or size % per_pod:
        raise UserError(f"MS_WORKER_NUM ({size}) must be a positive multiple of MS_LOCAL_WORKER ({per_pod})")
    options = {
        "device_num": size,
        "num_nodes": size // per_pod,
        "node_rank": _number("MS_NODE_RANK"),
        "master_addr": os.environ.get("MS_SCHED_HOST"),  # the scheduler's pod, or the service that forwards to it
        "master_port": _number("MS_SCHED_PORT"),
    }
    return Pod(options, os.environ.get("MS_ROLE") == "MS_SCHED", has_devices=os.environ.get("NPU_POD") != "false")


def _number(name: str) -> int:
    if not (text := os.environ.get(name, "")).isdecimal():
        raise UserError(f"MS_LOCAL_WORKER is set as in a MindCluster job, but {name} is {text!r}, not a whole number")
    return int(text)
