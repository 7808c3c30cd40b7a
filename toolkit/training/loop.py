"""The training loop. It knows no model."""

import contextlib
import dataclasses
import functools
import signal
from collections.abc import Mapping, Sequence
from typing import Any

from mindspore import nn

from mszoo.common.callbacks.checkpoints import Checkpoints
from mszoo.common.callbacks.console import Console, DataWait, Meter
from mszoo.common.callbacks.profiler import Profiler
from mszoo.common.callbacks.reports import Curves, MetricsFile, Samples
from mszoo.common.callbacks.tensorboard import TensorBoard
from mszoo.common.callbacks.time_limit import TimeLimit
from mszoo.common.errors import Stopped, UserError
from mszoo.common.events import Callback, Event, Progress
from mszoo.common.log import log
from mszoo.common.lr import Schedule
from mszoo.common.signals import StopRequest

from ..data.loader import Batches, Dataset, load
from ..data.overlap import warn_of_overlap
from ..nn.parameters import count_parameters
from .data_check import check_data
from .data_timing import time_data
from .optimizers import Optimizer
from .resume import check_ranks_agree, describe_run, restore
from .run import Run
from .run_folder import RunFolder
from .step_runner import StepRunner
from .train_state import TrainState
from .train_step import TrainStep
from .validation import Validation, Validator


def fit(
    run: Run,
    network: nn.Cell,
    loss: nn.Cell,
    dataset: Dataset,
    optimizer: Optimizer,
    schedule: Schedule,
    num_steps: int,
    *,
    validation: Validation | None = None,
    network_settings: Mapping[str, Any] | None = None,
    extras: Sequence[str] = (),
    callbacks: Sequence[Callback] = (),
) -> Progress:
    """Train `network` until `num_steps` optimizer steps are done.

    `loss(*batch)` calls the network and returns the loss, or the loss and one scalar for each name in
    `extras`. `network_settings` go into checkpoints, for whoever has to build the network again.
    `callbacks` are called before the first step, after each step, and after each validation.
    """
    if validation and validation.origin.val_fraction:  # checkpoints record it, for eval.py and for a resume
        recorded = dataclasses.replace(run.options, val_fraction=validation.origin.val_fraction)
        run = dataclasses.replace(run, options=recorded)
    options, ranks = run.options, run.ranks
    if len(dataset) == 0:
        raise UserError("the training set is empty; check --data_dir")
    batches = Batches(dataset, options.seed, run.batch_size, ranks.rank, ranks.size)
    if options.only_inspects_data:
        if options.check_data:
            check_data(run, dataset, validation.files if validation else None)
        else:
            time_data(run, batches)
        return Progress()
    if num_steps == 0 and validation is None:
        raise UserError("a run of 0 steps only validates, and there is no validation data; give --eval_data_dir")
    if options.patience and (validation is None or validation.origin.is_test):
        raise UserError("--patience needs validation data that is not a test split; give --eval_data_dir")
    if (window := options.profile_window()) and window.start > num_steps:
        raise UserError(f"--profile {options.profile} begins after the last step, {num_steps}")
    step = TrainStep(loss, optimizer, options, ranks.size, len(extras))
    state = TrainState(network, step)
    header = describe_run(run, batches, network_settings or {})
    if validation:
        header |= {"validation": validation.fingerprint(options), "score": validation.key}
        if run.folder:
            warn_of_overlap(header, validation.files)
        if run.checkpoint and run.continuing:  # the earlier run may have trained on what this one holds out
            warn_of_overlap(run.checkpoint[1].header, validation.files)
    check_ranks_agree(run, header, num_steps, validates=validation is not None)
    progress = restore(run, state, header, schedule, num_steps)
    _announce(run, network, len(dataset), num_steps, validation)

    with contextlib.ExitStack() as stack:
        passes = range(progress.step * options.accumulate, num_steps * options.accumulate)
        stream = stack.enter_context(load(batches, passes, run.num_workers))
        runner = StepRunner(step, stream, options, extras)  # meets bad data before the wait for compilation
        stop = stack.enter_context(StopRequest())
        validator = Validator(validation, run, network, state, num_steps)
        chain: list[Callback] = [Meter(options.print_freq, run.global_batch_size), DataWait(run.num_workers)]
        chain.append(stack.enter_context(Console(progress.step, num_steps)))
        checkpoints = None
        if run.folder:  # only rank 0 writes
            save = functools.partial(state.save, header)
            checkpoints = Checkpoints(run.folder, save, options.save_freq, options.keep_checkpoint_max)
            chain += [*_reporters(run, run.folder, state, progress, stack), *callbacks, checkpoints]
        else:
            chain += callbacks
        chain.append(TimeLimit(run.deadline, stop))

        if validation and run.resuming:
            validator.read_best(progress, header["validation"])
        network.set_train(True)
        _notify(chain, Event(progress, num_steps))
        while True:
            if validator.is_due(progress):
                if checkpoints:
                    checkpoints.save_last(progress)  # a validation can be long, and can fail
                _notify(chain, validator.validate(progress))
            if progress.step == num_steps or validator.is_out_of_patience(progress):
                break
            rates = [schedule(number) for number in runner.next_round(progress.step, num_steps)]
            figures, stopping = runner.take_round(progress.step + 1, rates, stop)
            for lr, values in zip(rates, figures, strict=True):
                progress.step, progress.lr = progress.step + 1, lr
                _notify(chain, Event(progress, num_steps, values))
            if stopping:
                if checkpoints:
                    checkpoints.save_last(progress)
                ranks.wait_for_all()  # a rank that left now could take rank 0 down while it writes
                message = f"stopped and saved at step {progress.step}; add --resume to resume the run"
                raise runner.bad_data or Stopped(message, stop.signum or signal.SIGTERM)

    if ranks.size > 1:
        ranks.copy_from_first(state.buffers)
        ranks.check_equal(state.tensors, "at the end")
    validator.sum_up(progress)
    log.info("finished at step %d%s", progress.step, f"; the run is in {run.folder.path}" if run.folder else "")
    return progress


def _reporters(
    run: Run, folder: RunFolder, state: TrainState, progress: Progress, stack: contextlib.ExitStack
) -> list[Callback]:
    """Return the callbacks that write reports into the run folder. `stack` closes them."""
    options = run.options
    folder.write_config(options)
    if run.continuing or not run.resuming:
        folder.keep_earlier_reports()
    profiler = stack.enter_context(Profiler(folder.path / "profile", options.profile_window(), run.device))
    metrics = MetricsFile(folder.metrics, progress)
    histograms = state.network if options.histograms else {}
    board = TensorBoard(folder.path / "tensorboard", progress.step, histograms, options.val_freq)
    stack.callback(board.close)
    curves, samples = Curves(folder.path / "curves.png", metrics.records), Samples(folder.path / "samples")
    return [profiler, metrics, curves, samples, board]


def _notify(callbacks: Sequence[Callback], event: Event) -> None:
    for callback in callbacks:
        callback(event)


def _announce(run: Run, network: nn.Cell, samples: int, num_steps: int, validation: Validation | None) -> None:
    if run.folder:
        log.info("run folder: %s", run.folder.path)
    log.info("%s parameters on %s; %d training samples", f"{count_parameters(network):,}", run.device, samples)
    log.info(
        "%d steps at global batch %d (%d per pass x %d ranks x %d accumulated), peak lr %g",
        *(num_steps, run.global_batch_size, run.batch_size, run.ranks.size, run.options.accumulate),
        run.options.lr,
    )
    if validation is None and run.validates_at_start:
        log.warning("without validation data, nothing shows if this run makes its weights worse; give --eval_data_dir")
    elif validation is None:
        log.info("no validation data, so no scores and no best.ckpt; --val_fraction or --eval_data_dir gives some")
    elif validation.origin.is_test:
        log.info("no validation data, so the test split is only logged, and best.ckpt follows the latest weights")
