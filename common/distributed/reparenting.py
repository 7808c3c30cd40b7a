"""Makes the processes that msrun starts into children of our launcher. Linux only, like msrun's collectives.

Left to itself, msrun neither forwards signals nor tells how a rank ended. So it starts this file in each
process and exits. The launcher, as a subreaper, inherits them, and each then becomes the real program.
Any Python can run this file, so it imports nothing but the standard library.
"""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

LAUNCHER_PID = "MSZOO_LAUNCHER_PID"
SCHEDULER = "scheduler"
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    """Have Linux kill this process when its parent dies, even by SIGKILL. The setting outlives exec."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def ignore_stop_signals() -> None:
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, signal.SIG_IGN)


def _become(roll: str, runs_scheduler: str, *command: str) -> None:
    is_scheduler = os.environ["MS_ROLE"] == "MS_SCHED"
    if is_scheduler and runs_scheduler != "True":  # msrun starts one wherever the master's address is local
        return
    launcher = int(os.environ[LAUNCHER_PID])
    while os.getppid() != launcher:
        os.kill(launcher, 0)  # raises if the launcher is gone
        time.sleep(0.02)
    die_with_parent()
    if is_scheduler:  # a job scheduler signals every process, and the ranks need this one while they save
        ignore_stop_signals()
    with Path(roll).open("a") as file:
        print(SCHEDULER if is_scheduler else os.environ["RANK_ID"], os.getpid(), file=file)
    os.execv(command[0], command)


if __name__ == "__main__":
    _become(*sys.argv[1:])
