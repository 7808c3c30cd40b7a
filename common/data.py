"""From a data set to batches.

A run reads one endless stream: epoch after epoch, each in an order of its own. Order and augmentation
depend on (seed, epoch, index) alone, so the step number is all the state there is. That makes resuming
exact, and makes N ranks of batch B see what one rank of N x B sees.
"""

import contextlib
import gc
import multiprocessing
import signal
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from mindspore.dataset.dataloader import DataLoader

from .distributed.adopt import die_with_parent
from .errors import UserError
from .log import quiet

Sample = tuple[np.ndarray, ...]
_ORDER, _AUGMENTATION = 0, 1  # keep the two kinds of generator apart


class Dataset(Protocol):
    def __len__(self) -> int: ...

    def sample(self, index: int, rng: np.random.Generator) -> Sample:
        """Arrays whose shapes never vary. All randomness must come from `rng`."""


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
        index = int(self._order[1][offset])
        return self.dataset.sample(index, np.random.default_rng([self.seed, _AUGMENTATION, epoch, index]))

    def fingerprint(self) -> int:
        """A checksum of the first samples, to recognise the data after it has moved."""
        return zlib.crc32(b"".join(array.tobytes() for n in range(4) for array in self.sample_at(n)))


@contextlib.contextmanager
def load(batches: Batches, passes: range, num_workers: int) -> Iterator[Iterator[Sample]]:
    """Load `passes` in order. Each worker keeps two batches ahead of the step, and no more."""
    wanted = True

    def numbers() -> Iterator[int]:
        for number in passes:
            if not wanted:
                return
            yield number

    others = set(multiprocessing.active_children())
    gc.freeze()  # or each worker's collector would write to, and so copy, every object of this process
    with quiet():
        loader = DataLoader(
            batches,
            batch_size=None,
            sampler=numbers(),
            num_workers=num_workers,
            collate_fn=_unchanged,
            worker_init_fn=_leave_signals_to_parent if num_workers else None,
        )
        stream = iter(loader)
    gc.unfreeze()
    workers = set(multiprocessing.active_children()) - others
    try:
        yield map(_raise_errors, stream)
    finally:
        wanted = False
        with contextlib.suppress(RuntimeError), quiet():
            for _ in stream:  # a worker only ends once its last batches have been taken
                pass
        for worker in workers:
            worker.kill()


def _unchanged(batch: Sample | UserError) -> Sample | UserError:
    return batch


def _raise_errors(batch: Sample | UserError) -> Sample:
    if isinstance(batch, UserError):
        raise batch
    return batch


def _leave_signals_to_parent(worker_id: int) -> None:
    """Ctrl-C and job schedulers signal every process, but the step in hand still needs its data."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    die_with_parent()
