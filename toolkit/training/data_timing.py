"""--time_data: how fast the loader runs with nothing to wait for."""

import itertools
import time

from ..data.loader import Batches, load
from .run import Run

SECONDS = 10.0


def time_data(run: Run, batches: Batches) -> None:
    """Run every rank's loader at once, and print their samples a second."""
    turn = max(run.num_workers, 1)  # workers deliver together, so only whole turns are counted
    with load(batches, range(2**62), run.num_workers) as stream:
        for _ in itertools.islice(stream, 2 * turn):  # these include starting the workers
            pass
        started, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - started) < SECONDS:
            count += sum(len(batch[0]) for batch in itertools.islice(stream, turn))
    rates = run.ranks.gather(count / elapsed)
    if run.ranks.rank == 0:
        together = f", and {sum(rates):.1f} on all {len(rates)} ranks" * (len(rates) > 1)
        print(f"{min(rates):.1f} samples/s for each rank with --num_workers {run.num_workers}{together}")
