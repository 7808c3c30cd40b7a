"""This process's place in a job, and what ranks say to each other between steps."""

import json
import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from mindspore import Parameter, Tensor, communication, ops

from ..errors import UserError, ZooError
from ..log import log
from ..options import TrainOptions
from ..weights import assign, to_arrays
from .adopt import LAUNCHER_PID

Item = TypeVar("Item")
Result = TypeVar("Result")
_BACKENDS = {"Ascend": "hccl", "GPU": "nccl", "CPU": "mccl"}
# How long a rank waits for another, which may be validating or saving. Dead ranks are found by other means.
_PATIENCE_SECONDS = "7200"


def in_job(environ: Mapping[str, str] = os.environ) -> bool:
    """Whether msrun, mpirun or a rank-table script started this process."""
    by_table = "RANK_TABLE_FILE" in environ and "RANK_ID" in environ
    return "MS_ROLE" in environ or "OMPI_COMM_WORLD_SIZE" in environ or by_table


def started_by_launcher() -> bool:
    return LAUNCHER_PID in os.environ


def join_job(options: TrainOptions, device: str) -> "Ranks":
    """Connect to the other ranks, if there are any. In msrun's scheduler process this ends with the job."""
    size_variables = ("MS_WORKER_NUM", "OMPI_COMM_WORLD_SIZE", "RANK_SIZE")
    size = next((os.environ[name] for name in size_variables if name in os.environ), None)
    if not options.run_distribute:
        if in_job() and size not in (None, "1"):  # each process would train a model of its own
            raise UserError(f"this process is one of {size} in a job; add --run_distribute")
        return Ranks()
    if not in_job():
        raise UserError("--run_distribute: no job to join; start the ranks with train.py's main(), or with msrun")
    if device == "CPU" and "MS_ROLE" not in os.environ:
        raise UserError("on a CPU only msrun can start ranks; run train.py by itself, with RANK_ID unset")
    if options.device_num is not None and size not in (None, str(options.device_num)):
        raise UserError(f"--device_num is {options.device_num}, but the job has {size} ranks")

    os.environ.setdefault("MS_RECEIVE_MSG_TIMEOUT", _PATIENCE_SECONDS)
    os.environ.setdefault("HCCL_EXEC_TIMEOUT", _PATIENCE_SECONDS)
    communication.init(_BACKENDS[device])
    if os.environ.get("MS_ROLE") == "MS_SCHED":
        raise SystemExit(0)  # MindSpore serves the job from its exit handler
    return Ranks(communication.get_rank(), communication.get_group_size())


@dataclass(frozen=True)
class Ranks:
    """Every rank must make the same calls, in the same order. The default is a job of one."""

    rank: int = 0
    size: int = 1

    def gather(self, value: Any) -> list[Any]:
        """Every rank's `value`, in order of rank. Values travel as JSON, which cannot carry code."""
        if self.size == 1:
            return [value]
        text = json.dumps(value).encode()
        words = int(self._all_gather(np.array([len(text) // 4 + 1], np.int32)).max())
        rows = self._all_gather(np.frombuffer(text.ljust(4 * words), np.int32))
        return [json.loads(row.tobytes()) for row in rows]

    def share(self, value: Any) -> Any:
        """Rank 0's `value`."""
        return self.gather(value if self.rank == 0 else None)[0]

    def wait_for_all(self) -> None:
        self.gather(None)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """`function` of each item, on every rank. Each item is computed once, by one rank."""
        shares = self.gather([function(items[i]) for i in range(self.rank, len(items), self.size)])
        return [shares[i % self.size][i // self.size] for i in range(len(items))]

    def concatenate(self, rows: np.ndarray) -> np.ndarray:
        """Every rank's float32 `rows`, in order of rank. For more numbers than JSON should carry."""
        if self.size == 1:
            return rows
        counts = self.gather(len(rows))
        padded = np.pad(rows, ((0, max(counts) - len(rows)), (0, 0)))
        parts = self._all_gather(padded.ravel()).reshape(self.size, *padded.shape)
        return np.concatenate([part[:count] for part, count in zip(parts, counts, strict=True)])

    def copy_from_first(self, params: Mapping[str, Parameter]) -> None:
        """Give `params` the values that they have on rank 0."""
        if self.size == 1 or not params:
            return
        arrays = to_arrays(params)
        content = b"".join(array.tobytes() for array in arrays.values())
        words = np.frombuffer(content + bytes(-len(content) % 4), np.int32)
        content = ops.Broadcast(0)((Tensor(words),))[0].asnumpy().tobytes()
        offset = 0
        for name, array in arrays.items():
            arrays[name] = np.frombuffer(content, array.dtype, array.size, offset).reshape(array.shape)
            offset += array.nbytes
        assign(params, arrays)

    def check_equal(self, params: Mapping[str, Parameter], when: str) -> None:
        checksum = 0
        for param in params.values():
            checksum = zlib.crc32(param.asnumpy().tobytes(), checksum)
        checksums = self.gather(checksum)
        if odd := [rank for rank, theirs in enumerate(checksums) if theirs != checksums[0]]:
            raise ZooError(f"the weights of ranks {odd} differ from those of rank 0 {when}")
        log.info("all %d ranks hold the same weights %s (checksum %08x)", self.size, when, checksum)

    def _all_gather(self, row: np.ndarray) -> np.ndarray:
        return ops.AllGather()(Tensor(row)).asnumpy().reshape(self.size, -1)
