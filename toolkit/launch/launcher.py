"""The launcher for --run_distribute. It starts this node's ranks and monitors them until they end."""

import contextlib
import dataclasses
import inspect
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import yaml

from mszoo.common.distributed.mindcluster import find_pod
from mszoo.common.distributed.ranks import in_job, started_by_launcher
from mszoo.common.errors import Diverged, Stopped, UserError, ZooError
from mszoo.common.log import log
from mszoo.common.signals import STOP_SIGNALS, StopRequest

from ..device import count_devices, resolve_target
from ..options.training import TrainOptions
from ..training.run import micro_batch_size
from ..training.run_folder import RunFolder
from .job import SCHEDULER, Job, serve_as_scheduler
from .topology import Topology, plan_topology

T = TypeVar("T", bound=TrainOptions)
_LAUNCHER_OPTIONS = ("rank_table", "num_nodes", "node_rank", "master_addr", "master_port", "max_restarts")
_STOPPED = tuple(128 + signum for signum in STOP_SIGNALS)
_WOULD_RECUR = (UserError.status, Diverged.status)  # no use restarting after these
_GRACE_SECONDS = 20  # for ranks that end together


def launch(train: Callable[[T], object], options: T) -> None:
    """Call `train(options)`: here, or with --run_distribute in one new process for each rank."""
    pod = find_pod()
    if pod and not pod.is_whole_job and not options.run_distribute and not options.only_inspects_data:
        raise UserError("this is one of several pods of a MindCluster job; add --run_distribute")
    if not options.run_distribute or in_job():
        _refuse_unused_options(options)
        train(options)
        return

    if sys.platform != "linux":
        raise UserError("--run_distribute needs Linux, as MindSpore's collectives do; leave the option out")
    if pod and not pod.has_devices:
        log.info("this pod has no devices, so it runs only the scheduler")
        serve_as_scheduler()
        return
    device = resolve_target(options.device_target, training=True)
    topology = plan_topology(options, device, count_devices(device))
    micro_batch_size(options, topology.size)  # refuse now what every rank would refuse
    if topology.size == 1 and topology.is_whole_job:
        if options.max_restarts:
            raise UserError("--max_restarts needs two ranks or more; for one, repeat the command with --resume")
        unset = {name: getattr(TrainOptions, name) for name in _LAUNCHER_OPTIONS}
        device_id = topology.device_ids[0] if topology.device_ids and device != "CPU" else None
        train(dataclasses.replace(options, run_distribute=False, device_id=device_id, **unset))
    else:
        _run_with_restarts(Path(inspect.getfile(train)).absolute(), options, topology)


def _run_with_restarts(script: Path, options: TrainOptions, topology: Topology) -> None:
    deadline = time.monotonic() + options.seconds_allowed()
    folder = RunFolder.create(options.output, model=script.parent.name)
    options = dataclasses.replace(options, output=folder.path, config=None, device_num=topology.size)
    # Other nodes write only their ranks' logs, and may see the same folder.
    claim = folder.claim(options.resume) if topology.node_rank == 0 else contextlib.nullcontext()
    with claim, StopRequest() as stop:
        for restarts_left in range(options.max_restarts, -1, -1):
            if options.max_time:  # a restart must not wind the clock back
                options = dataclasses.replace(options, max_time=f"{max(deadline - time.monotonic(), 0):.0f}s")
            try:
                return _attempt(script, options, topology, folder, stop)
            except ZooError as error:
                if not restarts_left or stop.signum or error.status in _WOULD_RECUR + _STOPPED:
                    raise
                log.warning("%s\n  restarting from the last checkpoint (%d restarts left)", error, restarts_left - 1)
                options = dataclasses.replace(options, resume=True)
                if topology.master_port:  # or a quick node would register with the scheduler that is ending
                    topology = dataclasses.replace(topology, master_port=topology.master_port + 1)


def _refuse_unused_options(options: TrainOptions) -> None:
    if started_by_launcher():
        return
    given = [name for name in _LAUNCHER_OPTIONS if getattr(options, name) != getattr(TrainOptions, name)]
    if not options.run_distribute and options.device_num not in (None, 1):
        given.append("device_num")
    if given and options.run_distribute:
        raise UserError(
            f"--{given[0]} has no effect, because another launcher has already started this rank; leave the option out"
        )
    if given:
        raise UserError(f"--{given[0]} needs --run_distribute")


def _attempt(script: Path, options: TrainOptions, topology: Topology, folder: RunFolder, stop: StopRequest) -> None:
    log.info(
        "starting %s on this node (device: %s); the logs are in %s",
        *(topology.describe_ranks(), topology.device, folder.rank_logs),
    )
    if not topology.is_whole_job:
        log.info("waiting for all nodes to connect to %s:%d", topology.master_addr, topology.master_port)
    with tempfile.TemporaryDirectory(prefix="mszoo-") as scratch:
        config = Path(scratch, "options.yaml")
        config.write_text(yaml.safe_dump(options.as_dict()), encoding="utf-8")
        job = Job(topology, folder.rank_logs)
        try:
            job.start([sys.executable, str(script), "--config", str(config)])
            failed = _watch(job, stop)
        finally:
            job.kill()
    if failed is not None:
        raise _explain(job, failed, stop, topology.node_rank == 0 and folder.is_unused())


def _watch(job: Job, stop: StopRequest) -> str | None:
    """Wait until the ranks end. Return the name of the first process that failed, or None."""
    asked, deadline = False, float("inf")
    while True:
        if stop.signum and not asked:
            log.info("asking the ranks to finish the step and save")
            job.ask_to_stop()
            asked = True
        job.poll()
        bad = [name for name, status in job.statuses.items() if status]
        failed = min(bad, key=lambda name: job.statuses[name] in _STOPPED, default=None)  # a cause, if there is one
        if all(rank in job.statuses for rank in job.ranks):
            return failed if any(job.statuses[rank] for rank in job.ranks) else None
        if failed is not None:
            if job.statuses[failed] not in _STOPPED or time.monotonic() > deadline:
                return failed
            deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
        time.sleep(0.1)


def _explain(job: Job, name: str, stop: StopRequest, is_unused: bool) -> ZooError:
    status = job.statuses[name]
    if status in _STOPPED or (stop.signum and status == -signal.SIGTERM):
        return Stopped("the job was stopped", stop.signum or signal.SIGTERM)
    if lost := job.lost_ranks():
        return ZooError(
            f"lost contact with rank {', '.join(map(str, lost))}; see the launcher's output on that rank's node for "
            "the reason"
        )
    who = "the scheduler" if name == SCHEDULER else name.replace("_", " ")
    how = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"failed with status {status}"
    already_shown = name == job.ranks[0]
    if status == UserError.status and is_unused:  # the logs go with the folder
        return UserError(f"{who} could not start the run" + ("" if already_shown else f":\n{job.end_of_log(name)}"))
    log_end = "" if already_shown else f", which ends:\n{job.end_of_log(name)}"
    error = ZooError(f"{who} {how}. Its log is {job.log_of(name)}{log_end}")
    error.status = status if status > 0 else 1
    return error
