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
from ..data.problems import tolerating
from ..device import count_devices, use_device
from ..options.training import TrainOptions
from ..sources.header import model_folder
from ..weights.format import Checkpoint
from .run_folder import RunFolder, read_continued

_MOST_WORKERS = 16  # by default: each holds a batch, and some memory of its own


@dataclass(frozen=True)
class Run:
    options: TrainOptions
    device: str
    ranks: Ranks
    batch_size: int  # per rank and pass
    folder: RunFolder | None  # rank 0 alone has one, so no other rank can write
    checkpoint: tuple[Path, Checkpoint] | None  # what rank 0 resumes from
    resuming: bool
    model: str | None = None  # the name of the model's directory
    continuing: bool = False  # the checkpoint is another run's
    deadline: float = math.inf  # of --max_time, on the monotonic clock

    @property
    def global_batch_size(self) -> int:
        return self.batch_size * self.ranks.size * self.options.accumulate

    @property
    def needs_first_weights(self) -> bool:
        """A resumed run has its own, and one that only inspects its data needs none."""
        return not (self.resuming or self.options.only_inspects_data)

    @property
    def validates_at_start(self) -> bool:
        return self.options.val_at_start or self.options.continue_from is not None

    @property
    def num_workers(self) -> int:
        """A CPU needs its cores for the step. A card's rank keeps two for launching kernels, and loads on the rest."""
        if self.options.num_workers is not None:
            return self.options.num_workers
        if (cards := count_devices(self.device)) is None:
            return 1
        return min(max(count_host_cores() // min(self.ranks.size, cards) - 2, 1), _MOST_WORKERS)

    def count_steps(self, steps_per_epoch: float) -> int:
        """Return the length of the run, from --num_steps or --epochs."""
        if self.options.num_steps is not None:
            return self.options.num_steps
        if self.options.epochs is None:
            raise UserError("give --num_steps or --epochs")
        return math.ceil(self.options.epochs * steps_per_epoch - 1e-6)


@contextlib.contextmanager
def start_run(options: TrainOptions, script: str) -> Iterator[Run]:
    """Set up everything that must come before the first tensor. `script` is train.py's `__file__`."""
    deadline = time.monotonic() + options.seconds_allowed()
    with contextlib.ExitStack() as stack:
        stack.enter_context(console_log())
        stack.enter_context(tolerating(options.skip_bad or options.check_data))
        device = use_device(options)
        ranks = join_job(device, options.run_distribute, options.device_num)
        batch_size = batch_per_pass(options, ranks.size)
        ms.set_seed(options.seed)
        model, folder, checkpoint = model_folder(script).name, None, None
        if ranks.rank == 0 and not options.only_inspects_data:
            folder = RunFolder.create(options.output, model)
            if not started_by_launcher():  # the launcher holds the claim itself, across restarts
                stack.enter_context(folder.claim(options.resume))
            stack.enter_context(_log_to_file(folder.log))
            checkpoint = folder.latest_checkpoint() if options.resume else None
        continuing = ranks.share(bool(folder and not checkpoint and options.continue_from))
        if continuing and folder and options.continue_from:
            checkpoint = options.continue_from, read_continued(options.continue_from)
        resuming = ranks.share(checkpoint is not None)
        yield Run(options, device, ranks, batch_size, folder, checkpoint, resuming, model, continuing, deadline)


def batch_per_pass(options: TrainOptions, num_ranks: int) -> int:
    if options.batch_size is not None:
        return options.batch_size
    if options.global_batch_size is None:
        raise UserError("give --batch_size or --global_batch_size")
    batch_size, rest = divmod(options.global_batch_size, num_ranks * options.accumulate)
    if rest:
        raise UserError(
            f"--global_batch_size {options.global_batch_size} cannot be shared out over {num_ranks} ranks "
            f"and --accumulate {options.accumulate}; change it, or give --batch_size"
        )
    return batch_size


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Ignore a failed write. The next checkpoint reports a full disk, which saves a traceback for each line."""


@contextlib.contextmanager
def _log_to_file(path: Path) -> Iterator[None]:
    handler = _LogFile(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    try:
        yield
    except ZooError as error:
        handler.emit(
            logging.LogRecord(
                log.name, logging.INFO if isinstance(error, Stopped) else logging.ERROR, "", 0, str(error), None, None
            )
        )
        raise
    finally:
        log.removeHandler(handler)
        with contextlib.suppress(OSError):
            handler.close()
