"""MindSpore's profiler, over the steps that --profile names."""

import contextlib
import io

from mindspore import profiler

from mszoo.toolkit.training.run import Run

from ..errors import UserError
from ..events import Event
from ..log import log, quiet


class Profiler:
    def __init__(self, run: Run, num_steps: int) -> None:
        assert run.folder is not None
        self.window, self.folder = run.options.profile_window(), run.folder.path / "profile"
        if self.window and self.window.start > num_steps:
            raise UserError(f"--profile {run.options.profile} begins after the last step, {num_steps}")
        on_device = {"Ascend": [profiler.ProfilerActivity.NPU], "GPU": [profiler.ProfilerActivity.GPU]}
        self.activities = [profiler.ProfilerActivity.CPU, *on_device.get(run.device, [])]
        self.session: profiler.profile | None = None

    def __enter__(self) -> "Profiler":
        return self

    def __exit__(self, *error: object) -> None:
        self._finish()

    def __call__(self, event: Event) -> None:
        if event.progress.step + 1 not in self.window:
            self._finish()
        elif self.session is None:
            handler = profiler.tensorboard_trace_handler(str(self.folder))
            with quiet():  # it warns that it was given no schedule; the window is ours
                self.session = profiler.profile(self.activities, start_profile=False, on_trace_ready=handler)
                self.session.start()

    def _finish(self) -> None:
        if self.session is not None:
            session, self.session = self.session, None
            with contextlib.redirect_stdout(io.StringIO()), quiet():
                session.stop()
            log.info("wrote the profile to %s", self.folder)
