"""Starting a run: the device, the other ranks, the folder and its log."""

import contextlib
import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import mindspore as ms

from mszoo.common.distributed.ranks import Ranks, join_job, started_by_launcher
from mszoo.common.errors import Stopped, UserError, ZooError
from mszoo.common.log import console_log, log

from ..cores import count_host_cores
from ..data.loader import Batches, Dataset
from ..data.problems import holding_warnings, tolerating
from ..device import count_devices, use_device
from ..options.training import TrainOptions, check_data_dir
from ..sources.header import model_folder
from ..weights.format import Checkpoint
from .run_folder import RunFolder, read_continued

_MOST_WORKERS = 16  # by default: each holds a batch, and some memory of its own


@dataclass(frozen=True)
class Run:
    """A training run on one rank: its options, device, ranks and folder. `start_run` creates it."""

    options: TrainOptions
    model: str  # the name of the model's directory
    device: str
    ranks: Ranks
    batch_size: int  # the size of one micro-batch on one rank
    deadline: float  # the value of time.monotonic() at which --max_time ends
    folder: RunFolder | None  # None on all ranks except rank 0, so only rank 0 writes the run's files
    checkpoint: Checkpoint | None  # what the run resumes or continues from; only rank 0 reads it
    checkpoint_path: Path | None
    resuming: bool  # the weights come from a checkpoint, so the run needs no initial weights
    continuing: bool  # the checkpoint comes from another run, by --continue_from

    @property
    def global_batch_size(self) -> int:
        return self.batch_size * self.ranks.size * self.options.accumulate

    @property
    def validates_at_start(self) -> bool:
        return self.options.val_at_start or self.options.continue_from is not None

    @property
    def num_workers(self) -> int:
        """The number of data workers. By default 1 on a CPU. On an NPU or GPU, the rank's cores minus two."""
        if self.options.num_workers is not None:
            return self.options.num_workers
        if (devices := count_devices(self.device)) is None:
            return 1
        return min(max(count_host_cores() // min(self.ranks.size, devices) - 2, 1), _MOST_WORKERS)

    def batches_of(self, dataset: Dataset) -> Batches:
        """Return this rank's batches."""
        if len(dataset) == 0:
            raise UserError("the training set is empty; check --data_dir")
        return Batches(dataset, self.options.seed, self.batch_size, self.ranks.rank, self.ranks.size)

    def count_steps(self, steps_per_epoch: float) -> int:
        """Return the length of the run, from --num_steps or --epochs."""
        if self.options.num_steps is not None:
            return self.options.num_steps
        if self.options.epochs is None:
            raise UserError("give --num_steps or --epochs")
        return math.ceil(self.options.epochs * steps_per_epoch - 1e-6)


@contextlib.contextmanager
def start_run(options: TrainOptions, script: str) -> Iterator[Run]:
    """Choose the device, join the other ranks, set the seed and open the run folder. Pass `__file__` as `script`."""
    check_data_dir(options.data_dir)
    deadline = time.monotonic() + options.seconds_allowed()
    with contextlib.ExitStack() as stack:
        stack.enter_context(console_log())
        stack.enter_context(tolerating(options.skip_bad or options.check_data))
        if options.check_data:
            stack.enter_context(holding_warnings())
        device = use_device(options)
        ranks = join_job(device, options.run_distribute, options.device_num)
        batch_size = micro_batch_size(options, ranks.size)
        ms.set_seed(options.seed)
        model, folder, path, checkpoint = model_folder(script).name, None, None, None
        if ranks.rank == 0 and not options.only_inspects_data:
            folder = RunFolder.create(options.output, model)
            if not started_by_launcher():  # the launcher holds the claim itself, across restarts
                stack.enter_context(folder.claim(options.resume))
            stack.enter_context(_log_to_file(folder.log))
            if options.resume:
                path, checkpoint = folder.latest_checkpoint()
        continuing = ranks.share(bool(folder and options.continue_from and not checkpoint))
        if continuing and folder and options.continue_from:
            path, checkpoint = options.continue_from, read_continued(options.continue_from)
        resuming = ranks.share(checkpoint is not None)
        yield Run(options, model, device, ranks, batch_size, deadline, folder, checkpoint, path, resuming, continuing)


def micro_batch_size(options: TrainOptions, num_ranks: int) -> int:
    if options.batch_size is not None:
        return options.batch_size
    if options.global_batch_size is None:
        raise UserError("give --batch_size or --global_batch_size")
    batch_size, rest = divmod(options.global_batch_size, num_ranks * options.accumulate)
    if rest:
        raise UserError(
            f"--global_batch_size {options.global_batch_size} is not divisible by {num_ranks} ranks x "
            f"--accumulate {options.accumulate}; change it, or give --batch_size"
        )
    return batch_size


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Ignore a failed write, to avoid a traceback for each log line. The next checkpoint reports a full disk."""


@contextlib.contextmanager
def _log_to_file(path: Path) -> Iterator[None]:
    handler = _LogFile(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    try:
        yield
    except ZooError as error:
        level = "INFO" if isinstance(error, Stopped) else "ERROR"  # the script prints it, after this file has closed
        handler.emit(logging.makeLogRecord({"levelname": level, "msg": str(error)}))
        raise
    finally:
        log.removeHandler(handler)
        with contextlib.suppress(OSError):
            handler.close()
