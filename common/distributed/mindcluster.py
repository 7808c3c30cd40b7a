"""A pod of a MindCluster job, as its Ascend Operator describes it in environment variables.

The operator sets msrun's variables, MS_ROLE among them, for the whole pod and before any rank exists.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from ..errors import UserError


@dataclass(frozen=True)
class Pod:
    device_num: int  # in the whole job
    num_nodes: int  # the pods that have devices
    node_rank: int
    master_addr: str  # the scheduler's own address in its pod, and its service's address in the others
    master_port: int
    runs_scheduler: bool
    has_devices: bool  # a job may give its scheduler a pod without devices

    @property
    def is_whole_job(self) -> bool:
        return self.num_nodes == 1 and self.runs_scheduler and self.has_devices


def in_pod(environ: Mapping[str, str] = os.environ) -> bool:
    """Tell whether this process was started by a pod's command, and is not yet one of its ranks.

    Only the operator sets MS_LOCAL_WORKER. Ranks inherit it, but msrun adds RANK_ID, or RANK_SIZE and DEVICE_ID.
    """
    is_rank = "RANK_ID" in environ or ("RANK_SIZE" in environ and "DEVICE_ID" in environ)
    return "MS_LOCAL_WORKER" in environ and not is_rank


def find_pod(environ: Mapping[str, str] = os.environ) -> Pod | None:
    if not in_pod(environ):
        return None
    size, per_pod = _number(environ, "MS_WORKER_NUM"), _number(environ, "MS_LOCAL_WORKER")
    if not 0 < per_pod <= size or size % per_pod:
        raise UserError(f"MS_WORKER_NUM ({size}) must be a positive multiple of MS_LOCAL_WORKER ({per_pod})")
    return Pod(
        device_num=size,
        num_nodes=size // per_pod,
        node_rank=_number(environ, "MS_NODE_RANK"),
        master_addr=_text(environ, "MS_SCHED_HOST"),
        master_port=_number(environ, "MS_SCHED_PORT"),
        runs_scheduler=_text(environ, "MS_ROLE") == "MS_SCHED",
        has_devices=environ.get("NPU_POD") != "false",
    )


def _text(environ: Mapping[str, str], name: str) -> str:
    if not environ.get(name):
        raise UserError(f"MS_LOCAL_WORKER is set as in a MindCluster job, but {name} is not; set both or neither")
    return environ[name]


def _number(environ: Mapping[str, str], name: str) -> int:
    if not (text := _text(environ, name)).isdecimal():
        raise UserError(f"{name} is {text!r}; it must be a whole number")
    return int(text)
