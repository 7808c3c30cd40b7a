"""Turning SIGTERM, Ctrl-C and a closed terminal into a stop request for the training loop, or into an exception.

During a step, MindSpore may turn Ctrl-C into SIGTERM. The exit status is then 143 instead of 130.
"""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_ECHO_SECONDS = 1.0  # `timeout` and some shells deliver one signal twice


class StopRequest:
    """A context that records the first stop signal in `signum`. A second Ctrl-C interrupts at once."""

    def __init__(self) -> None:
        self.signum = 0
        self._since = 0.0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():  # no other thread may handle signals
            under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
            heeded = [signum for signum in STOP_SIGNALS if not (signum == signal.SIGHUP and under_nohup)]
            self._previous = {signum: signal.signal(signum, self._note) for signum in heeded}
        return self

    def __exit__(self, *error: object) -> None:
        for signum, handler in self._previous.items():
            signal.signal(signum, handler)

    def _note(self, signum: int, frame: FrameType | None) -> None:
        if not self.signum:
            self.signum, self._since = signum, time.monotonic()
        elif signum == signal.SIGINT and time.monotonic() - self._since > _ECHO_SECONDS:
            raise KeyboardInterrupt


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP arrived. Code that tidies up after Ctrl-C does the same for this exception."""

    def __init__(self, signum: int) -> None:
        super().__init__(signum)
        self.signum = signum


@contextlib.contextmanager
def raising_on_termination() -> Iterator[None]:
    """Raise `Terminated` for a stop signal that would otherwise kill the process without any clean-up."""
    raised_at = -math.inf

    def interrupt(signum: int, frame: FrameType | None) -> None:
        nonlocal raised_at
        if time.monotonic() - raised_at > _ECHO_SECONDS:  # an echo would interrupt the clean-up
            raised_at = time.monotonic()
            raise Terminated(signum)

    with contextlib.ExitStack() as handlers:
        for signum in STOP_SIGNALS:
            if threading.current_thread() is threading.main_thread() and signal.getsignal(signum) is signal.SIG_DFL:
                handlers.callback(signal.signal, signum, signal.signal(signum, interrupt))
        yield
