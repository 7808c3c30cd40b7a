"""Which ranks run on this node, on which devices, and the address of their scheduler."""

import dataclasses
import ipaddress
import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mszoo.common.distributed.mindcluster import find_pod
from mszoo.common.distributed.rank_table import Server, find_table_file, read_rank_table
from mszoo.common.errors import UserError
from mszoo.common.log import log

from ..device.hardware import mounted_devices
from ..options.training import TrainOptions

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 18118  # for several nodes, which cannot agree on a free one
DEFAULT_CPU_RANKS = 2
_TABLE_SECONDS = 600  # MindCluster completes the rank table only after all pods have started
_VISIBLE_DEVICES = {"Ascend": "ASCEND_RT_VISIBLE_DEVICES", "GPU": "CUDA_VISIBLE_DEVICES"}


@dataclass(frozen=True)
class Topology:
    device: str
    ranks_per_node: int
    num_nodes: int
    node_rank: int
    master_addr: str
    master_port: int  # 0: any that is free
    runs_scheduler: bool
    device_ids: tuple[int, ...]  # as this node or container counts them; empty: the first visible ones
    rank_table: Path | None

    @property
    def is_whole_job(self) -> bool:
        return self.num_nodes == 1 and self.runs_scheduler

    @property
    def size(self) -> int:
        return self.ranks_per_node * self.num_nodes

    @property
    def local_ranks(self) -> range:
        return range(self.node_rank * self.ranks_per_node, (self.node_rank + 1) * self.ranks_per_node)

    def cluster_variables(self) -> dict[str, str]:
        """Return the variables that describe the job to MindSpore, as msrun sets them.

        If the scheduler is to run on this node, check that it can listen at its address.
        """
        try:
            address = str(socket.getaddrinfo(self.master_addr, None)[0][4][0])
            port = _try_port(address, self.master_port) if self.runs_scheduler else self.master_port
        except OSError as error:
            raise UserError(
                f"the scheduler's address {self.master_addr}:{self.master_port} cannot be used ({error.strerror}); "
                "check --master_addr and --master_port"
            ) from None
        size = str(self.size)
        return {"MS_WORKER_NUM": size, "RANK_SIZE": size, "MS_SCHED_HOST": address, "MS_SCHED_PORT": str(port)}

    def rank_variables(self, rank: int) -> dict[str, str]:
        """Return the variables of one rank, as msrun sets them. DEVICE_ID counts from 0 among the visible devices."""
        return {
            "MS_ROLE": "MS_WORKER",
            "MS_NODE_ID": str(rank),
            "MS_NODE_RANK": str(self.node_rank),
            "RANK_ID": str(rank),
            "DEVICE_ID": str(rank % self.ranks_per_node),
        }

    def describe_ranks(self) -> str:
        """Say how many ranks this node has, for a message."""
        if len(self.local_ranks) < self.size:
            return f"{len(self.local_ranks)} of the job's {self.size} ranks"
        return "1 rank" if self.size == 1 else f"{self.size} ranks"

    def environment(self, inherited: Mapping[str, str] = os.environ) -> dict[str, str]:
        """Return the inherited environment, with this node's devices and rank table."""
        # MS_ENABLE_TFT turns on MindCluster's recovery of single processes, which the training loop does not support.
        environ = {name: value for name, value in inherited.items() if name not in ("RANK_TABLE_FILE", "MS_ENABLE_TFT")}
        if self.device_ids and self.device != "CPU":
            variable, ids = _VISIBLE_DEVICES[self.device], ",".join(map(str, self.device_ids))
            if not set(ids.split(",")) <= set(environ.get(variable, ids).split(",")):
                raise UserError(
                    f"{self.rank_table} names devices {ids}, but {variable} is {environ[variable]}; unset the "
                    "variable, or add those devices to it"
                )
            environ[variable] = ids
        if self.rank_table and self.device == "Ascend":
            environ["RANK_TABLE_FILE"] = str(self.rank_table.absolute())
        return environ


def plan_topology(options: TrainOptions, device: str, visible: int | None) -> Topology:
    """Work out the topology from the options, a MindCluster pod's variables and a rank table.

    `visible` counts this node's devices, and is None on a CPU.
    """
    if options.device_id:
        raise UserError("--device_id picks one device; with --run_distribute, choose the devices with --rank_table")
    if pod := find_pod():
        options = _fill_in(options, "this MindCluster job", **pod.options)
        if options.max_restarts and not pod.is_whole_job:  # a restart needs a new port, and only one is forwarded
            raise UserError("--max_restarts cannot restart several pods; let MindCluster restart them, with --resume")
    table, servers = None, []
    if given := options.rank_table or os.environ.get("RANK_TABLE_FILE"):
        servers = read_rank_table(Path(given), _TABLE_SECONDS if pod else 0)
        table = find_table_file(Path(given))
        options = _fill_in(options, table, device_num=len(servers) * len(servers[0].devices), num_nodes=len(servers))
        if device == "CPU" and options.device_target != "CPU":
            log.warning("%s lists NPUs, but MindSpore finds none, so the ranks run on the CPU; try mszoo doctor", table)

    num_nodes = options.num_nodes or 1
    per_node, rest = divmod(options.device_num or num_nodes * (visible or DEFAULT_CPU_RANKS), num_nodes)
    if rest:
        raise UserError(f"--device_num {options.device_num} is not a multiple of --num_nodes {num_nodes}")
    if visible is not None and per_node > visible:
        raise UserError(
            f"this node must run {per_node} ranks, but has {visible} visible {device} devices; lower --device_num, or "
            "make more devices visible"
        )

    node_rank = _node_rank(options, servers, num_nodes)
    ids = servers[node_rank].devices if servers else ()
    if device == "Ascend":
        ids = _logical_ids(ids, table)
    runs_scheduler = pod.runs_scheduler if pod else node_rank == 0
    if num_nodes > 1 or not runs_scheduler:
        address, port = options.master_addr or _first_address(servers), options.master_port or DEFAULT_PORT
    elif pod or options.master_addr in (None, LOOPBACK, "localhost"):
        address, port = LOOPBACK, options.master_port or 0
    else:
        raise UserError(
            "a job on one node uses only the loopback address; leave --master_addr out, or give --num_nodes"
        )
    return Topology(device, per_node, num_nodes, node_rank, address, port, runs_scheduler, ids, table)


def _fill_in(options: TrainOptions, source: object, **values: Any) -> TrainOptions:
    """Set the options that `source` decides, and refuse those that contradict it."""
    for name, value in values.items():
        if (given := getattr(options, name)) not in (None, value):
            if name == "device_num":
                raise UserError(
                    f"you asked for {given} devices, but {source} has {value}; correct that number (the launch "
                    "script's first argument, or --device_num), or leave it out"
                )
            raise UserError(f"--{name} is {given}, but in {source} it is {value}; correct --{name} or leave it out")
    return dataclasses.replace(options, **values)


def _node_rank(options: TrainOptions, servers: list[Server], num_nodes: int) -> int:
    if options.node_rank is not None:
        if options.node_rank >= num_nodes:
            raise UserError(f"--node_rank is {options.node_rank}, but the job has {num_nodes} nodes; see --num_nodes")
        return options.node_rank
    mine = [0] if num_nodes == 1 else [index for index, server in enumerate(servers) if _is_local(server.address)]
    if len(mine) != 1:
        raise UserError(
            f"cannot tell which of the {num_nodes} nodes this is; give --node_rank, from 0 to {num_nodes - 1}"
        )
    return mine[0]


def _logical_ids(ids: tuple[int, ...], table: Path | None) -> tuple[int, ...]:
    """Translate a table's physical NPU ids. A container that was given NPUs 4 to 7 counts them from 0."""
    if list(ids) != sorted(ids):
        raise UserError(f"rank table {table}: on each server, device_id must increase with rank_id")
    if not (mounted := mounted_devices("Ascend")):
        return ids
    if absent := sorted(set(ids) - set(mounted)):
        raise UserError(
            f"rank table {table} names device {absent[0]}, but this node or container has only the devices {mounted}; "
            "correct the table"
        )
    return tuple(map(mounted.index, ids))


def _first_address(servers: list[Server]) -> str:
    try:
        return str(ipaddress.ip_address(servers[0].address))
    except (IndexError, ValueError):  # there is no table, or it gives its servers names
        raise UserError("a job on several nodes needs the IP address of node 0; give --master_addr") from None


def _is_local(address: str) -> bool:
    try:
        _try_port(str(ipaddress.ip_address(address)), 0)
    except (ValueError, OSError):
        return False
    return True


def _try_port(address: str, port: int) -> int:
    """Return `port`, or a free one for 0. Raises OSError if this node cannot listen there. Nothing is sent."""
    with socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
        return probe.getsockname()[1]
