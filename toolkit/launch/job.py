"""One attempt at a job: this node's processes, from msrun's start to their end."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from collections.abc import Sequence
from pathlib import Path

from mszoo.common.distributed import reparenting
from mszoo.common.errors import ZooError

from ..cores import count_cores
from .topology import Topology

_START_SECONDS = 60
_SILENT_SECONDS, _A_YEAR = 300, 365 * 24 * 3600
_TAIL_LINES = 25
_CHATTER = b"[INFO] DISTRIBUTED"  # MindSpore prints these at any log level


class Job:
    def __init__(self, topology: Topology, logs: Path, scratch: Path) -> None:
        self.topology, self.logs = topology, logs
        self.roll = scratch / "roll"  # each process appends its name and pid to this file
        self.pids: dict[str, int] = {}
        self.statuses: dict[str, int] = {}  # in the order of ending; negative for a signal
        self._shown = 0

    @property
    def ranks(self) -> list[str]:
        return [str(rank) for rank in self.topology.local_ranks]

    def log_of(self, name: str) -> Path:
        return self.logs / ("scheduler.log" if name == reparenting.SCHEDULER else f"rank_{name}.log")

    def start(self, command: Sequence[str]) -> None:
        names = [*self.ranks, reparenting.SCHEDULER] if self.topology.runs_scheduler else self.ranks
        self.logs.mkdir(exist_ok=True)
        for name in names:
            self._keep_old_log(self.log_of(name))
        self.roll.write_text("")
        reparenting.adopt_orphans()

        environ = self.topology.environment() | {reparenting.LAUNCHER_PID: str(os.getpid()), "PYTHONUNBUFFERED": "1"}
        environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), environ.get("PATH", os.defpath)])
        environ.setdefault("GLOG_v", "3")  # MindSpore reports a normal start in dozens of warnings
        # Silence counts as death after this long, and a job may be suspended. On its own node we see a rank die.
        environ.setdefault("MS_NODE_TIMEOUT", str(_A_YEAR if self.topology.is_whole_job else _SILENT_SECONDS))
        if self.topology.device == "CPU":  # idle threads spin, and would take the other ranks' cores
            environ.setdefault("OMP_NUM_THREADS", str(max(count_cores() // self.topology.ranks_per_node, 1)))
        msrun = shutil.which("msrun", path=environ["PATH"])
        if msrun is None:
            raise ZooError("cannot find msrun, which comes with MindSpore; add its folder to PATH")
        arguments = [*self.topology.msrun_arguments(), f"--log_dir={self.logs}", "--worker_log_name=rank"]
        task = ["python3", "-I", reparenting.__file__, str(self.roll), str(self.topology.runs_scheduler), *command]
        started = subprocess.run(
            [msrun, *arguments, *task],
            env=environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,  # Ctrl-C is for the launcher, which passes it on in good order
        )
        if started.returncode:
            raise ZooError(f"msrun failed:\n{_last_lines(started.stderr)}")

        deadline = time.monotonic() + _START_SECONDS
        while len(self.pids) < len(names):
            if time.monotonic() > deadline:
                raise ZooError(f"msrun's processes did not start; see their logs in {self.logs}")
            time.sleep(0.05)
            self.pids = {name: int(pid) for name, pid in map(str.split, self.roll.read_text().splitlines())}

    def poll(self) -> None:
        """Note the processes that have ended, and show what this node's first rank has written."""
        ended = {}
        for name, pid in self.running().items():
            reaped, status = os.waitpid(pid, os.WNOHANG)
            if reaped:
                ended[name] = os.waitstatus_to_exitcode(status)
        # Of several that end together, one that was killed is the cause, and the rest follow from it.
        self.statuses.update(sorted(ended.items(), key=lambda item: item[1] != -signal.SIGKILL))
        with contextlib.suppress(OSError), self.log_of(self.ranks[0]).open("rb") as file:
            file.seek(self._shown)
            for line in file:
                if not line.endswith(b"\n"):  # still being written
                    break
                self._shown += len(line)
                if not line.startswith(_CHATTER):
                    print(line.decode(errors="replace"), end="", file=sys.stderr, flush=True)

    def running(self) -> dict[str, int]:
        return {name: pid for name, pid in self.pids.items() if name not in self.statuses}

    def ask_to_stop(self) -> None:
        for name, pid in self.running().items():
            if name != reparenting.SCHEDULER:
                os.kill(pid, signal.SIGTERM)

    def kill(self) -> None:
        """Kill and reap every process of the job. Data workers die with their ranks, and are reaped here too."""
        for pid in self.running().values():
            os.kill(pid, signal.SIGKILL)
        for name, pid in self.running().items():
            self.statuses[name] = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        for name in self.pids.keys() & set(self.ranks):  # msrun gives each rank a process group
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.killpg(self.pids[name], signal.SIGKILL)
                while True:
                    os.waitpid(-self.pids[name], 0)

    def last_words(self, name: str) -> str:
        return _last_lines(self.log_of(name).read_bytes())

    def lost_ranks(self) -> list[str]:
        """Return the ranks on other nodes that the scheduler has stopped hearing from. Only its node knows them."""
        if reparenting.SCHEDULER not in self.pids:
            return []
        silent = re.findall(r"node: (\d+) is timed out", self.log_of(reparenting.SCHEDULER).read_text(errors="replace"))
        return sorted(set(silent) - set(self.ranks), key=int)

    def _keep_old_log(self, path: Path) -> None:
        """Rename the last attempt's log, which says why it ended, before msrun overwrites it."""
        if path.exists():
            earlier = len(list(self.logs.glob(f"{path.stem}.*.log")))
            path.rename(path.with_suffix(f".{earlier + 1}.log"))


def serve_as_scheduler() -> None:
    """Make this process the scheduler that the environment describes. MindSpore serves from its exit handler."""
    import mindspore as ms

    os.environ.setdefault("MS_NODE_TIMEOUT", str(_SILENT_SECONDS))
    ms.set_device("CPU")
    ms.communication.init("mccl")
    reparenting.ignore_stop_signals()  # the ranks need the scheduler while they save


def _last_lines(output: bytes) -> str:
    lines = output.decode(errors="replace").strip().splitlines()
    return "\n".join(f"  | {line}" for line in lines[-_TAIL_LINES:])
