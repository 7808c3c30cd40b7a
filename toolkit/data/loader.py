"""From a dataset to batches.

A run reads one endless stream: epoch after epoch, each in an order of its own. Order and augmentation
depend on (seed, epoch, index) alone, so the step number is all the state there is. That makes resuming
exact, and makes N ranks of batch B see what one rank of N x B sees.
"""

import contextlib
import gc
import itertools
import multiprocessing
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from mszoo.common.distributed.reparenting import die_with_parent, ignore_stop_signals
from mszoo.common.errors import UserError, ZooError

from .problems import report

Sample = tuple[np.ndarray, ...]
_MOST_BAD_IN_A_ROW = 100
_ORDER, _AUGMENTATION = 0, 1  # keep the two kinds of generator apart


class Dataset(Protocol):
    """What the loop trains on. Three more methods are optional.

    `files()` lists the pictures, so that scoring on them is noticed. For --check_data, `draw(sample)` returns a uint8
    RGB picture with the sample's labels, and `distinct_indices()` passes over repeats.
    """

    def __len__(self) -> int: ...

    def sample(self, index: int, rng: np.random.Generator) -> Sample:
        """Return one sample, as arrays whose shapes never vary. All randomness must come from `rng`."""


def files_of(dataset: Dataset) -> Sequence[Path | str]:
    return getattr(dataset, "files", list)()


@dataclass
class Batches:
    """One rank's share of the stream. Pass n is its n-th batch since the run began."""

    dataset: Dataset
    seed: int
    batch_size: int
    rank: int = 0
    num_ranks: int = 1
    _order: tuple[int, np.ndarray] | None = None

    def __getitem__(self, number: int) -> Sample | UserError:
        first = (number * self.num_ranks + self.rank) * self.batch_size
        try:
            samples = [self.sample_at(position) for position in range(first, first + self.batch_size)]
        except UserError as error:
            return error  # raised in a worker, it would arrive buried in a traceback
        return tuple(np.stack(column) for column in zip(*samples, strict=True))

    def sample_at(self, position: int) -> Sample:
        epoch, offset = divmod(position, len(self.dataset))
        if self._order is None or self._order[0] != epoch:
            shuffler = np.random.default_rng([self.seed, _ORDER, epoch])
            self._order = epoch, shuffler.permutation(len(self.dataset))
        for later in range(_MOST_BAD_IN_A_ROW):  # under --skip_bad, the next in the epoch stands in for a bad one
            index = int(self._order[1][(offset + later) % len(self.dataset)])
            try:
                return self.dataset.sample(index, np.random.default_rng([self.seed, _AUGMENTATION, epoch, index]))
            except UserError as error:
                report(error)
        raise UserError(f"{_MOST_BAD_IN_A_ROW} samples in a row are bad, which is too many to skip; try --check_data")

    def fingerprint(self) -> int:
        """Return a checksum of the first samples, to recognise the data after it has moved."""
        return zlib.crc32(b"".join(array.tobytes() for n in range(4) for array in self.sample_at(n)))


@contextlib.contextmanager
def load(batches: Batches, passes: range, num_workers: int) -> Iterator[Iterator[Sample]]:
    """Load `passes` in order. The workers take turns, and each waits with one batch in hand."""
    if not num_workers:
        yield (_raise_errors(batches[number]) for number in passes)
        return
    pipes: list[Connection] = []
    with ThreadPoolExecutor(1) as receiver, contextlib.ExitStack() as workers:
        gc.freeze()  # or each worker's collector would write to, and so copy, every object of this process
        for index in range(num_workers):
            pipe, other_end = multiprocessing.Pipe(duplex=False)
            pipes.append(pipe)
            task = batches, passes[index::num_workers], other_end, pipes
            worker = multiprocessing.get_context("fork").Process(target=_work, args=task)
            worker.start()
            workers.callback(worker.join)
            workers.callback(worker.kill)
            other_end.close()
        gc.unfreeze()
        # Each is asked for one turn early, so that it crosses the pipe during a step.
        arrivals = (receiver.submit(_receive, pipes[turn % num_workers]) for turn in range(len(passes)))
        yield (_raise_errors(this.result()) for this, _ in itertools.pairwise(itertools.chain(arrivals, [Future()])))


def _work(batches: Batches, passes: range, pipe: Connection, inherited: list[Connection]) -> None:
    ignore_stop_signals()  # they come to every process, but the step in hand still needs its data
    die_with_parent()
    for other in inherited:  # so that sending fails once the parent is gone, also where it cannot take us with it
        other.close()
    cv2.setNumThreads(0)  # workers are the parallelism
    for number in passes:
        pipe.send(batches[number])


def _receive(pipe: Connection) -> Sample | UserError:
    try:
        return pipe.recv()
    except (EOFError, OSError):
        raise ZooError(
            "a process that loads data has died: of the error above, or for lack of memory. --resume carries on"
        ) from None


def _raise_errors(batch: Sample | UserError) -> Sample:
    if isinstance(batch, UserError):
        raise batch
    return batch
