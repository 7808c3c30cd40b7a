"""MindSpore's profiler, over the steps that --profile names."""

import contextlib
import io
from pathlib import Path

from mindspore import profiler

from ..events import Event
from ..log import log, quiet


class Profiler:
    """The callback that profiles the steps in `window`, and writes the result into `folder`."""

    def __init__(self, folder: Path, window: range, device: str) -> None:
        self.folder, self.window = folder, window
        on_device = {"Ascend": [profiler.ProfilerActivity.NPU], "GPU": [profiler.ProfilerActivity.GPU]}
        self.activities = [profiler.ProfilerActivity.CPU, *on_device.get(device, [])]
        self.session: profiler.profile | None = None

    def __call__(self, event: Event) -> None:
        if event.progress.step + 1 not in self.window:
            self.close()
        elif self.session is None:
            handler = profiler.tensorboard_trace_handler(str(self.folder))
            with quiet():  # it warns that it was given no schedule; the window is ours
                self.session = profiler.profile(self.activities, start_profile=False, on_trace_ready=handler)
                self.session.start()

    def close(self) -> None:
        if self.session is not None:
            session, self.session = self.session, None
            with contextlib.redirect_stdout(io.StringIO()), quiet():
                session.stop()
            log.info("wrote the profile to %s", self.folder)
