"""Which ranks run on this node, on which devices, and where they meet."""

import dataclasses
import ipaddress
import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mszoo.common.distributed.mindcluster import Pod, find_pod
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
    num_nodes: int = 1
    node_rank: int = 0
    master_addr: str = LOOPBACK
    master_port: int | None = None  # None: any that is free
    device_ids: tuple[int, ...] = ()  # as this node or container counts them; empty: the first visible ones
    rank_table: Path | None = None
    runs_scheduler: bool = True

    @property
    def is_whole_job(self) -> bool:
        return self.num_nodes == 1 and self.runs_scheduler

    @property
    def size(self) -> int:
        return self.ranks_per_node * self.num_nodes

    @property
    def local_ranks(self) -> range:
        return range(self.node_rank * self.ranks_per_node, (self.node_rank + 1) * self.ranks_per_node)

    def check_master(self) -> None:
        """Refuse an address and port that this node's scheduler cannot listen on."""
        if not self.runs_scheduler or self.master_port is None:
            return
        try:
            family = socket.AF_INET6 if ":" in self.master_addr else socket.AF_INET
            socket.create_server((self.master_addr, self.master_port), family=family).close()
        except OSError as error:
            raise UserError(
                f"node 0 cannot listen on {self.master_addr}:{self.master_port} ({error.strerror}); "
                "check --master_addr and --master_port"
            ) from None

    def msrun_arguments(self) -> list[str]:
        arguments = {
            "worker_num": self.size,
            "local_worker_num": self.ranks_per_node,
            "node_rank": self.node_rank,
            "master_addr": self.master_addr,
            "master_port": self.master_port or _free_port(),
        }
        return [f"--{name}={value}" for name, value in arguments.items()]

    def environment(self, inherited: Mapping[str, str] = os.environ) -> dict[str, str]:
        """Return the environment for this node's ranks.

        msrun adds RANK_ID, RANK_SIZE and DEVICE_ID. It counts devices from 0, among the visible ones.
        """
        # With MS_ENABLE_TFT, msrun would hand its processes to MindCluster's agent instead of to our launcher.
        environ = {name: value for name, value in inherited.items() if name not in ("RANK_TABLE_FILE", "MS_ENABLE_TFT")}
        if self.device_ids and self.device != "CPU":
            variable, ids = _VISIBLE_DEVICES[self.device], list(map(str, self.device_ids))
            if variable in environ and not set(ids) <= set(environ[variable].split(",")):
                raise UserError(
                    f"{self.rank_table} names devices {','.join(ids)}, but {variable} is {environ[variable]}"
                )
            environ[variable] = ",".join(ids)
        if self.rank_table and self.device == "Ascend":
            environ["RANK_TABLE_FILE"] = str(self.rank_table.absolute())
        return environ


def plan_topology(options: TrainOptions, device: str, visible: int | None) -> Topology:
    """Work out the topology from the options, a MindCluster pod's variables and a rank table.

    `visible` counts this node's devices, and is None on a CPU.
    """
    if options.device_id:
        raise UserError("--device_id picks one device; with --run_distribute, choose devices by a rank table")
    if pod := find_pod():
        options = _options_in_pod(options, pod)
    table = options.rank_table
    if table is None and os.environ.get("RANK_TABLE_FILE"):
        table = Path(os.environ["RANK_TABLE_FILE"])
    servers = read_rank_table(table, _TABLE_SECONDS if pod else 0) if table else []
    table = find_table_file(table) if table else None
    if servers:
        num_nodes, per_node = len(servers), len(servers[0].devices)
        if options.device_num not in (None, num_nodes * per_node):
            raise UserError(f"{options.device_num} ranks were asked for, but {table} lists {num_nodes * per_node}")
        if options.num_nodes not in (None, num_nodes):
            raise UserError(f"--num_nodes is {options.num_nodes}, but {table} lists {num_nodes} servers")
    else:
        num_nodes = options.num_nodes or 1
        size = options.device_num or num_nodes * (visible or DEFAULT_CPU_RANKS)
        per_node, rest = divmod(size, num_nodes)
        if rest:
            raise UserError(f"--device_num {size} cannot be shared out over --num_nodes {num_nodes}")
    if visible is not None and per_node > visible:
        raise UserError(f"this node is to run {per_node} ranks, but has {visible} visible {device} devices")

    node_rank = _node_rank(options, servers, num_nodes)
    ids = servers[node_rank].devices if servers else ()
    if device == "Ascend" and list(ids) != sorted(ids):
        raise UserError(f"rank table {table}: on each server, device_id must rise with rank_id")
    if device == "Ascend" and (mounted := mounted_devices(device)):
        if absent := sorted(set(ids) - set(mounted)):
            raise UserError(f"rank table {table} names device {absent[0]}, but this node or container has {mounted}")
        ids = tuple(map(mounted.index, ids))  # a container that was given devices 4 to 7 counts them from 0
    if table and device == "CPU" and options.device_target != "CPU":
        log.warning(
            "%s lists NPUs, but MindSpore finds none here, so its ranks run on the CPU; try `mszoo doctor`", table
        )
    port: int | None
    if pod and not pod.is_whole_job:
        address, port, runs_scheduler = pod.master_addr, pod.master_port, pod.runs_scheduler
    else:
        address, runs_scheduler = _master(options, servers, num_nodes), node_rank == 0
        port = options.master_port or (DEFAULT_PORT if num_nodes > 1 else None)
    return Topology(device, per_node, num_nodes, node_rank, address, port, ids, table, runs_scheduler)


def _options_in_pod(options: TrainOptions, pod: Pod) -> TrainOptions:
    """Take the job's size and this node's place from the pod, and refuse options that contradict it."""
    for name in ("device_num", "num_nodes", "node_rank", "master_addr", "master_port"):
        given, actual = getattr(options, name), getattr(pod, name)
        if given not in (None, actual):
            raise UserError(f"--{name} is {given}, but in this MindCluster job it is {actual}; leave the option out")
    if options.max_restarts and not pod.is_whole_job:  # a restart needs a new port, and the service forwards only one
        raise UserError("--max_restarts cannot restart several pods; let MindCluster restart them, and give --resume")
    return dataclasses.replace(
        options, device_num=pod.device_num, num_nodes=pod.num_nodes, node_rank=pod.node_rank, master_addr=None
    )


def _node_rank(options: TrainOptions, servers: list[Server], num_nodes: int) -> int:
    if options.node_rank is not None:
        if options.node_rank >= num_nodes:
            raise UserError(f"--node_rank is {options.node_rank}, but the job has {num_nodes} nodes; see --num_nodes")
        return options.node_rank
    if num_nodes == 1:
        return 0
    mine = [index for index, server in enumerate(servers) if _is_local(server.address)]
    if len(mine) != 1:
        raise UserError(f"which of the {num_nodes} nodes is this? Give --node_rank, from 0 to {num_nodes - 1}")
    return mine[0]


def _master(options: TrainOptions, servers: list[Server], num_nodes: int) -> str:
    if num_nodes == 1:
        if options.master_addr not in (None, LOOPBACK, "localhost"):
            raise UserError("a job on one node listens on loopback alone; drop --master_addr, or give --num_nodes")
        return LOOPBACK
    if options.master_addr:
        return options.master_addr
    if not servers or not _is_address(servers[0].address):
        raise UserError("give --master_addr, the address of node 0")
    return servers[0].address


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def _is_local(address: str) -> bool:
    """Tell whether an address belongs to this node, by trying to bind it. Nothing is sent."""
    if not _is_address(address):
        return False
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
            probe.bind((address, 0))
    except OSError:
        return False
    return True


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]
