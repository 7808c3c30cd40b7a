"""When checkpoints are written, and which are kept."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from mszoo.toolkit.training.run import Run
from mszoo.toolkit.training.train_state import TrainState
from mszoo.toolkit.weights.format import save_checkpoint

from ..errors import Diverged
from ..events import Event, Progress


@dataclasses.dataclass
class Checkpoints:
    """The callback that saves checkpoints and deletes old ones.

    It runs last, so that everything that a checkpoint counts as logged is already on disk.
    """

    run: Run
    state: TrainState
    header: dict[str, Any]
    _last_saved: tuple[int, int | None] | None = None

    def __call__(self, event: Event) -> None:
        folder, options = self.run.folder, self.run.options
        if folder is None:
            return
        # best.ckpt first: last.ckpt records the best score, and a resume would not come back for it.
        if event.is_best:
            self._save(folder.best, event.progress)
        if event.validation:
            self.save_last(event.progress)
        if not (event.values and event.is_due(options.save_freq)):
            return
        if options.keep_checkpoint_max:
            self._save(folder.periodic(event.progress.step), event.progress)
        self.save_last(event.progress)
        # Files beyond this step are left from before a resume, and must not push good ones out.
        reached = [path for path in folder.periodic_checkpoints() if path <= folder.periodic(event.progress.step)]
        for path in reached[::-1][options.keep_checkpoint_max :]:
            path.unlink()

    def save_last(self, progress: Progress) -> None:
        if self.run.folder and self._last_saved != (progress.step, progress.validated_step):
            self._save(self.run.folder.last, progress)
            self._last_saved = progress.step, progress.validated_step

    def _save(self, path: Path, progress: Progress) -> None:
        arrays = self.state.arrays()
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise Diverged(f"{name} is not finite after step {progress.step}, so nothing was saved")
        changing = {"network": self.header["network"] | progress.thresholds, "progress": dataclasses.asdict(progress)}
        save_checkpoint(path, arrays, self.header | changing)
