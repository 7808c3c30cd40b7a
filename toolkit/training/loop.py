"""The training loop that all models share. common/README.md describes one step of it."""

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

from ..data.loader import Dataset, load
from ..nn.parameters import count_parameters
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
    validation: Validation | None = None,
    settings: Mapping[str, Any] | None = None,
    callbacks: Sequence[Callback] = (),
) -> Progress:
    """Train `network` until `num_steps` optimizer steps are done.

    `loss(*batch)` calls the network and returns the loss. To log more values, give the `loss` cell a tuple of names
    `EXTRAS`, and return one scalar for each name after the loss. `settings` are the network's settings. Checkpoints
    store them, so that the network can be rebuilt. `callbacks` are called before the first step, after each step, and
    after each validation.
    """
    if validation and not validation.data.validation:
        validation = None
    if validation and (fraction := validation.data.origin.val_fraction):  # for eval.py, and for a resume
        is_automatic = run.options.val_fraction is None or run.options.val_fraction_is_automatic
        options = dataclasses.replace(run.options, val_fraction=fraction, val_fraction_is_automatic=is_automatic)
        run = dataclasses.replace(run, options=options)
    _refuse_idle_options(run, num_steps, validation)
    options, ranks, batches = run.options, run.ranks, run.batches_of(dataset)
    step = TrainStep(loss, optimizer, options, ranks.size)
    state = TrainState(network, step)
    header = describe_run(run, batches, settings or {}, validation)
    check_ranks_agree(run, header, num_steps)
    progress = restore(run, state, header, schedule, num_steps)
    _announce(run, network, len(dataset), num_steps, validation)
    if run.resuming and progress.step == num_steps:
        log.info("this run has already done all its steps, so nothing is trained")

    with contextlib.ExitStack() as stack:
        micro_batches = range(progress.step * options.accumulate, num_steps * options.accumulate)
        stream = stack.enter_context(load(batches, micro_batches, run.num_workers))
        runner = StepRunner(step, stream, options)  # finds bad data before the wait for compilation
        stop = stack.enter_context(StopRequest())
        save = functools.partial(state.save, header)
        checkpoints = Checkpoints(run.folder, save, options.save_freq, options.keep_checkpoint_max)
        chain: list[Callback] = [
            Meter(options.print_freq, run.global_batch_size),
            DataWait(run.num_workers),
            stack.enter_context(contextlib.closing(Console(progress.step, num_steps, settings))),
            *(_reporters(run, run.folder, state, progress, stack) if run.folder else []),
            *callbacks,
            checkpoints,
            TimeLimit(run.deadline, stop),
        ]
        validator = Validator(validation, run, network, state, progress, num_steps) if validation else None
        if validator and run.resuming:
            validator.read_best(header["validation"])

        network.set_train(True)
        _notify(chain, Event(progress, num_steps))
        while True:
            if validator and validator.is_due():
                checkpoints.save_last(progress)  # a validation can be long, and can fail
                _notify(chain, validator.validate())
            if progress.step == num_steps or (validator and validator.is_out_of_patience()):
                break
            lrs = [schedule(number) for number in runner.next_steps(progress.step, num_steps)]
            results, stopping = runner.take_steps(progress.step + 1, lrs, stop)
            for lr, values in zip(lrs, results, strict=True):
                progress.step, progress.lr = progress.step + 1, lr
                ends_run = progress.step == num_steps and not validator
                _notify(chain, Event(progress, num_steps, values, ends_run=ends_run))
            if stopping:
                checkpoints.save_last(progress)
                ranks.wait_for_all()  # a rank that left now could take rank 0 down while it writes
                message = f"stopped and saved at step {progress.step}; add --resume to resume the run"
                raise runner.bad_data or Stopped(message, stop.signum or signal.SIGTERM)

    if ranks.size > 1:
        ranks.copy_from_first(state.buffers)
        ranks.check_equal(state.tensors, "at the end")
    if validator:
        validator.sum_up()
    log.info("finished at step %d%s", progress.step, f"; the run is in {run.folder.path}" if run.folder else "")
    return progress


def _refuse_idle_options(run: Run, num_steps: int, validation: Validation | None) -> None:
    options = run.options
    if options.only_inspects_data:
        raise UserError("--check_data and --time_data need train.py to call inspect_data instead of fit")
    if num_steps == 0 and validation is None:
        raise UserError("a run of 0 steps only validates, and there is no validation data; give --eval_data_dir")
    if options.patience and (validation is None or validation.data.origin.is_test):
        raise UserError("--patience needs validation data that is not a test split; give --eval_data_dir")
    if options.profile_window().start > num_steps:
        raise UserError(f"--profile {options.profile} begins after the last step, {num_steps}; choose earlier steps")


def _reporters(
    run: Run, folder: RunFolder, state: TrainState, progress: Progress, stack: contextlib.ExitStack
) -> list[Callback]:
    """Return the callbacks that write reports into the run folder. `stack` closes them."""
    options = run.options
    folder.write_config(options)
    if run.continuing or not run.resuming:
        folder.keep_earlier_reports()
    profiler = Profiler(folder.path / "profile", options.profile_window(), run.device)
    stack.callback(profiler.close)
    metrics = MetricsFile(folder.metrics, progress)
    histograms = state.network if options.histograms else {}
    board = TensorBoard(folder.path / "tensorboard", progress.step, histograms, options.val_freq)
    stack.callback(board.close)
    return [profiler, metrics, Curves(folder.curves, metrics.records), Samples(folder.samples), board]


def _notify(callbacks: Sequence[Callback], event: Event) -> None:
    for callback in callbacks:
        callback(event)


def _announce(run: Run, network: nn.Cell, samples: int, num_steps: int, validation: Validation | None) -> None:
    if run.folder:
        log.info("run folder: %s", run.folder.path)
    if run.options.preset:
        log.info("preset: %s", run.options.preset)
    parameters = f"{count_parameters(network):,}"
    log.info("%s trainable parameters on %s; %d training samples", parameters, run.device, samples)
    ranks = "1 rank" if run.ranks.size == 1 else f"{run.ranks.size} ranks"
    micro_batches = "1 micro-batch" if run.options.accumulate == 1 else f"{run.options.accumulate} micro-batches"
    log.info(
        "%d steps at global batch %d (%d per device x %s x %s), peak lr %g",
        *(num_steps, run.global_batch_size, run.batch_size, ranks, micro_batches, run.options.lr),
    )
    if validation is None and run.validates_at_start:
        log.warning(
            "there is no validation data, so the run cannot check that it improves the initial weights; give "
            "--eval_data_dir"
        )
    elif validation is None:
        log.info(
            "no validation data, so there will be no scores and no best.ckpt; to get them, give --val_fraction or "
            "--eval_data_dir"
        )
    elif validation.data.origin.is_test:
        log.info(
            "no validation data, so the scores on the test split are only logged, and best.ckpt always has the "
            "latest weights"
        )
    else:
        direction = "highest" if validation.higher_is_better else "lowest"
        log.info("best.ckpt will be the checkpoint with the %s %s", direction, validation.key)
